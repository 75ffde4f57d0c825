"""Where a value was written, so that any layer can report a problem with its file and line."""

from dataclasses import dataclass
from typing import Self

from neuro_net.errors import Problem


@dataclass(frozen=True, slots=True)
class Source:
    def at(self, *keys: str | int) -> Self:
        """The source of a value inside this one."""
        return self

    def problem(self, message: str, *, warning: bool = False) -> Problem:
        return Problem(message, warning=warning)
