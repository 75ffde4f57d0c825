"""The two ways to write a tool in Python."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

TOOL_MARK = "__neuro_net_tool__"


class CodedTool:
    """A tool whose `function` block is in the network file. Define one of the two methods.

    Each call gets a new instance, made without arguments.
    """

    async def async_invoke(self, args: dict[str, Any], sly_data: dict[str, Any]) -> Any:
        """Run on the event loop, so never block."""
        raise NotImplementedError

    def invoke(self, args: dict[str, Any], sly_data: dict[str, Any]) -> Any:
        """Run in a worker thread."""
        raise NotImplementedError


def tool(function: Function) -> Function:
    """Make a function usable as a tool. Its docstring and type hints tell the model how to call it.

    The function itself is unchanged, so tests can call it directly.
    """
    setattr(function, TOOL_MARK, True)
    return function
