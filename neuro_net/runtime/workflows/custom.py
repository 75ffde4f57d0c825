"""A user's own LangGraph graph, as a node."""

from typing import Any, get_type_hints

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph, StateGraph

from neuro_net.config.schema import NodeSpec
from neuro_net.errors import Code, TurnError
from neuro_net.runtime.approvals import asking, pause
from neuro_net.runtime.binding.binder import Binder
from neuro_net.runtime.checkpoints import SAVER, Graph, run_graph
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import text_of
from neuro_net.runtime.injection import INJECTABLES, check_grant, live_objects


class CustomGraph:
    def __init__(self, node: NodeSpec, path: str, binder: Binder) -> None:
        """Raises ConfigError."""
        place = node.source.at("graph")
        found = binder.find(path, place)
        if not isinstance(found, StateGraph | CompiledStateGraph):
            raise place.error(f"'{path}' is not a LangGraph StateGraph, compiled or not")
        try:  # Our checkpointer takes the place of any other, so that a pause is kept with the session.
            graph: Graph = found.compile() if isinstance(found, StateGraph) else found
            self._graph = graph.copy({"checkpointer": SAVER})
            wanted = get_type_hints(graph.context_schema) if graph.context_schema else {}
        except Exception as error:
            raise place.error(f"'{path}' does not compile: {error}") from None
        if "messages" not in graph.channels:
            raise place.error(f"the state of '{path}' has no 'messages'")
        if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
            raise place.error(
                f"'{path}' has a breakpoint, which asks no question; call interrupt() in a node"
            )
        self._node = node
        self._needs = [name for name in wanted if name in INJECTABLES]
        self._needs_model = "model" in wanted
        check_grant(self._needs, node.allow, place)

    async def run(self, frame: Frame, request: Any) -> str:
        inside = frame.aside(frame.memo.setdefault("custom", {}))
        context = live_objects(inside, self._needs) | ({"model": request.model} if self._needs_model else {})
        given = [*filter(None, [request.system_message]), *request.messages]
        config = var_child_runnable_config.set(None)
        try:
            result = await run_graph(
                inside,
                self._graph,
                {"messages": given},
                context=context if self._graph.context_schema else None,
                max_steps=self._node.max_steps,
                layout=f"{self._node.graph} {sorted(self._graph.nodes)}",
            )
        except Exception as error:
            frame.run.culprits.setdefault(error, "")  # Not the fault of the middleware that it passes.
            raise
        finally:
            var_child_runnable_config.reset(config)
        if result.paused:
            try:
                with asking(inside, self._node.name):
                    raise GraphInterrupt(result.state["__interrupt__"])
            except GraphInterrupt:  # Its questions are this graph's, and not those of the agent around it.
                raise pause() from None
        match convert_to_messages(result.state.get("messages", ())[-1:]):
            case [AIMessage() as last] if last.id is None or all(last.id != each.id for each in given):
                return text_of(last)
        raise TurnError(Code.MODEL_ERROR, f"{frame.agent}'s graph ended without a new AI message")
