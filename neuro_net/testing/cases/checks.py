"""What a case expects of a response: how it is written, and whether it holds."""

import json
import math
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from neuro_net.config.checker import Checker
from neuro_net.config.source import Source
from neuro_net.errors import did_you_mean
from neuro_net.events import Json

_TEXTS = ("text", "prompts", "error")
_OBJECTS = ("structure", "sly_data")
_KINDS = ("value", "keywords", "gist", "greater", "less")
_CLAIMS = {
    "value": "be",
    "keywords": "contain",
    "gist": "meet the gist",
    "greater": "be greater than",
    "less": "be less than",
    "ran": "include",
}

Judge = Callable[[str, str], Awaitable[bool | None]]
"""Takes a criterion and a text. None means that the judge gave no verdict."""


@dataclass(frozen=True)
class Check:
    path: tuple[str, ...]
    kind: str
    negated: bool
    expected: Any
    source: Source

    async def fault(self, response: Json, judge: Judge, hide: Callable[[str], str]) -> str | None:
        """Say what is wrong, if anything. A check that cannot be made fails in both its forms."""
        actual: Any = response
        for depth, key in enumerate(self.path):
            if not isinstance(actual, dict) or key not in actual:
                hint = did_you_mean(key, actual) if isinstance(actual, dict) and depth else ""
                return f"the response has no {'.'.join(self.path[: depth + 1])}{hint}"
            actual = actual[key]
        name = ".".join(self.path)
        if self.kind == "gist":
            holds = await judge(self.expected.strip(), _text(actual))
            if holds is None:
                return f"the judge of {name} said neither yes nor no; name a better one with --judge"
        elif self.kind in ("greater", "less"):
            if (number := _number(actual)) is None:
                return f"{name} should be a number, but is {_excerpt(hide(_json(actual)))}"
            holds = number > self.expected if self.kind == "greater" else number < self.expected
        elif self.kind == "value":
            holds = _equal(actual, self.expected)
        else:
            holds = self.expected in (actual if self.kind == "ran" else _text(actual))
        if holds != self.negated:
            return None
        claim = f"{'not ' * self.negated}{_CLAIMS[self.kind]} {_excerpt(hide(_json(self.expected)))}"
        around = hide(_json(self.expected))[1:-1] if self.kind == "keywords" else ""
        return f"{name} should {claim}, but is {_excerpt(hide(_json(actual)), around)}"


def read_checks(value: Any, source: Source, checker: Checker) -> Iterator[Check]:
    response = checker.block(value, source, "'response'", (*_TEXTS, *_OBJECTS, "tools"))
    for name, block in response.items():
        yield from _read(block, (name,), source.at(name), checker)


def _read(block: Any, path: tuple[str, ...], source: Source, checker: Checker) -> Iterator[Check]:
    kinds = ("ran",) if path == ("tools",) else _KINDS
    names = [*kinds, *(f"not_{kind}" for kind in kinds)]
    where = ".".join(path)
    if not isinstance(block, dict) or not block:
        checker.error(source, f"'{where}' should be an object of checks, such as {{ {kinds[0]} = … }}")
        return
    for key, value in block.items():
        place = source.at(key)
        if path[0] in _OBJECTS and isinstance(value, dict):  # A field may be named like a check.
            yield from _read(value, (*path, key), place, checker)
        elif key not in names:
            hint = did_you_mean(key, names) or f"; the checks are {', '.join(kinds)}, and not_ before each"
            checker.error(place, f"unknown check '{key}' in '{where}'{hint}")
        elif value == []:
            checker.error(place, f"'{key}' is an empty list, which checks nothing")
        else:
            kind = key.removeprefix("not_")
            for each, at in checker.items(value, place, key) if isinstance(value, list) else [(value, place)]:
                try:
                    yield Check(path, kind, key != kind, _expected(kind, each, path[0] in _TEXTS), at)
                except ValueError as error:
                    checker.error(at, f"'{key}' {error}")


def _expected(kind: str, value: Any, of_text: bool) -> Any:
    if kind == "value" and not of_text:
        return value
    if kind in ("greater", "less"):
        if (number := _number(value)) is None:
            raise ValueError("should be a number")
        return number
    if isinstance(value, bool) or not isinstance(value, str | int):  # 1.10 would become "1.1".
        raise ValueError("should be text; put it in quotes")
    if value == "" and kind != "value":
        raise ValueError("is empty, which checks nothing")
    return str(value)


def _number(value: Any) -> float | None:
    try:
        number = value if isinstance(value, int) else float(value)
    except (TypeError, ValueError):
        return None
    return None if isinstance(value, bool) or number in (math.inf, -math.inf) or number != number else number


def _equal(actual: Any, expected: Any) -> bool:
    """3 equals 3.0, but true does not equal 1."""
    return isinstance(actual, bool) == isinstance(expected, bool) and bool(actual == expected)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else _json(value)


def _excerpt(text: str, around: str = "", size: int = 240) -> str:
    start = max(text.find(around) - size // 2, 0) if len(text) > size else 0
    return "…" * bool(start) + text[start : start + size] + "…" * (len(text) > start + size)
