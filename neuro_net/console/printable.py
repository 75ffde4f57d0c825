"""Keeps text from models, tools and servers from driving the terminal."""

import re

# C0 but tab and newline, DEL, C1, line separators, bidi overrides and isolates, lone surrogates.
# Each is judged alone, so a sequence that is split across tokens loses its lead all the same.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub("", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def printable_json(encoded: str) -> str:
    """Escape what JSON allows raw and a terminal would obey. The value stays the same."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded)
