"""Applies `commondefs`: first whole values, then `{name}` inside text."""

import re
from typing import Any

from neuro_net.config.checker import Checker
from neuro_net.config.limits import Budget, check_depth
from neuro_net.config.source import Source
from neuro_net.events import Json

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class CommonDefs:
    def __init__(self, value: Any, source: Source, checker: Checker) -> None:
        tables = checker.block(value, source, "'commondefs'", ("replacement_values", "replacement_strings"))
        self._budget = Budget()
        self._value_sources = source.at("replacement_values")
        self._values = checker.object(
            tables.get("replacement_values"), self._value_sources, "'replacement_values'"
        )
        self._strings: Json = {}
        self._values, self._value_sources = self.apply(self._values, self._value_sources)

        place = source.at("replacement_strings")
        for key, text in checker.object(
            tables.get("replacement_strings"), place, "'replacement_strings'"
        ).items():
            if not isinstance(text, str):
                checker.error(
                    place.at(key), f"the replacement for '{{{key}}}' should be text; put it in quotes"
                )
            elif text:
                self._strings[key] = text
        self._strings = {key: self._fill(text, place.at(key)) for key, text in self._strings.items()}

    def apply(self, data: Any, source: Source, depth: int = 1, *, whole: bool = True) -> tuple[Any, Source]:
        if not self._values and not self._strings:
            return data, source
        self._budget.spend(source, values=1)
        if whole and isinstance(data, str) and data in self._values:
            return self.apply(
                self._values[data], source.holding(self._value_sources.at(data).inner), depth, whole=False
            )
        if isinstance(data, str):
            return self._fill(data, source), source
        if not isinstance(data, dict | list):
            return data, source
        check_depth(depth, source)
        replaced, sources = {}, {}
        for key, inner in data.items() if isinstance(data, dict) else enumerate(data):
            replaced[key], sources[key] = self.apply(inner, source.at(key), depth + 1, whole=whole)
        return replaced if isinstance(data, dict) else list(replaced.values()), source.holding(sources)

    def _fill(self, text: str, source: Source) -> str:
        def replacement(match: re.Match[str]) -> str:
            found: str = self._strings.get(match[1], match[0])
            self._budget.spend(source, characters=len(found))
            return found

        self._budget.spend(source, characters=len(text))
        return _PLACEHOLDER.sub(replacement, text)
