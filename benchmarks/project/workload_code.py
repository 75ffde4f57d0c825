"""The workloads' tool and middleware. Each server imports this file in its own environment."""

from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import AgentMiddleware

if TYPE_CHECKING or find_spec("neuro_net"):
    from neuro_net import CodedTool
else:
    from neuro_san.interfaces.coded_tool import CodedTool


class Lookup(CodedTool):
    """Its result proves that the arguments and the turn's own `sly_data` arrived, and that the hooks ran."""

    async def async_invoke(self, args: dict[str, Any], sly_data: dict[str, Any]) -> str:
        return f"{args['key']} for {sly_data['user']} after {sly_data.get('hooks', 0)} hooks"


class PassThrough(AgentMiddleware):
    def __init__(self, label: str, sly_data: dict[str, Any]) -> None:
        self.label = label
        self.sly_data = sly_data

    @property
    def name(self) -> str:
        return self.label  # neuro-san needs a different name for each entry of a list.

    async def abefore_model(self, state: Any, runtime: Any) -> None:
        self._count()

    async def aafter_model(self, state: Any, runtime: Any) -> None:
        self._count()

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        self._count()
        return await handler(request)

    def _count(self) -> None:
        self.sly_data["hooks"] = self.sly_data.get("hooks", 0) + 1
