"""What a middleware class may do to an agent's text, which decides what can be sent before it has run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any

from langchain.agents import middleware as langchain

from neuro_net.errors import Code
from neuro_net.events import Json


class Reach(Flag):
    NONE = 0
    TOKENS = auto()
    """It may not let the model's words through as they were streamed."""
    RESULTS = auto()
    """It may rewrite what tools and agents beneath it produce."""
    OUTPUT = TOKENS | RESULTS


_HOOK_REACH = {
    "wrap_model_call": Reach.OUTPUT,
    "after_model": Reach.OUTPUT,
    "after_agent": Reach.OUTPUT,
    "wrap_tool_call": Reach.RESULTS,
}


def _pii_reach(instance: Any) -> Reach:
    if instance.apply_to_output:
        return Reach.OUTPUT
    return Reach.RESULTS if instance.apply_to_tool_results else Reach.NONE


@dataclass(frozen=True, slots=True)
class BuiltIn:
    """What is known of one of LangChain's classes."""

    reach: Reach | Callable[[Any], Reach] = Reach.NONE
    catches_tool_errors: bool = False
    tool_name_args: tuple[str, ...] = ()
    defaults: Json = field(default_factory=dict)


BUILT_INS: dict[type, BuiltIn] = {
    langchain.AutoModeMiddleware: BuiltIn(tool_name_args=("tools",)),
    langchain.ContextEditingMiddleware: BuiltIn(),
    langchain.FilesystemFileSearchMiddleware: BuiltIn(),
    langchain.HumanInTheLoopMiddleware: BuiltIn(tool_name_args=("interrupt_on",)),
    langchain.LLMToolEmulator: BuiltIn(tool_name_args=("tools",)),
    langchain.LLMToolSelectorMiddleware: BuiltIn(tool_name_args=("always_include",)),
    langchain.ModelCallLimitMiddleware: BuiltIn(),
    langchain.ModelFallbackMiddleware: BuiltIn(Reach.TOKENS),
    langchain.ModelRefusalMiddleware: BuiltIn(Reach.TOKENS),
    # Its own default turns the last exception's text into an ordinary answer.
    langchain.ModelRetryMiddleware: BuiltIn(Reach.TOKENS, defaults={"on_failure": "error"}),
    langchain.ModelRouterMiddleware: BuiltIn(),
    langchain.PIIMiddleware: BuiltIn(_pii_reach),
    langchain.ProviderToolSearchMiddleware: BuiltIn(tool_name_args=("searchable_tools",)),
    langchain.ShellToolMiddleware: BuiltIn(),
    langchain.SummarizationMiddleware: BuiltIn(),
    langchain.TodoListMiddleware: BuiltIn(),
    langchain.ToolCallLimitMiddleware: BuiltIn(tool_name_args=("tool_name",)),
    langchain.ToolErrorMiddleware: BuiltIn(catches_tool_errors=True, tool_name_args=("tools",)),
    langchain.ToolRetryMiddleware: BuiltIn(catches_tool_errors=True, tool_name_args=("tools",)),
    langchain.ToolSearchMiddleware: BuiltIn(tool_name_args=("searchable_tools",)),
}

# Exceptions by which LangChain's middleware refuses on purpose.
REFUSALS = {
    "PIIDetectionError": Code.BLOCKED,
    "ModelRefusalError": Code.BLOCKED,
    "ModelCallLimitExceededError": Code.LIMIT_EXCEEDED,
    "ToolCallLimitExceededError": Code.LIMIT_EXCEEDED,
}


@dataclass(frozen=True, slots=True)
class Traits:
    reach: Callable[[Any], Reach]
    filters: bool
    catches_tool_errors: bool
    tool_name_args: tuple[str, ...]
    defaults: Json
    checked_at_load: bool

    @classmethod
    def of(cls, kind: type, streams: bool | None) -> "Traits":
        known = next((BUILT_INS[owner] for owner in kind.__mro__ if owner in BUILT_INS), BuiltIn())
        # A subclass with a constructor of its own may take other arguments, and do anything with them.
        builder = next(each for each in kind.__mro__ if vars(each).keys() & {"__init__", "checked_at_load"})
        return cls(
            reach=_reach_of(kind, streams),
            filters=hasattr(kind, "output_filter"),
            catches_tool_errors=getattr(kind, "catches_tool_errors", known.catches_tool_errors),
            tool_name_args=getattr(kind, "tool_name_args", known.tool_name_args),
            defaults=BUILT_INS.get(builder, BuiltIn()).defaults,
            checked_at_load=vars(builder).get("checked_at_load", builder in BUILT_INS),
        )


def _reach_of(kind: type, streams: bool | None) -> Callable[[Any], Reach]:
    """A class vouches for its own hooks and its bases', never for those that a subclass adds."""
    if streams is not None:
        return lambda _: Reach.NONE if streams else Reach.OUTPUT
    added, vouched = Reach.NONE, BuiltIn().reach
    for owner in kind.__mro__:
        own = vars(owner)
        if owner in BUILT_INS:
            vouched = BUILT_INS[owner].reach
        if (
            owner in (langchain.AgentMiddleware, *BUILT_INS)
            or own.get("streams") is True
            or "output_filter" in own
        ):
            break
        for hook, reach in _HOOK_REACH.items():
            if hook in own or f"a{hook}" in own:
                added |= reach
    return lambda instance: added | (vouched if isinstance(vouched, Reach) else vouched(instance))
