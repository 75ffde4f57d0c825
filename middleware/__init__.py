"""Middleware shipped with neuro_net."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .budget import BudgetMiddleware
    from .call_log import LoggingMiddleware
    from .knowledge import KnowledgeMiddleware
    from .memory import MemoryMiddleware
    from .network_copy import NetworkCopyMiddleware
    from .policy import PolicyMiddleware
    from .rate_limit import RateLimitMiddleware
    from .redaction import RedactionMiddleware
    from .skills import SkillsMiddleware
    from .summarization import SummarizationMiddleware
    from .tool_selector import ToolSelectorMiddleware

__all__ = [
    "BudgetMiddleware",
    "KnowledgeMiddleware",
    "LoggingMiddleware",
    "MemoryMiddleware",
    "NetworkCopyMiddleware",
    "PolicyMiddleware",
    "RateLimitMiddleware",
    "RedactionMiddleware",
    "SkillsMiddleware",
    "SummarizationMiddleware",
    "ToolSelectorMiddleware",
]

# Naming one class must not import the libraries of the others.
_HOMES = {
    "BudgetMiddleware": "budget",
    "KnowledgeMiddleware": "knowledge",
    "LoggingMiddleware": "call_log",
    "MemoryMiddleware": "memory",
    "NetworkCopyMiddleware": "network_copy",
    "PolicyMiddleware": "policy",
    "RateLimitMiddleware": "rate_limit",
    "RedactionMiddleware": "redaction",
    "SkillsMiddleware": "skills",
    "SummarizationMiddleware": "summarization",
    "ToolSelectorMiddleware": "tool_selector",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
