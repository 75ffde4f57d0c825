from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage


class LookupLimit(AgentMiddleware):
    """Keeps one message from going through everybody's orders."""

    def __init__(self, limit: int) -> None:
        # Each call of the agent gets a new instance, so this count never crosses between users.
        self.left = limit

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        if self.left <= 0:
            text = "That is too many look-ups for one message."
            return ToolMessage(text, tool_call_id=request.tool_call["id"], status="error")
        self.left -= 1
        return await handler(request)
