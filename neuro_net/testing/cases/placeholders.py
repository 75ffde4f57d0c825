"""Keeps out of a recording what is private, and what differs from run to run.

Recording puts a placeholder, such as ⟦sly_data.card⟧, where such a value stood. Replay binds each placeholder
of a recorded prompt to what stands there now, and fills the recorded reply from those bindings.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from string import digits
from typing import Any
from urllib.parse import quote, quote_plus

KEY = "key"
CALL_ID = "call_id"
VARIES = "varies"

_SHORTEST = 3
_SHORTEST_RESPELT = 6
_ALWAYS_VARIES = (
    r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b",
    r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?",
    r"\b[A-Z][A-Z0-9_]{0,63}_[a-z2-7]{16,}\b",  # Redaction's placeholders, which may be keyed by the process.
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_PLACEHOLDER = re.compile(r"⟦([^⟦⟧|]*)(?:\|([^⟦⟧]*))?⟧")

Bindings = dict[str, str]
"""The value behind each placeholder's name, in one model call."""

_Place = tuple[int, int, str, str]
"""The start, end, name and form of a value in a text."""


def trimmed(text: str) -> str:
    """Without the white space that editors change, and that YAML cannot show in a block."""
    return "\n".join(line.rstrip() for line in text.replace("\t", "    ").split("\n"))


_FORMS: dict[str, Callable[[str], str]] = {
    "": str,
    "trimmed": trimmed,
    "json": lambda value: json.dumps(value, ensure_ascii=False)[1:-1],
    "ascii": lambda value: json.dumps(value)[1:-1],
    "repr": lambda value: repr(value)[1:-1],
    "url": lambda value: quote(value, "", errors="replace"),
    "path": lambda value: quote(value, errors="replace"),
    "query": lambda value: quote_plus(value, errors="replace"),
}


class Placeholders:
    """The values that one run of a case has met so far."""

    def __init__(self, varies: Iterable[str] = ()) -> None:
        now = datetime.now(UTC)
        today = f"{now:%Y-%m-%d}|{now.astimezone():%Y-%m-%d}"
        self._varies = [re.compile(pattern) for pattern in (*varies, *_ALWAYS_VARIES, today)]
        self._known: Bindings = {}
        self._named: set[str] = set()
        self._values: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self.given: Bindings = {}
        """The values that are known before the run starts."""

    def learn(self, path: str, data: Any, *, given: bool = False) -> None:
        for place, value in _leaves(path, data, ()):
            values = self._values[place]
            values[value] = None
            if value not in self._named:
                name = place if len(values) == 1 else f"{place}~{len(values)}"
                self._named.add(value)
                self._known[name] = value
                if given:
                    self.given[name] = value

    def hide_prompt(self, prompt: str) -> tuple[str, Bindings]:
        found = self._find(prompt, self._known)
        found += [(*match.span(), VARIES, "") for each in self._varies for match in each.finditer(prompt)]
        bindings, places = dict(self.given), []
        for number, (start, end, name, form) in enumerate(_apart(found), 1):
            name = f"{VARIES}~{number}" if name == VARIES else name
            if name:
                bindings[name] = self._known.get(name, prompt[start:end])
            places.append((start, end, name, form))
        return _replace(prompt, places), bindings

    def hide(self, text: str, bindings: Bindings) -> str:
        return _replace(text, _apart(self._find(text, bindings)))

    def fit(self, recorded: str, prompt: str) -> Bindings | None:
        """Bind a recorded prompt's placeholders so that it reads as `prompt`, if that can be done."""
        first, *rest = _PLACEHOLDER.split(recorded)
        if not prompt.startswith(first):
            return None
        bindings, at = {"": "⟦"}, len(first)
        for name, form, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            known = [bindings[name]] if name in bindings else self._candidates(name, prompt, at)
            if known is None:  # Such as a key, which a replay does without. Any text may stand there.
                known = [prompt[at : prompt.find(after, at)]]
                if form:
                    name, form = f"{name}|{form}", None
            value = next(
                (each for each in known if prompt.startswith(_in_form(each, form) + after, at)), None
            )
            if value is None:
                return None
            bindings[name] = value
            at += len(_in_form(value, form)) + len(after)
        return self.given | bindings if at == len(prompt) else None

    def _candidates(self, name: str, prompt: str, at: int) -> Iterable[str] | None:
        place = name.partition("~")[0]
        if place == VARIES:
            found = (match[0] for each in (*self._varies, _DATE) if (match := each.match(prompt, at)))
            return sorted(found, key=len, reverse=True)
        if place == KEY or not (values := self._values.get(place)):
            return None
        # Parallel tools may have stored a place's values in another order.
        return chain([self._known[name]] if name in self._known else [], values)

    def _find(self, text: str, values: Bindings) -> list[_Place]:
        found = [(at, at + 1, "", "") for at in _offsets("⟦", text)]
        letters = _letters(text).lower()
        for name, value in values.items():
            own = _letters(value)
            spelt = letters.count(own.lower()) if _SHORTEST_RESPELT <= len(own) <= 200 else 0
            for shown, form in {change(value): form for form, change in reversed(_FORMS.items())}.items():
                found += [(at, at + len(shown), name, form) for at in _offsets(shown, text)]
            if spelt and spelt > text.count(value):
                for match in re.finditer(r"(?:[^\w⟦⟧\n]|_){0,2}".join(own), text, re.IGNORECASE):
                    shape = re.sub(r"[^\W_]", lambda each: "X" if each[0].isupper() else "x", match[0])
                    if _in_form(value, shape) == match[0]:
                        found.append((*match.span(), name, shape))
        return found


def _offsets(part: str, text: str) -> Iterator[int]:
    """A short value, such as a country's code, is not cut out of ordinary words."""
    at = text.find(part)
    while at >= 0:
        end = at + len(part)
        in_word = text[at - 1 : at].isalnum() or text[end : end + 1].isalnum()
        if not (len(part) == _SHORTEST and in_word):
            yield at
        at = text.find(part, end)


def reveal(text: str, bindings: Bindings) -> str:
    def value(match: re.Match[str]) -> str:
        name, form = match.groups()
        if name in bindings:
            return _in_form(bindings[name], form)
        return bindings.get(f"{name}|{form}", "***") if name else "⟦"

    return _PLACEHOLDER.sub(value, text)


def _in_form(value: str, form: str | None) -> str:
    """A form is an encoding, or a shape such as "xxxx xxxx" for a value in another case or grouping.

    A number after it says how many of the first characters are left out.
    """
    kind = (form or "").rstrip(digits)
    skipped = int((form or "")[len(kind) :] or 0)
    if change := _FORMS.get(kind):
        return change(value)[skipped:]
    letters = iter(_letters(value))
    cases = {"X": str.upper, "x": str.lower}
    return "".join(cases[each](next(letters, "")) if each in cases else each for each in kind)[skipped:]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)


def _apart(found: list[_Place]) -> Iterator[_Place]:
    """Of places that overlap, the first and longest, and then the rest of any value that goes on."""
    reached = 0
    for start, end, name, form in sorted(found, key=lambda place: (place[0], -place[1])):
        if end > max(start, reached) and (start >= reached or name != VARIES):
            yield (
                (start, end, name, form)
                if start >= reached
                else (reached, end, name, f"{form}{reached - start}")
            )
            reached = end


def _replace(text: str, places: Iterable[_Place]) -> str:
    pieces, at = [], 0
    for start, end, name, form in places:
        pieces += [text[at:start], f"⟦{name}|{form}⟧" if form else f"⟦{name}⟧"]
        at = end
    return "".join([*pieces, text[at:]])


def _leaves(path: str, data: Any, within: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    if id(data) in within:
        return
    if isinstance(data, dict):
        for index, (key, value) in enumerate(list(data.items())):  # A tool's thread may be writing to it.
            # A key such as an e-mail address is itself private.
            step = key if isinstance(key, str) and key.isidentifier() else index
            yield from _leaves(f"{path}.{step}", value, (*within, id(data)))
    elif isinstance(data, list | tuple | set | frozenset):
        for value in list(data):
            yield from _leaves(path, value, (*within, id(data)))
    elif isinstance(data, str | int | float) and not isinstance(data, bool):
        text = str(data).strip()
        yield from [(path, text)] * (len(text) >= _SHORTEST)
