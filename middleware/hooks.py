"""Rewrite an agent's prompt or its response with one function."""

import asyncio
import inspect
from collections.abc import Callable, MutableMapping
from typing import Any

from langchain.agents.middleware import AgentMiddleware


class _TextHook(AgentMiddleware[Any, Any, Any]):
    def __init__(self, function: Callable[..., Any], variables: MutableMapping[str, Any]) -> None:
        self.function = function
        self.extras = (
            {"variables": variables} if "variables" in inspect.signature(function).parameters else {}
        )

    async def rewrite(self, message: Any) -> dict[str, Any]:
        if inspect.iscoroutinefunction(self.function):
            text = await self.function(str(message.text), **self.extras)
        else:
            text = await asyncio.to_thread(self.function, str(message.text), **self.extras)
        if not isinstance(text, str):
            raise TypeError(f"the hook must return text, not {type(text).__name__}")
        blocks = [] if isinstance(message.content, str) else message.content
        others = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
        content = [{"type": "text", "text": text}, *others] if others else text
        return {"messages": [message.model_copy(update={"content": content})]}


class PromptHookMiddleware(_TextHook):
    """Replaces the message that the agent was sent with `function(text)`."""

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        return await self.rewrite(state["messages"][-1])


class ResponseHookMiddleware(_TextHook):
    """Replaces the agent's answer with `function(text)`."""

    async def aafter_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        return await self.rewrite(state["messages"][-1])
