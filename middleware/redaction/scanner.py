"""Finds values in a text that arrives in pieces. However it is split, the result is the same."""

import re
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from time import thread_time
from typing import Self

import regex

from neuro_net.errors import Code, TurnError

from .detectors import DETECTORS, Detector, Match

CONTEXT = 256
"""How far a built-in pattern can look behind."""
MAX_HELD = 65536
PATTERN_SECONDS = 0.5
PATTERN_SECONDS_PER_CHARACTER = 20e-6

Span = tuple[int, int, str, regex.Pattern[str] | None]
"""A value's start, end and type, and the pattern of its rest if it goes on."""

_WORDS = re.compile(r"[A-Za-z, ]* (?=[A-Za-z]*\Z)")
"""Most tokens. No built-in value lies in plain words, though the last may begin an email address."""


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    """Empty for a placeholder, which stays as it is."""
    pattern: regex.Pattern[str]
    end: Callable[[Match], int | None]
    rest: regex.Pattern[str] | None = None
    unfinished: regex.Pattern[str] | None = None
    """For a user's pattern: partly matches wherever that reads up to the end of the text."""


class Rules:
    def __init__(self, types: tuple[str, ...], patterns: tuple[tuple[str, str], ...]) -> None:
        names = "|".join(name.upper() for name in (*DETECTORS, *dict(patterns)))
        placeholder = Detector(
            r"\[",
            rf"\[(?:REDACTED_(?:{names})|(?:{names})_[a-z2-7]{{16,4000}})\]",
            r"(?:\[[A-Z0-9_]{0,80}[a-z2-7]{0,4000})?",
        )
        detectors = [("", placeholder)]
        detectors += [(name, each) for name in DETECTORS if name in types for each in DETECTORS[name]]
        self.built_in = [(re.compile(each.clue), _built_in_rule(name, each)) for name, each in detectors]
        self.clues = re.compile("|".join(each.clue for _, each in detectors))
        self.own = [_own_rule(name, pattern) for name, pattern in patterns]
        tails = dict.fromkeys(each.tail for _, each in detectors)
        self.tails = regex.compile("".join(f"(?<=(?P<tail>{each}))" for each in tails), regex.V1)
        self.holds_words = "email" in types
        self.looks_back = any("(?<=" in pattern or "(?<!" in pattern for _, pattern in patterns)

    def with_value(self, name: str, value: str) -> Self:
        wider = copy(self)
        wider.own = [*self.own, _own_rule(name, regex.escape(value))]
        return wider


rules_for = lru_cache(maxsize=256)(Rules)


def _built_in_rule(name: str, detector: Detector) -> Rule:
    rest = regex.compile(detector.rest, regex.V1) if detector.rest else None
    return Rule(name, regex.compile(detector.pattern, regex.V1), detector.end, rest)


def _own_rule(name: str, pattern: str) -> Rule:
    if not regex.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError(
            f"the name '{name}' must be a letter and then up to 63 letters, digits or underscores"
        )
    try:
        compiled = regex.compile(pattern, cache_pattern=False)
        # `regex` prefers a whole match to a partial one, though more text might change it. This has none.
        end_of_comment = "\n" if compiled.flags & regex.VERBOSE else ""
        unfinished = regex.compile(rf"(?>{pattern}{end_of_comment})\Z[\s\S]", cache_pattern=False)
    except regex.error as error:
        raise ValueError(f"the pattern of '{name}' is not a regular expression: {error}") from None
    if compiled.flags & regex.REVERSE or compiled.match(""):
        raise ValueError(f"the pattern of '{name}' must match forwards, and at least one character")
    return Rule(name, compiled, lambda match: match.end() if match[0] else None, unfinished=unfinished)


class Scanner:
    """An OutputFilter that puts `replace(name, value)` in the place of each value."""

    def __init__(self, rules: Rules, replace: Callable[[str, str], str]) -> None:
        self._rules = rules
        self._replace = replace
        self._text = ""
        self._decided = 0
        """Every value that starts before this has been replaced."""
        self._sent = 0
        self._resume: dict[int, int] = {}
        """Where the last value of a rule ended."""
        self._rest: regex.Pattern[str] | None = None
        """Of a value that has been replaced, and has not ended yet."""
        self._waiting: list[str] = []
        self._new = 0
        self._seconds = PATTERN_SECONDS

    def feed(self, text: str) -> str:
        self._waiting.append(text)
        self._new += len(text)
        # A long held text is read again only once it has grown by an eighth, which keeps time linear.
        held = len(self._text) - self._decided
        return "" if held > 64 and self._new * 8 < held else self._advance(is_last=False)

    def flush(self, text: str = "") -> str:
        self._waiting.append(text)
        self._new += len(text)
        return self._advance(is_last=True)

    def _advance(self, *, is_last: bool) -> str:
        text, self._text = self._text, ""  # A string that nothing else holds grows without a copy.
        text += "".join(self._waiting)
        self._text = text
        new, self._new, self._waiting = self._new, 0, []
        limit, rules = len(text), self._rules
        if not is_last:
            if rules.holds_words and not rules.own and (words := _WORDS.match(text, self._decided)):
                return self._release([], words.end())
            tails = rules.tails.match(text, limit, concurrent=False)
            assert tails
            limit = min(tails.starts("tail"))
        spans: list[Span] = []
        if own := rules.own:
            earned = new * len(own) * PATTERN_SECONDS_PER_CHARACTER
            self._seconds = min(self._seconds + earned, PATTERN_SECONDS)
            limit, spans = self._own_spans(limit, is_last)
        if limit <= self._decided:
            return ""
        is_long = limit - self._decided > CONTEXT  # There the patterns are as quick as their clues.
        if is_long or rules.clues.search(text, self._decided):
            for clue, rule in rules.built_in:
                if is_long or clue.search(text, self._decided):
                    spans += self._spans(rule, limit)
        return self._release(spans, limit)

    def _own_spans(self, limit: int, is_last: bool) -> tuple[int, list[Span]]:
        """Users' patterns can take any time, so they share an allowance that grows with the text."""
        deadline, spans = thread_time() + self._seconds, list[Span]()
        try:
            for rule in () if is_last else self._rules.own:
                assert rule.unfinished
                start, seconds = self._start_of(rule), _left(deadline)
                if found := rule.unfinished.search(self._text, start, partial=True, timeout=seconds):
                    limit = min(limit, found.start())
                if len(self._text) - limit > MAX_HELD:
                    message = f"a match of the redaction pattern '{rule.name}' passes {MAX_HELD} characters"
                    raise TurnError(Code.LIMIT_EXCEEDED, message)
            for rule in self._rules.own:
                spans += self._spans(rule, limit, deadline)
        except TimeoutError:
            message = f"the redaction pattern '{rule.name}' is too slow on this text; bound its repeats"
            raise TurnError(Code.LIMIT_EXCEEDED, message) from None
        self._seconds = deadline - thread_time()
        return limit, spans

    def _start_of(self, rule: Rule) -> int:
        return max(self._decided, self._resume.get(id(rule), 0))

    def _spans(self, rule: Rule, limit: int, deadline: float | None = None) -> Iterator[Span]:
        position, search = self._start_of(rule), rule.pattern.search
        while match := search(self._text, position, concurrent=False, timeout=deadline and _left(deadline)):
            looks_behind = not rule.unfinished and "start" in match.re.groupindex
            start = match.start("start" if looks_behind else 0)
            if start >= limit:
                return
            if (end := rule.end(match)) is None:
                position = match.start() + 1
            else:
                position = self._resume[id(rule)] = end
                yield start, end, rule.name, rule.rest if rule.rest and match["more"] is not None else None

    def _release(self, spans: list[Span], limit: int) -> str:
        text, sent = self._text, self._past_rest(self._sent)
        parts: list[str] = []
        for start, end, name, rest in spans and sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > sent:  # A value inside another goes with it; one that only overlaps is replaced too.
                value = text[start:end]
                parts += text[sent:start], self._replace(name, value) if name else value
                self._rest = rest
                sent = self._past_rest(end)
        parts.append(text[sent:limit])
        self._sent, self._decided = max(sent, limit), limit
        if limit > 2 * CONTEXT and not self._rules.looks_back:
            self._forget(limit - CONTEXT)
        return "".join(parts)

    def _past_rest(self, position: int) -> int:
        if self._rest and (rest := self._rest.match(self._text, position)):
            position = rest.end()
            self._rest = self._rest if position == len(self._text) else None
        return position

    def _forget(self, count: int) -> None:
        self._text = self._text[count:]
        self._sent -= count
        self._decided -= count
        self._resume = {rule: end - count for rule, end in self._resume.items()}


def _left(deadline: float) -> float:
    if (seconds := deadline - thread_time()) <= 0:
        raise TimeoutError
    return seconds
