"""JSON for free-form data, with every number kept exact."""

from collections import deque
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import orjson
from pydantic_core import from_json, to_json, to_jsonable_python

_THROUGH_PLAIN = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME


def dumps(value: Any) -> bytes:
    """Encode as UTF-8 JSON, or raise a ValueError for a value that contains itself or is too deep.

    What JSON has no form for, such as an open file, a generator or NaN, becomes null. Half a surrogate pair,
    which models and terminals both produce, becomes a question mark.
    """
    try:
        return orjson.dumps(value, _plain, _THROUGH_PLAIN)
    except orjson.JSONEncodeError:  # It refuses those halves, huge integers and keys that are not text.
        pass
    try:
        return to_json(_mended(value), fallback=_null, inf_nan_mode="null", bytes_mode="base64")
    except RecursionError:
        raise ValueError("the value contains itself, or is nested too deeply") from None


def loads(text: str | bytes) -> Any:
    """Decode JSON, or raise a ValueError that gives the place and none of the text."""
    return from_json(text, allow_inf_nan=False, cache_strings="keys")


def _plain(value: Any) -> Any:
    """Open containers here, since pydantic would read an iterator in one to its end, if it has an end."""
    if isinstance(value, tuple | set | frozenset | deque):
        return list(value)
    if isinstance(value, Iterator | type):
        return None
    if is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return to_jsonable_python(value, fallback=_null, inf_nan_mode="null", bytes_mode="base64")


def _mended(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_mended(key) if isinstance(key, str) else key: _mended(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mended(item) for item in value]
    return value if isinstance(value, int | float | None) else _mended(_plain(value))


def _null(value: Any) -> None:
    return None
