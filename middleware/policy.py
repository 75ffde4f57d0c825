"""Adds a note to the system prompt."""

from collections.abc import Awaitable, Callable

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage


class PolicyMiddleware(AgentMiddleware):
    """Appends `note` to the instructions of every model call."""

    streams = True  # It leaves replies alone, so their tokens need not be held back.

    def __init__(self, note: str) -> None:
        self.note = note

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        content = request.system_message.content if request.system_message else ""
        if isinstance(content, str):
            content = f"{content}\n\n{self.note}".lstrip()
        else:  # Blocks may carry a provider's cache marks, which joining them would lose.
            content = [*content, {"type": "text", "text": self.note}]
        return await handler(request.override(system_message=SystemMessage(content)))
