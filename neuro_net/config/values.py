"""The forms in which a value may be written, each reduced to the one that specs hold."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_SECONDS = {
    **dict.fromkeys(("ms", "milli", "millis", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def flag(value: Any) -> Any:
    """Read the words for true and false, since an environment variable is always text."""
    return _FLAGS.get(value.lower(), value) if isinstance(value, str) else value


def number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return number(value)
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *([a-z]*)", value.strip())
    if not match or match[2] not in _SECONDS:
        raise ValueError("should be a number of seconds, or a duration such as 500ms, 5s or 10m")
    return float(match[1]) * _SECONDS[match[2]]


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def history_rule(value: Any) -> bool | int:
    value = int(value) if isinstance(value, str) and value.isdecimal() else flag(value)
    if not isinstance(value, int) or value < 0:
        raise ValueError("should be true, false or a number of messages")
    return value


def tool_choice(value: Any) -> Any:
    """Providers spell the three modes in several ways. Any other text is a tool's name."""
    return {"AUTO": "auto", "NONE": "none", "ANY": "required", "any": "required"}.get(str(value), value)


def sly_data_rule(value: Any) -> bool | dict[str, str]:
    if isinstance(value := flag(value), bool):
        return value
    if isinstance(value, list | tuple) and all(isinstance(key, str) for key in value):
        return {key: key for key in value}
    if isinstance(value, dict) and all(isinstance(name, bool | str) for name in value.values()):
        return {key: key if flag(name) is True else name for key, name in value.items() if flag(name)}
    raise ValueError(
        "should be true, false, a list of keys, or an object of keys with true, false or a new name"
    )


def message_rule(value: Any) -> bool | tuple[str, ...]:
    if isinstance(value := listed(flag(value)), bool):
        return value
    if isinstance(value, dict) and all(isinstance(flag(each), bool) for each in value.values()):
        return tuple(reference for reference, each in value.items() if flag(each))
    if isinstance(value, list | tuple) and all(isinstance(reference, str) for reference in value):
        return tuple(value)
    raise ValueError("should be true, false, a list of networks, or an object of networks with true or false")


def invocation(value: Any) -> Any:
    return value.get("invocation_type", "chatbot") if isinstance(value, dict) else value


def class_path(value: str) -> str:
    if not all(part.isidentifier() for part in value.replace("-", "_").split(".")):
        raise ValueError("should be a dotted path such as module.Name")
    return value


Count = Annotated[int, Field(gt=0), BeforeValidator(number)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(seconds)]
