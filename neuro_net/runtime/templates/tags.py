"""Tells a text's template tags from its other braces, which stay as written."""

import re
from collections.abc import Callable, Iterator

# No prompt holds these, so Jinja takes nothing else for a tag.
VALUE_START, VALUE_END, BLOCK_START, BLOCK_END, COMMENT = "\0(", "\0)", "\0[", "\0]", "\0#"
MAX_TAG = 1000

Claims = Callable[[str, str | None], bool]
"""Whether a name, with the field after it if there is one, is meant for a template."""

_TAG = re.compile(
    r"\{%\s*raw\s*%\}(?P<raw>.*?)(?:\{%\s*endraw\s*%\}|\Z)|\{\{(?P<value>[^{}]*)\}\}|\{%(?P<block>[^{}]*)%\}",
    re.DOTALL,
)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_NAME = re.compile(r"(?<![\w.-])-?([^\W\d][\w-]*)(?:\.(\w+)|(\[))?")
_HYPHENED = re.compile(r"(?<![\w.-])[^\W\d][\w-]*(?=\.(?:output|runs)\b)")
_LOOP = re.compile(r"[-+]?\s*for\s([\w\s,]{1,200}?)\sin\s")


def marked(text: str, claims: Claims, *, all_tags: bool = False) -> str | None:
    """Return the text with Jinja's marks round its tags, or None if it has none. Raises ValueError."""
    if "{{" not in text and "{%" not in text:
        return None
    blocks = [each["block"] for each in _TAG.finditer(text) if each["block"]]
    has_logic = all_tags or any(claims(*name) for block in blocks for name in _names(block))
    loops = filter(None, map(_LOOP.match, blocks if has_logic else ()))
    own = {name.strip() for loop in loops for name in (*loop[1].split(","), "loop")}

    def mark(tag: re.Match[str]) -> str:
        if tag["raw"] is not None:
            return tag["raw"]
        if tag["block"] is not None:
            return f"{BLOCK_START}{_code(tag['block'])}{BLOCK_END}" if has_logic else tag[0]
        is_ours = all_tags or any(name in own or claims(name, field) for name, field in _names(tag["value"]))
        return f"{VALUE_START}{_code(tag['value'])}{VALUE_END}" if is_ours else tag[0]

    source = _TAG.sub(mark, text.replace("\0", ""))
    for opening in re.finditer(r"\{\{\s*([^\W\d][\w-]*)\.(\w+)", _TAG.sub("", text)):
        if claims(opening[1], opening[2]):
            raise ValueError(f"'{opening[0]}' is not closed with }}}}, or holds a brace")
    # Only where `raw` has something to protect was it written for us.
    protects = any(claims(*name) for each in _TAG.finditer(text) for name in _names(each["raw"] or ""))
    return source if "\0" in source or protects else None


def identifier(name: str) -> str:
    """Jinja would read the hyphen in a node's name as a minus."""
    return name.replace("-", "_")


def _names(code: str) -> Iterator[tuple[str, str | None]]:
    for name, field, bracket in _NAME.findall(_QUOTED.sub("", code)):
        yield name, field or bracket or None


def _code(code: str) -> str:
    if len(code) > MAX_TAG:
        raise ValueError(f"a tag may have at most {MAX_TAG} characters")
    return _HYPHENED.sub(lambda name: identifier(name[0]), code)
