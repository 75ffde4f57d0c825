"""An agent's whole middleware list: the server's, the network's, then its own.

Hooks compose as `create_agent` would compose them, but without a graph node or a tracing wrapper each.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelResponse
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.channels import BaseChannel, BinaryOperatorAggregate
from langgraph.types import Command, Overwrite

from neuro_net.errors import Code, TurnError
from neuro_net.runtime.binding.recipes import Recipe
from neuro_net.runtime.checkpoints import Graph, Thread
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import LiveHistory
from neuro_net.runtime.injection import live_objects
from neuro_net.runtime.middleware.graph import Shape, Step, graph_of, steps_of
from neuro_net.runtime.middleware.layer import Handler, Layer
from neuro_net.runtime.middleware.plan import Plan

State = dict[str, Any]

_PLAIN_STATE = vars(AgentMiddleware)["state_schema"]


class Stack:
    def __init__(self, *scopes: Sequence[Plan], checkpointer: Recipe | None = None) -> None:
        self.plans = [plan for scope in scopes for plan in scope]
        steps = steps_of(self.plans)
        # A node costs more than most hooks do. A user's checkpointer holds messages that only a node sees.
        self.outside = (
            {} if checkpointer else {each.hook: each for each in steps if self._needs_no_node(each)}
        )
        self.steps = tuple(each for each in steps if each.hook not in self.outside)
        self.layout = f"{[plan.spec.class_path for plan in self.plans]} {self.steps}"
        self._checkpointer = checkpointer
        self.saver = checkpointer.build({}) if checkpointer and not checkpointer.needs else None
        self._scopes = [depth for depth, scope in enumerate(scopes) for _ in scope]

    def _needs_no_node(self, step: Step) -> bool:
        hooks = [plan.hooks[step.hook] for plan in self.plans if step.hook in plan.hooks]
        is_whole = step.hook in ("before_agent", "after_agent") and len(step.layers) == len(hooks)
        return is_whole and all(each.outside_graph for each in hooks)

    def open(self, frame: Frame, closing: AsyncExitStack) -> list[Layer]:
        """Make this call's instances. `closing` closes them, innermost first."""
        layers: list[Layer] = []
        frame.layers = layers
        for index, plan in enumerate(self.plans):
            live = {}
            if plan.needs:
                own = frame.child(plan.name, frame.memo.setdefault(f"middleware {index}", {}))
                own.is_middleware, live = True, live_objects(own, plan.needs)
            try:
                layers.append(Layer(plan, plan.build(live), frame))
            except Exception as error:
                frame.run.culprits.setdefault(error, f"{plan.name}.__init__")
                raise
            if plan.recipe and hasattr(layers[-1].instance, "aclose"):
                closing.push_async_callback(layers[-1].close)
        return layers

    def thread(self, frame: Frame) -> Thread | None:
        """Where the agent's own checkpointer keeps it: by session, or else for this turn alone."""
        if (recipe := self._checkpointer) is None:
            return None
        saver = recipe.build(live_objects(frame, recipe.needs)) if recipe.needs else self.saver
        assert saver
        if (run := frame.run).conversation:
            return Thread(saver, run.conversation, frame.agent)
        thread = Thread(saver, run.state.setdefault(Thread, uuid4().hex), frame.agent)
        run.closing.callback(run.resources.background.start, thread.delete, frame.explain)
        return thread

    def graph(self, layers: Sequence[Layer], tools: Sequence[BaseTool], *, may_pause: bool) -> Graph:
        schemas = (layer.instance.state_schema for layer in layers)
        own_schemas = tuple(each for each in schemas if each is not _PLAIN_STATE)
        direct = tuple(tool for tool in tools if tool.return_direct)
        key = tuple((self, tool.name) for tool in direct)
        return graph_of(Shape(self.steps, own_schemas, bool(layers or tools or may_pause), key, direct))

    async def run_step(
        self, step: Step, layers: Sequence[Layer], state: "StepState", runtime: Any
    ) -> State | None:
        for index in step.layers:
            if jump := await self._run_hook(step.hook, index, layers, state, runtime):
                # No jump gets past the output guards of a wider scope, which its author does not control.
                for wider in reversed(range(index) if step.hook == "after_model" else ()):
                    if self._scopes[wider] < self._scopes[index] and step.hook in self.plans[wider].hooks:
                        jump = await self._run_hook(step.hook, wider, layers, state, runtime) or jump
                return {**state.updates, "jump_to": jump}
        return state.updates or None

    async def _run_hook(
        self, name: str, index: int, layers: Sequence[Layer], state: "StepState", runtime: Any
    ) -> str | None:
        """Apply one hook's update, and return where it jumps to."""
        plan = self.plans[index]
        update = await layers[index].step(name, state.view(), runtime)
        if update is None:
            return None
        update = update.update or {} if isinstance(update, Command) and not update.goto else update
        if not isinstance(update, dict):
            message = f"{plan.name}.{name} must return a dict or None, not {type(update).__name__}"
            raise TurnError(Code.MIDDLEWARE_ERROR, message)
        state.apply(update)
        jump: str | None = update.get("jump_to")
        if (name, jump) == ("after_agent", "end"):  # LangChain would run these hooks again, for ever.
            return None
        # LangChain honours the last after_model's jump unasked, and ignores the others' in silence.
        is_last = name == "after_model" and not any(name in outer.hooks for outer in self.plans[:index])
        if jump and jump not in plan.hooks[name].jumps and not is_last:
            message = f"{plan.name}.{name} jumps to '{jump}' without @hook_config(can_jump_to=['{jump}'])"
            raise TurnError(Code.MIDDLEWARE_ERROR, message)
        return jump


class StepState:
    """The agent's state within one node, where each hook must see the updates of those before it."""

    def __init__(self, state: State, channels: Mapping[str, Any], history: LiveHistory) -> None:
        self._first = self._state = state
        self._channels = channels
        self._history = history
        self._stale = True
        self.updates: State = {}

    def view(self) -> State:
        if self._stale:
            self._history.follow(self._state["messages"])
            self._stale = False
        return dict(self._state)

    def apply(self, update: State) -> None:
        self._state, self._stale = dict(self._state), True
        for key, value in update.items():
            channel: BaseChannel[Any, Any, Any] | None = self._channels.get(key)
            if isinstance(channel, BinaryOperatorAggregate):
                reducing = channel.from_checkpoint(self._state[key]) if key in self._state else channel.copy()
                reducing.update([value])
                self._state[key] = reducing.get()
                self.updates[key] = Overwrite(self._state[key]) if key in self._first else self._state[key]
            elif channel is not None and key != "jump_to":
                self._state[key] = self.updates[key] = value


async def wrap_model_call(
    layers: Sequence[Layer], request: Any, innermost: Callable[[Any], Awaitable[ModelResponse[Any]]]
) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
    response, commands = await _through(layers, request, innermost)
    if not commands:
        return response
    if unusual := [each for each in commands if each.goto or each.resume or each.graph]:
        return ExtendedModelResponse(response, unusual[0])  # For LangChain to refuse.
    return ExtendedModelResponse(
        response, Command(update=[pair for each in commands for pair in _pairs(each)])
    )


async def _through(
    layers: Sequence[Layer], request: Any, innermost: Handler
) -> tuple[ModelResponse[Any], list[Command[Any]]]:
    if not layers:
        return await innermost(request), []
    commands: list[Command[Any]] = []

    async def handler(request: Any) -> ModelResponse[Any]:
        commands.clear()
        response, inner = await _through(layers[1:], request, innermost)
        commands.extend(inner)
        return response

    result = await layers[0].wrap("wrap_model_call", request, handler)
    if isinstance(result, ExtendedModelResponse):
        return result.model_response, commands + ([result.command] if result.command else [])
    if isinstance(result, AIMessage | ModelResponse):
        return ModelResponse([result]) if isinstance(result, AIMessage) else result, commands
    message = f"{layers[0].plan.name}.wrap_model_call must return a response, not {type(result).__name__}"
    raise TurnError(Code.MIDDLEWARE_ERROR, message)


def _pairs(command: Command[Any]) -> Any:
    return command.update.items() if isinstance(command.update, dict) else command.update or ()
