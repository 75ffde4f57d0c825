"""Lets a model choose which tools the agent's model is offered."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal

from langchain.agents.middleware import (
    AgentMiddleware,
    LLMToolSelectorMiddleware,
    ModelRequest,
    ModelResponse,
)
from langchain.agents.middleware.tool_selection import DEFAULT_SYSTEM_PROMPT
from langchain_core.language_models import BaseChatModel
from pydantic import PositiveInt

from neuro_net.context import ActivationCapsule
from neuro_net.events import Json

from .side_calls import carry_on_after


class ToolSelectorMiddleware(AgentMiddleware):
    """Chooses once for each agent call, since the choice rests on the user's message alone.

    Asking for the `activation_capsule` keeps an instance, and its choice, from being shared. `sly_data`,
    `origin_str` and `unadvertised_policy` are accepted from neuro-san's files, and have no effect.
    """

    streams = True
    checked_at_load = True
    tool_name_args = ("always_include",)

    def __init__(
        self,
        activation_capsule: ActivationCapsule,
        *,
        llm_config: BaseChatModel | None = None,
        model: BaseChatModel | None = None,
        max_tools: PositiveInt | None = None,
        always_include: Sequence[str] | None = None,
        system_prompt: str = DEFAULT_SYSTEM_PROMPT,
        on_failure: Literal["all", "none"] = "all",
        sly_data: Json | None = None,
        origin_str: str | None = None,
        unadvertised_policy: Literal["allow", "deny"] = "deny",
    ) -> None:
        if llm_config and model:
            raise ValueError("give llm_config or model, not both")
        self._options: Json = {
            "model": llm_config or model,
            "max_tools": max_tools,
            "system_prompt": system_prompt,
        }
        self._always = set(always_include or ())
        self._on_failure = on_failure
        self._candidates: set[str] = set()
        self._chosen: set[str] = set()

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        candidates = _names(request) - self._always
        if candidates != self._candidates:
            self._candidates, self._chosen = candidates, await self._choose(request, candidates)
        return await handler(_narrowed(request, self._chosen | self._always))

    async def _choose(self, request: ModelRequest, candidates: set[str]) -> set[str]:
        async def choice(narrowed: ModelRequest) -> Any:
            return _names(narrowed)

        try:
            chosen: Any = await _Selector(**self._options).awrap_model_call(
                _narrowed(request, candidates), choice
            )
        except Exception as error:
            carry_on_after(error, f"the tool selector failed, so it chose {self._on_failure}")
            return candidates if self._on_failure == "all" else set()
        return set(chosen)


class _Selector(LLMToolSelectorMiddleware[Any, Any]):
    """Passes over names that the model made up, where LangChain's would fail."""

    def _process_selection_response(
        self, response: Json, available_tools: Any, valid_tool_names: list[str], *args: Any, **kwargs: Any
    ) -> Any:
        known = [name for name in response["tools"] if name in valid_tool_names]
        return super()._process_selection_response(
            {"tools": known} if known else response, available_tools, valid_tool_names, *args, **kwargs
        )


def _names(request: ModelRequest) -> set[str]:
    return {tool.name for tool in request.tools if not isinstance(tool, dict)}


def _narrowed(request: ModelRequest, names: set[str]) -> ModelRequest:
    """A dict is a tool that the provider runs, and is always offered."""
    return request.override(
        tools=[each for each in request.tools if isinstance(each, dict) or each.name in names]
    )
