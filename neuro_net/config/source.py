"""Where a value was written, so that any layer can report a problem with its file and line."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neuro_net.errors import ConfigError, Problem


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    """A place in a file, with the places of the values inside it.

    All sources are equal, so that moving a line does not make a spec a different one.
    """

    file: Path | None = None
    line: int | None = None
    inner: Mapping[Any, "Source"] = field(default_factory=dict, repr=False)
    subject: str = ""
    """What messages about this value begin with, such as "agent 'desk'"."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source)

    def __hash__(self) -> int:
        return 0

    def at(self, *keys: str | int) -> "Source":
        """The source of a value inside this one, or of the nearest value that encloses it."""
        place = self
        for key in keys:
            found = place.inner.get(key) or Source(place.file, place.line)
            place = found if found.subject or not place.subject else found.about(place.subject)
        return place

    def about(self, subject: str) -> "Source":
        return Source(self.file, self.line, self.inner, subject)

    def holding(self, inner: Mapping[Any, "Source"]) -> "Source":
        """This source, with other places for some of the values inside it."""
        return Source(self.file, self.line, {**self.inner, **inner}, self.subject)

    def problem(self, message: str, *, warning: bool = False) -> Problem:
        return Problem(
            f"{self.subject}: {message}" if self.subject else message, self.file, self.line, warning
        )

    def error(self, message: str) -> ConfigError:
        return ConfigError(self.problem(message))
