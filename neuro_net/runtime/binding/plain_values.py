"""Fits a value that needs nothing built, such as a number, a string or a choice, to its type hint."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_origin

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaError

from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, Problem, did_you_mean


@dataclass(frozen=True, slots=True)
class Place:
    """An argument, or a value inside one."""

    owner: str
    path: str
    source: Source

    def at(self, key: str | int) -> "Place":
        path = f"{self.path}[{key}]" if isinstance(key, int) else f"{self.path}.{key}".lstrip(".")
        return Place(self.owner, path, self.source.at(key))

    def problem(self, message: str) -> Problem:
        return self.source.problem(f"{self.owner}: argument '{self.path}' {message}")


class Misfit(ConfigError):  # noqa: N818
    """A value of another kind than the hint's, which a further member of a union may yet take."""

    def __init__(self, place: Place, message: str, suggestion: str = "") -> None:
        super().__init__(place.problem(message + suggestion))
        self.closeness = (bool(suggestion), place.path)
        """Greatest for the member of a union that was probably meant: the one that fitted for longest."""


def plain(value: Any, hint: Any, place: Place) -> Any:
    if isinstance(value, bool) and bare(hint) in (int, float):  # Pydantic would take true as 1.
        raise Misfit(place, "does not fit: it should be a number")
    try:
        adapter = _adapter(hint) if isinstance(hint, Hashable) else None
        return adapter.validate_python(value) if adapter else value
    except ValidationError as error:
        options = [each for each in get_args(hint) if isinstance(each, str)]
        suggestion = did_you_mean(value, options) if isinstance(value, str) else ""
        reason = error.errors()[0]["msg"].removeprefix("Input ")
        raise Misfit(place, f"does not fit: it {reason}", suggestion) from None


def like_default(value: Any, default: Any) -> Any:
    """For a parameter with no hint. An environment variable is always text, and "false" would be true."""
    kinds = {bool: (bool,), int: (int, float), float: (float,)}.get(type(default), ())
    for kind in kinds if isinstance(value, str) else ():
        with suppress(ValidationError):
            return TypeAdapter(kind).validate_python(value)
    return value


def bare(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


@cache
def _adapter(hint: Any) -> TypeAdapter[Any] | None:
    for config in (ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True), None):
        try:
            return TypeAdapter(hint, config=config)
        except (PydanticUserError, SchemaError, TypeError):  # Pydantic's own models refuse a second config.
            continue
    return None
