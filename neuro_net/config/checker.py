"""Checks keys and types, and collects every problem instead of stopping at the first."""

from collections.abc import Collection, Iterable
from difflib import SequenceMatcher
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from neuro_net.config.source import Source
from neuro_net.errors import Problem, did_you_mean
from neuro_net.events import Json

Model = TypeVar("Model", bound=BaseModel)

UNSUPPORTED_GUARDS = ("required_scopes",)
"""Where one of these is unknown, to ignore it would drop the protection that its author asked for."""

GUARDS = (
    "middleware",
    "allow",
    "hitl_config",
    "requires_human_approval",
    "checkpointer",
    *UNSUPPORTED_GUARDS,
)

_EXPECTED = {
    "string_type": "should be text; put it in quotes",
    "dict_type": "should be an object",
    "tuple_type": "should be a list",
    "bool_type": "should be true or false",
    "bool_parsing": "should be true or false",
    "int_type": "should be a whole number",
    "int_parsing": "should be a whole number",
    "int_from_float": "should be a whole number",
    "missing": "is missing",
}


@cache
def keys_of(model: type[BaseModel]) -> tuple[str, ...]:
    """The keys that a file may set."""
    return tuple(field.alias or name for name, field in model.model_fields.items() if not field.exclude)


@lru_cache(maxsize=1024)
def resembled(key: str, known: tuple[str, ...]) -> str | None:
    """The known key that `key` is, but for its case, its separators or a slip of a letter or two."""
    typed = _letters(key)
    scores = {}
    for name in known:
        meant = _letters(name)
        if abs(len(typed) - len(meant)) > 2 or len(set(typed) - set(meant)) > 3:
            continue
        score = SequenceMatcher(None, typed, meant).ratio()
        if score >= (0.6 if sorted(typed) == sorted(meant) else 0.8):
            scores[name] = score
    return max(scores, key=scores.__getitem__, default=None)


@lru_cache(maxsize=1024)
def _letters(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))


class Checker:
    def __init__(self, problems: Iterable[Problem] = ()) -> None:
        self._problems = list(problems)
        self.errors = 0

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Each once, in the order of the files and their lines."""
        return tuple(sorted(dict.fromkeys(self._problems), key=lambda p: (str(p.file), p.line or 0)))

    def add(self, problems: Iterable[Problem]) -> None:
        self._problems += problems

    def error(self, source: Source, message: str) -> None:
        self.errors += 1
        self._problems.append(source.problem(message))

    def hint(self, word: str, known: Iterable[str]) -> str:
        """A "did you mean" among the user's own names. It is slow, so only the first errors get one."""
        return did_you_mean(word, known) if self.errors < 50 else ""

    def warn(self, source: Source, message: str) -> None:
        self._problems.append(source.problem(message, warning=True))

    def object(self, value: Any, source: Source, what: str) -> Json:
        """The keys of an object that are not null. Anything else is reported, and counts as empty."""
        if isinstance(value, dict):
            return {key: inner for key, inner in value.items() if inner is not None}
        if value is not None:
            self.error(source, f"{what} should be an object")
        return {}

    def items(self, value: Any, source: Source, what: str) -> list[tuple[Any, Source]]:
        if isinstance(value, list):
            return [(item, source.at(index)) for index, item in enumerate(value)]
        if value is not None:
            self.error(source, f"{what} should be a list")
        return []

    def block(
        self, value: Any, source: Source, what: str, known: Collection[str], *, closed: bool = True
    ) -> Json:
        """The known keys of an object. Unless it is closed, a harmless unknown key is only a warning."""
        data = self.object(value, source, what)
        for key in data:
            if key in known or self.mistaken(key, source, f" in {what}", known):
                continue
            if guard := "middleware" if "middleware" in key.lower() else resembled(key, GUARDS):
                hint = f"; did you mean '{guard}'?" if guard in known else ""
                self.error(source.at(key), f"'{key}' would have no effect in {what}{hint}")
            elif closed:
                hint = did_you_mean(key, known) or f"; its keys are {', '.join(known)}"
                self.error(source.at(key), f"unknown key '{key}' in {what}{hint}")
            else:
                self.warn(source.at(key), f"unknown key '{key}' is ignored{did_you_mean(key, known)}")
        return {key: inner for key, inner in data.items() if key in known}

    def mistaken(self, key: str, source: Source, where: str, known: Collection[str]) -> bool:
        """Report an unknown key that cannot be ignored: a near miss, or a guard that we cannot keep."""
        if meant := resembled(key, tuple(known)):
            self.error(source.at(key), f"unknown key '{key}'{where}; did you mean '{meant}'?")
        elif meant := resembled(key, UNSUPPORTED_GUARDS):
            self.error(source.at(key), f"'{key}' is not supported here, and a guard is never ignored")
        return meant is not None

    def build(self, model: type[Model], data: Json, source: Source, prefix: str = "") -> Model | None:
        """Validate `data`. A wrong value is reported and left out, so that the rest can still be checked."""
        data = {key: value for key, value in data.items() if key in keys_of(model)}
        if "source" in model.model_fields:
            data["source"] = source
        try:
            return model.model_validate(data)
        except ValidationError as failure:
            for error in failure.errors():
                said = (
                    error["msg"].removeprefix("Input ").removeprefix("String ").removeprefix("Value error, ")
                )
                name = prefix + ".".join(step for step in error["loc"] if isinstance(step, str))
                self.error(source.at(*error["loc"]), f"'{name}' {_EXPECTED.get(error['type'], said)}")
                data.pop(str(error["loc"][0]), None)
        try:
            return model.model_validate(data)
        except ValidationError:
            return None
