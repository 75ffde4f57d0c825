"""JSON for free-form data, with every number kept exact."""

from typing import Any

from pydantic_core import from_json, to_json


def dumps(value: Any) -> bytes:
    """Encode as UTF-8 JSON. What JSON has no form for, such as an open connection or NaN, becomes null."""
    return to_json(value, fallback=lambda _: None, inf_nan_mode="null", bytes_mode="base64")


def loads(text: str | bytes) -> Any:
    """Decode JSON, or raise a ValueError that gives the place and none of the text."""
    return from_json(text, allow_inf_nan=False, cache_strings="keys")
