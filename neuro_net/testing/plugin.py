"""The pytest plugin. pytest loads it in every project, so it imports nothing until a fixture is used."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from neuro_net.testing.trial import Trial


@pytest.fixture(name="run_middleware")
def run_middleware_fixture() -> "Callable[..., Trial]":
    """`run_middleware(middleware, text, script=, tools=, sly_data=)` runs a turn of a one-agent network."""
    from neuro_net.testing.trial import run_middleware

    return run_middleware
