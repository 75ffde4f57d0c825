"""How large a configuration may be."""

from typing import Any

from neuro_net.config.source import Source
from neuro_net.errors import ConfigError

MAX_FILE_BYTES = 4 * 2**20
MAX_DEPTH = 24  # pyhocon's grammar spends some thirty Python frames on each level.
MAX_VALUES = 250_000
MAX_CHARACTERS = 32 * 2**20


def check_depth(depth: int, source: Source) -> None:
    if depth > MAX_DEPTH:
        raise source.error(f"this value nests deeper than {MAX_DEPTH} levels, or contains itself")


def too_many_values(source: Source) -> ConfigError:
    return source.error(f"the configuration expands to more than {MAX_VALUES:,} values")


class Budget:
    """Counts what one file expands to, since a few lines of references can stand for gigabytes."""

    def __init__(self) -> None:
        self._values = 0
        self._characters = 0

    def spend(self, source: Source, *, values: int = 0, characters: int = 0) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES:
            raise too_many_values(source)
        if self._characters > MAX_CHARACTERS:
            raise source.error(f"the configuration expands to more than {MAX_CHARACTERS:,} characters")

    def copy(self, data: Any, source: Source, depth: int = 1) -> Any:
        """Copy the dicts and lists of `data`, within the limits."""
        self.spend(source, values=1, characters=len(data) if isinstance(data, str) else 0)
        if not isinstance(data, dict | list | tuple):
            return data
        check_depth(depth, source)
        if not isinstance(data, dict):
            return [self.copy(item, source, depth + 1) for item in data]
        if odd := [key for key in data if not isinstance(key, str)]:
            raise source.error(f"the key {odd[0]!r} must be text")
        return {key: self.copy(value, source, depth + 1) for key, value in data.items()}
