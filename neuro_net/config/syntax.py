"""What a file says before its includes and substitutions are followed. Every format is read into this."""

import math
import re
from dataclasses import dataclass

from neuro_net.config.source import Source

NUMBER = r"[+-]?(?:(?:0|[1-9][0-9]{0,999})(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMBER = re.compile(NUMBER)
_WORDS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True, slots=True)
class Scalar:
    source: Source
    value: str | int | float | bool | None
    text: str
    """The value as it joins other text: `1.10` keeps its zero."""
    space: str = ""
    quoted: bool = False

    @classmethod
    def unquoted(cls, source: Source, text: str, space: str = "") -> "Scalar":
        if text.lower() in _WORDS:
            return cls(source, _WORDS[text.lower()], text, space)
        if _NUMBER.fullmatch(text):
            if text.lstrip("+-").isdigit():
                return cls(source, int(text), text, space)
            if math.isfinite(number := float(text)):
                return cls(source, number, text, space)
        return cls(source, text, text, space)


@dataclass(frozen=True, slots=True)
class Reference:
    source: Source
    path: tuple[str, ...]
    optional: bool
    space: str


@dataclass(frozen=True, slots=True)
class Include:
    source: Source
    target: str
    required: bool


@dataclass(frozen=True, slots=True)
class Member:
    """One definition of a key, or one item of a list, whose key is empty."""

    source: Source
    key: str
    value: "Node"
    appends: bool = False


@dataclass(frozen=True, slots=True)
class Object:
    source: Source
    members: tuple[Member | Include, ...]


@dataclass(frozen=True, slots=True)
class Array:
    source: Source
    items: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Joined:
    """Values written side by side."""

    source: Source
    pieces: tuple["Node", ...]


Node = Scalar | Reference | Include | Object | Array | Joined


def refuse_repeated_keys(members: list[Member]) -> None:
    """JSON and YAML have no overriding, so a repeated key would silently lose its first value."""
    first: dict[str, Member] = {}
    for member in members:
        if (earlier := first.setdefault(member.key, member)) is not member:
            raise member.source.error(f"the key '{member.key}' is already set on line {earlier.source.line}")


def whole_characters(text: str, source: Source) -> str:
    """Join the surrogate pairs that `\\u` escapes leave."""
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise source.error("a \\u escape here is half of a surrogate pair") from None
