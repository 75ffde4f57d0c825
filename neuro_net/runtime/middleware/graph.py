"""Compiles `create_agent` once per shape of middleware list.

A graph holds no model, prompt, tool or middleware of its own. Stand-ins with the right hooks hand each
step to the agent call in the runtime context, so one graph serves every agent and turn of that shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, hook_config
from langchain_core.tools import BaseTool

from neuro_net.runtime.checkpoints import SAVER, Graph
from neuro_net.runtime.middleware.plan import NODE_HOOKS, Middleware, Plan
from neuro_net.runtime.untraced import without_spans


@dataclass(frozen=True, slots=True)
class Step:
    """One graph node, which runs one hook of several layers. A node costs more than most hooks do."""

    hook: str
    layers: tuple[int, ...]
    """Positions in the agent's middleware list, in the order that they run."""
    jumps: bool


class Driver(Protocol):
    """The agent call, as its graph sees it."""

    async def step(self, step: Step, state: Any, runtime: Any) -> Any: ...

    async def call_model(self, request: Any, handler: Any) -> Any: ...

    async def call_tool(self, request: Any, handler: Any) -> Any: ...


@dataclass(frozen=True, slots=True)
class Shape:
    steps: tuple[Step, ...]
    state_schemas: tuple[type, ...]
    saves: bool
    """Whether there is any code that could pause, or keep state."""
    direct_key: tuple[Any, ...] = ()
    direct_tools: tuple[BaseTool, ...] = field(default=(), compare=False)
    """Tools with `return_direct`, which the graph's edges must know."""


def steps_of(plans: Sequence[Plan]) -> tuple[Step, ...]:
    """Group each hook's layers into as few nodes as behave like one node each. Outermost first."""
    steps: list[Step] = []
    for name in NODE_HOOKS:
        order = -1 if name.startswith("after") else 1
        hooks = [(index, plan.hooks[name]) for index, plan in enumerate(plans) if name in plan.hooks][::order]
        groups: list[list[int]] = []
        for index, hook in hooks:
            # A resumed node runs again from its start, and the loop's first node cannot jump to itself.
            if not groups or hook.pauses or (name == "before_model" and "model" in hook.jumps):
                groups.append([])
            groups[-1].append(index)
        jumps = any(hook.jumps for _, hook in hooks)
        steps += [Step(name, tuple(group), jumps) for group in groups[::order]]
    return tuple(steps)


@lru_cache(maxsize=512)
def graph_of(shape: Shape) -> Graph:
    stand_ins = [
        _Wrappers(),
        *(_stand_in(f"step{index}", _hook_for(step)) for index, step in enumerate(shape.steps)),
        *(
            _stand_in(f"state{index}", {"state_schema": each})
            for index, each in enumerate(shape.state_schemas)
        ),
    ]
    no_model: Any = None  # Each call brings its own.
    with without_spans():
        return create_agent(
            no_model, shape.direct_tools, middleware=stand_ins, checkpointer=SAVER if shape.saves else None
        )


class _Wrappers(AgentMiddleware[Any, Any, Any]):
    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        return await request.runtime.context.call_model(request, handler)

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        return await request.runtime.context.call_tool(request, handler)


def _hook_for(step: Step) -> dict[str, Any]:
    @hook_config(can_jump_to=["end", "model", "tools"] if step.jumps else None)
    async def hook(self: Middleware, state: Any, runtime: Any) -> Any:
        driver: Driver = runtime.context
        return await driver.step(step, state, runtime)

    return {f"a{step.hook}": hook}


def _stand_in(name: str, attributes: dict[str, Any]) -> Middleware:
    return type(name, (AgentMiddleware,), attributes)()  # type: ignore[no-any-return]
