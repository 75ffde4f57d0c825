"""What a model needs from the agent call that it works for."""

from contextvars import ContextVar
from typing import Protocol

from neuro_net.events import Json, Usage


class ModelHost(Protocol):
    @property
    def sly_data(self) -> Json: ...

    def start_model_call(self) -> None:
        """Count one call, whatever its retries. Raises TurnError when the turn may make no more."""

    def record_usage(self, model: str, usage: Usage, seconds: float | None = None) -> None:
        """Add the tokens and cost of one reply from `provider:model`. Raises TurnError past a budget."""


current_host: ContextVar[ModelHost | None] = ContextVar("current_host", default=None)
