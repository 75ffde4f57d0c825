"""Copies `sly_data` into a turn, and across the edges of networks."""

from typing import Any

from neuro_net.config.schema import SlyDataRule
from neuro_net.errors import Code, TurnError
from neuro_net.events import Json

MAX_NESTING = 100
REQUEST_METADATA = "request_metadata"
_COPIED = frozenset({dict, list})


def copy_data(value: Any, room: int = MAX_NESTING) -> Any:
    """Copy lists and dicts, so that two holders cannot see each other's edits. Other objects are shared."""
    if type(value) not in _COPIED:
        return value
    if value and room <= 0:
        raise TurnError(Code.TOO_LARGE, f"sly_data is nested more than {MAX_NESTING} deep")
    # Most items are plain values, and a call for each would double the time that the event loop waits.
    copy = value.copy()
    for key, item in copy.items() if type(copy) is dict else enumerate(copy):
        if type(item) in _COPIED:
            copy[key] = copy_data(item, room - 1)
    return copy


def allowed(sly_data: Json, rule: SlyDataRule) -> Json:
    """Return a copy of what the rule lets across."""
    if isinstance(rule, bool):
        passed = {key: value for key, value in sly_data.items() if rule and key != REQUEST_METADATA}
    else:
        passed = {name: sly_data[key] for key, name in rule.items() if sly_data.get(key) is not None}
    return copy_data(passed)  # type: ignore[no-any-return]
