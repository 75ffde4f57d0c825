"""Reads a JSON object that a person has typed."""

import os

from neuro_net import jsonish
from neuro_net.errors import ConfigError
from neuro_net.events import Json


def parse_object(text: str, name: str) -> Json:
    try:
        value = jsonish.loads(os.fsencode(text))
    except ValueError as error:
        raise ConfigError(f"{name} is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise ConfigError(f'{name} must be a JSON object, such as {{"user": "kim"}}')
    return value
