"""Puts JSON into A2A's messages, in which every number is a float."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.struct_pb2 import Struct


def as_struct(data: Mapping[str, Any]) -> Struct:
    """An integer that a float would round goes as text, so that no id is changed."""
    struct = Struct()
    struct.update(_exact(data))
    return struct


def _exact(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _exact(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_exact(each) for each in value]
    return str(value) if isinstance(value, int) and abs(value) > 2**53 else value
