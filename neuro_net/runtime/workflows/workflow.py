"""Runs a workflow's steps along its edges.

One LangGraph graph serves every workflow: each step is a task of its `step` node, so the cost of a step
does not grow with the workflow. How far a call has come is in its frame's memo, which a pause keeps.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, Send
from typing_extensions import TypedDict

from neuro_net.config.notation import ROOT
from neuro_net.config.schema import END, START, EdgeSpec
from neuro_net.config.workflow import ENDS
from neuro_net.errors import Code, TurnError
from neuro_net.events import Json
from neuro_net.runtime.agent import Agent
from neuro_net.runtime.agent_call import AgentStopped
from neuro_net.runtime.approvals import Refused, check_access, pass_gate, pause
from neuro_net.runtime.checkpoints import SAVER, Graph, run_graph
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import text_of
from neuro_net.runtime.prompts import Messages
from neuro_net.runtime.showing import heard
from neuro_net.runtime.structured_output import guarded_structure
from neuro_net.runtime.templates import Template
from neuro_net.runtime.tools.base import as_text
from neuro_net.runtime.workflows.briefing import briefing, notes_for
from neuro_net.runtime.workflows.joins import Joins


@dataclass(frozen=True, slots=True)
class Route:
    edge: EdgeSpec
    condition: Template | None = None
    chooser: Agent | None = None
    """Reads a literal condition."""


@dataclass(frozen=True, slots=True)
class Step:
    agent: Agent
    tool: BaseTool
    """The node as others call it, which carries its gate and its scopes."""


@dataclass(frozen=True, eq=False)
class Workflow:
    steps: Mapping[str, Step]
    routes: Mapping[str, Sequence[Route]]
    joins: Joins
    limit: int
    layout: str

    async def run(self, frame: Frame, request: Any) -> str:
        walk = _Walk(self, frame, Messages.of(frame, request.messages))
        config = var_child_runnable_config.set(None)
        try:
            result = await run_graph(
                frame.aside(walk.memo),
                _graph(),
                {"name": START, "alone": True},
                context=walk,
                max_steps=2 * self.limit + 10,
                layout=self.layout,
            )
        finally:
            var_child_runnable_config.reset(config)
        if result.paused:
            raise pause()
        return walk.answer()


class _Task(TypedDict):
    name: str
    alone: bool


@cache
def _graph() -> Graph:
    async def step(state: _Task, runtime: Runtime[Any]) -> Command[Any]:
        await runtime.context.step(state["name"], alone=state["alone"])
        return Command(goto=runtime.context.next_round() if state["alone"] else "join")

    async def join(state: _Task, runtime: Runtime[Any]) -> Command[Any]:
        return Command(goto=runtime.context.next_round())

    graph = StateGraph(_Task).add_node("step", step).add_node("join", join).add_edge(START, "step")
    return graph.compile(checkpointer=SAVER)


class _Walk:
    """One call of a workflow."""

    def __init__(self, workflow: Workflow, frame: Frame, messages: Messages) -> None:
        self._workflow = workflow
        self._frame = frame
        self._messages = messages
        self.memo: Json = frame.memo.setdefault(
            "workflow", {"round": 0, "due": [], "tasks": {}, "said": {}, "structured": [], "ended": []}
        )
        frame.home.memo["input"] = text_of(messages.asked)

    def next_round(self) -> list[Send]:
        memo, order = self.memo, self._workflow.steps
        if len(memo["tasks"]) > 1:  # Later prompts must not depend on which branch finished first.
            memo["said"] |= {name: memo["said"].pop(name) for name in order if name in memo["tasks"]}
        memo["tasks"].clear()
        ready = self._workflow.joins.ready(due := memo["due"])
        memo["due"], memo["round"] = [name for name in due if name not in ready], memo["round"] + 1
        if ready and memo["round"] > self._workflow.limit:
            message = (
                f"the workflow needs more than {self._workflow.limit} steps in a row, its recursion_limit"
            )
            raise AgentStopped(Code.LIMIT_EXCEEDED, f"{message}; next was {ready[0]}")
        memo["given"] = dict(memo["said"])  # Steps that run together do not see each other.
        ready = [name for name in order if name in ready] if ready[1:] else ready
        return [Send("step", {"name": name, "alone": not ready[1:]}) for name in ready]

    async def step(self, name: str, *, alone: bool) -> None:
        memo = self.memo
        task = memo["tasks"].setdefault(name, {})
        if name != START and "done" not in task:
            frame = self._child(name, task.setdefault("node", {}))
            text = await self._run(self._workflow.steps[name], frame, alone=alone)
            memo["said"].pop(name, None)
            memo["said"][name], task["done"] = text, True
            if frame.memo.get("structured") and name not in memo["structured"]:
                memo["structured"].append(name)
        for index, route in enumerate(self._workflow.routes[name]):
            if (key := f"route {index}") not in task:
                task[key] = route.edge.to or [
                    await self._choose(route, task.setdefault(f"chooser {index}", {}))
                ]
                for target in task[key]:
                    listed, entry = (memo["ended"], name) if target == END else (memo["due"], target)
                    if entry not in listed:
                        listed.append(entry)

    def _child(self, name: str, memo: Json) -> Frame:
        self._frame.run.check()
        if self._frame.run.approvals.still_waits(memo):
            raise pause()
        return self._frame.child(name, memo)

    async def _run(self, step: Step, frame: Frame, *, alone: bool) -> str:
        node, messages = step.agent.node, self._messages
        try:
            if node.is_agent:
                args = {"inquiry": text_of(messages.asked)}
                if (approved := pass_gate(frame, step.tool, args)) != args:
                    messages = replace(
                        messages, asked=HumanMessage(as_text(approved.get("inquiry", approved)))
                    )
            else:  # Its gate is met when its arguments are known.
                check_access(frame, step.tool)
        except Refused as refusal:
            raise TurnError(Code.BLOCKED, f"the step {node.name} did not run: {refusal}") from None
        if node.is_agent and not node.network:
            notes = notes_for(node, self._outputs(self.memo["given"]))
        else:
            messages, notes = replace(messages, past=()), []
        only_ends = all(route.edge.to == (END,) for route in self._workflow.routes[node.name])
        is_answer = alone and only_ends and not self.memo["due"] and not self._shown(self.memo["ended"])
        asked, conversation = briefing(node, messages, notes)
        try:
            with frame.working():
                return await heard(step.agent, frame, asked, conversation, alone=alone, is_answer=is_answer)
        finally:
            if node.middleware and self.memo["round"] == 1:
                self._keep_as_guarded(conversation.messages)

    def _keep_as_guarded(self, seen: Sequence[BaseMessage]) -> None:
        """History holds the user's message as a first step's own middleware let it through."""
        history, asked = self._frame.chat_history, self._messages.asked
        for guarded in (each for each in seen if each.id == asked.id and each.content != asked.content):
            history[:] = [guarded if each.id == asked.id else each for each in history]

    async def _choose(self, route: Route, memo: Json) -> str:
        edge = route.edge
        choice = (route.condition.text(self._frame) if route.condition else edge.condition).strip()
        if chooser := route.chooser:
            frame = self._child(chooser.node.name, memo)
            own = {name: text for name, text in self.memo["said"].items() if name == edge.start}
            notes = [*notes_for(chooser.node, self._outputs(self.memo["given"] | own if own else {})), choice]
            with frame.working():
                reply = await chooser.reply(frame, *briefing(chooser.node, self._messages, notes))
            choice = str(guarded_structure(frame, reply).get(ROOT))
        if (choice := ENDS.get(choice, choice)) not in edge.possible_outputs:
            message = f"the condition after {edge.start} gave {self._frame.screen(choice)[:80]!r}"
            raise TurnError(Code.BROKEN_NETWORK, f"{message}, which is not among its possible_outputs")
        return choice

    def _outputs(self, said: Mapping[str, str]) -> list[Any]:
        return [(self._workflow.steps[name].agent.node, text) for name, text in said.items()]

    def _shown(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self._workflow.steps[name].agent.node.shows_output is not False]

    def answer(self) -> str:
        """The outputs of the steps that led to END. If those are all hidden, the last that is not."""
        frame, said, structured = self._frame, self.memo["said"], self.memo["structured"]
        ended = [name for name in self._workflow.steps if name in self.memo["ended"]]
        if not (names := self._shown(ended) or self._shown(list(said))[-1:]):
            raise TurnError(Code.BLOCKED, "the workflow ended without an output that the user may see")
        if set(names) <= set(structured):
            frame.memo["structured"] = True
            return (
                as_text({name: frame.outputs[name]["output"] for name in names})
                if names[1:]
                else str(said[names[0]])
            )
        text = "\n\n".join(said[name] for name in names)
        if all(said[name] in frame.said for name in names):
            frame.said = (text,)
        return text
