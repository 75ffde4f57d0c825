"""The two ways to write a tool in Python."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])

TOOL_MARK = "__neuro_net_tool__"
SCOPES_MARK = "__neuro_net_scopes__"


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


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, required_scopes: Iterable[str] = ()) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, required_scopes: Iterable[str] = ()) -> Any:
    """Make a function usable as a tool. Its docstring and type hints tell the model how to call it.

    The function itself is unchanged, so tests can call it directly. A caller who lacks one of
    `required_scopes` can neither see nor run it.
    """
    scopes = (required_scopes,) if isinstance(required_scopes, str) else tuple(required_scopes)

    def mark(function: Function) -> Function:
        setattr(function, TOOL_MARK, True)
        if scopes:
            setattr(function, SCOPES_MARK, scopes)
        return function

    return mark if function is None else mark(function)
