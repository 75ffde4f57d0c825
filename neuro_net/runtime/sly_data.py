"""Copies `sly_data` into a turn, and across the edges of networks."""

from typing import Any

from neuro_net.config.schema import SlyDataRule
from neuro_net.errors import Code, TurnError
from neuro_net.events import Json

MAX_NESTING = 100
REQUEST_METADATA = "request_metadata"


def copy_data(value: Any, room: int = MAX_NESTING) -> Any:
    """Copy lists and dicts, so that two holders cannot see each other's edits. Other objects are shared."""
    if room < 0:
        raise TurnError(Code.TOO_LARGE, f"sly_data is nested more than {MAX_NESTING} deep")
    if type(value) is dict:
        return {key: copy_data(item, room - 1) for key, item in value.items()}
    if type(value) is list:
        return [copy_data(item, room - 1) for item in value]
    return value


def allowed(sly_data: Json, rule: SlyDataRule) -> Json:
    """Return a copy of what the rule lets across."""
    if isinstance(rule, bool):
        passed = {key: value for key, value in sly_data.items() if rule and key != REQUEST_METADATA}
    else:
        passed = {name: sly_data[key] for key, name in rule.items() if sly_data.get(key) is not None}
    return copy_data(passed)  # type: ignore[no-any-return]
