"""Questions for a person, asked from anywhere in a turn's tree of calls, and their answers.

A frame that must wait raises `pause()`. Each graph above it saves itself in its frame's memo and pauses
too. To resume, the turn runs again from those memos, and only the branches with an answer do any work.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from neuro_net import jsonish
from neuro_net.config.parameters import validator_of
from neuro_net.errors import Code, NeuroNetError, TurnError
from neuro_net.events import Approval, Decision, Json

if TYPE_CHECKING:
    from neuro_net.runtime.frame import Frame

_BENEATH = "neuro_net: waiting beneath"
_ALL_VERDICTS = ("approve", "edit", "reject")


class Refused(NeuroNetError):  # noqa: N818
    """A tool may not run. The calling agent is told so."""


class Rejected(Refused):
    """A person said no."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(f"A person rejected this call, so it did not run. {decision.text}".strip())


@dataclass(frozen=True, slots=True)
class Question:
    approval: Approval
    verdicts: Sequence[str] = _ALL_VERDICTS
    args_schema: Json | None = None
    answer_schema: Json | None = None
    """What a user's own `interrupt` wants back."""

    def check(self, decision: Decision) -> None:
        verdict = _verdict(decision, self.verdicts)
        if verdict not in self.verdicts:
            raise _refusal(
                decision, f"it cannot be answered with '{verdict}', only {', '.join(self.verdicts)}"
            )
        for schema, value in (
            (self.args_schema, decision.args),
            (self.answer_schema, _plain_answer(decision)),
        ):
            if schema and decision.approve and value is not None:
                for fault in validator_of(jsonish.dumps(schema)).iter_errors(value):
                    raise _refusal(decision, fault.message[:200])


@dataclass(slots=True)
class Approvals:
    """One turn's questions, across all its pauses."""

    pending: dict[str, Question] = field(default_factory=dict)
    decided: dict[str, Decision] = field(default_factory=dict)
    fresh: set[str] = field(default_factory=set)
    """Answered just now."""

    def decide(self, decisions: Iterable[Decision]) -> None:
        """Raises TurnError for an answer that does not fit its question."""
        self.fresh = set()
        for decision in decisions:
            if decision.id not in self.pending:
                raise TurnError(Code.NOT_FOUND, f"no approval '{decision.id[:100]}' is waiting")
            self.pending.pop(decision.id).check(decision)
            self.decided[decision.id] = decision
            self.fresh.add(decision.id)

    def still_waits(self, memo: Json) -> bool:
        return "waiting" in memo and self.fresh.isdisjoint(memo["waiting"])


def pause() -> GraphInterrupt:
    return GraphInterrupt([Interrupt(_BENEATH, secrets.token_hex(16))])


def gate_of(tool: BaseTool) -> str | None:
    """The prompt of a tool that needs approval."""
    return (tool.metadata or {}).get("approval")


def may_use(frame: Frame, tool: BaseTool) -> bool:
    run = frame.run
    if (overrides := run.overrides(frame.network.spec.name)) and tool.name in overrides.disabled_tools:
        return False
    return all(map(run.caller.may, (tool.metadata or {}).get("required_scopes", ())))


def check_access(frame: Frame, tool: BaseTool) -> None:
    if not may_use(frame, tool):
        raise Refused(f"This caller may not use {tool.name}.")


def pass_gate(frame: Frame, tool: BaseTool, args: Json) -> Json:
    """Return the arguments that a person has approved. Raises Refused, or pauses to ask."""
    check_access(frame, tool)
    if (prompt := gate_of(tool)) is None:
        return args
    gate, asked = frame.memo.get("gate"), jsonish.loads(jsonish.dumps(args))
    decision = frame.run.approvals.decided.get(gate["id"]) if gate else None
    if gate and decision and not decision.approve:
        raise Rejected(decision)
    if gate and decision and decision.args is not None:
        return args if gate.get("edit_applied") else decision.args
    if gate and decision and gate["args"] == asked:  # An approval holds for those arguments alone.
        return args
    if decision or not gate:
        schema = tool.args_schema if isinstance(tool.args_schema, dict) else None
        frame.memo["gate"] = {
            "id": ask_person(frame, tool.name, asked, prompt, args_schema=schema),
            "args": asked,
        }
    raise pause()


def take_edit(frame: Frame, memo: Json) -> Json | None:
    """A person's edit of a gated call, for the caller to send through its middleware like any other."""
    gate = memo.get("gate")
    decision = frame.run.approvals.decided.get(gate["id"]) if gate else None
    if not (gate and decision and decision.approve and decision.args is not None):
        return None
    gate["edit_applied"] = True
    return decision.args


def refuse_if_rejected(frame: Frame) -> None:
    """A tool whose own `interrupt` was rejected does not run again, whatever it would make of the answer."""
    for id in frame.memo.get("own", ()):
        if (decision := frame.run.approvals.decided.get(id)) and not decision.approve:
            raise Rejected(decision)


@contextmanager
def asking(agent: Frame, name: str, memo: Json | None = None, *, is_tool: bool = False) -> Iterator[None]:
    """Turn each LangGraph `interrupt` raised inside into questions. `memo` is that of a tool call."""
    try:
        yield
    except GraphInterrupt as stop:
        known = agent.memo.setdefault("interrupts", {})
        for each in stop.args[0]:
            if each.value != _BENEATH and each.id not in known:
                form, ids = _questions(agent, name, each)
                known[each.id] = {"form": form, "ids": ids}
                if memo is not None:
                    memo.setdefault("waiting", []).extend(ids)
                    memo.setdefault("own", []).extend(ids if is_tool else ())
        raise


def resume_values(agent: Frame) -> Json:
    """By interrupt id, the value for each of this graph's interrupts whose questions all have answers."""
    decided, known = agent.run.approvals.decided, agent.memo.get("interrupts", {})
    ready = [id for id, each in known.items() if all(question in decided for question in each["ids"])]
    return {id: _resume_value(known.pop(id), decided) for id in ready}


def _questions(agent: Frame, name: str, interrupt: Interrupt[Any]) -> tuple[Json, list[str]]:
    value, schema = interrupt.value, interrupt.response_schema
    schema = schema if isinstance(schema, dict) else None
    match value:
        case {"action_requests": [*actions], "review_configs": [*reviews]}:  # HumanInTheLoopMiddleware
            calls = [
                (action, review["allowed_decisions"]) for action, review in zip(actions, reviews, strict=True)
            ]
        case {"type": "tool_approval"}:  # The same, one call at a time.
            calls = [
                (value, list((schema or {}).get("discriminator", {}).get("mapping", ())) or _sole(schema))
            ]
        case {**fields}:
            prompt = next(
                (str(fields[key]) for key in ("prompt", "question", "message") if key in fields), ""
            )
            return {}, [ask_person(agent, name, fields, prompt, answer_schema=schema)]
        case _:
            return {}, [ask_person(agent, name, {}, str(value), answer_schema=schema)]
    ids = [
        ask_person(agent, call["name"], call["args"], call.get("description", ""), verdicts=v)
        for call, v in calls
    ]
    return {"batched": "type" not in value, "calls": [(call["name"], v) for call, v in calls]}, ids


def _sole(schema: Json | None) -> list[str]:
    verdict = (schema or {}).get("properties", {}).get("type", {}).get("const")
    return [verdict] if verdict else list(_ALL_VERDICTS)


def ask_person(frame: Frame, tool: str, args: Any, prompt: str, **rules: Any) -> str:
    id = secrets.token_hex(8)
    # Filters apply, but nothing is withheld: a person cannot approve what they cannot see.
    shown = frame.screen(jsonish.loads(jsonish.dumps(args)))
    approval = Approval(origin=frame.origin, id=id, tool=tool, args=shown, prompt=frame.screen(prompt))
    frame.run.approvals.pending[id] = Question(approval, **rules)
    for each in frame.lineage():
        each.memo.setdefault("waiting", []).append(id)
    return id


def _resume_value(interrupt: Json, decided: dict[str, Decision]) -> Any:
    form, decisions = interrupt["form"], [decided[id] for id in interrupt["ids"]]
    if not form:
        return _plain_answer(decisions[0])
    answers = [
        {
            "type": _verdict(decision, verdicts),
            "message": decision.text,
            "edited_action": {"name": tool, "args": decision.args},
        }
        for decision, (tool, verdicts) in zip(decisions, form["calls"], strict=True)
    ]
    return {"decisions": answers} if form["batched"] else answers[0]


def _plain_answer(decision: Decision) -> Any:
    return decision.approve and (decision.args if decision.args is not None else decision.text or True)


def _verdict(decision: Decision, allowed: Sequence[str]) -> str:
    verdict = "reject" if not decision.approve else "approve" if decision.args is None else "edit"
    return "respond" if verdict not in allowed and "respond" in allowed and decision.text else verdict


def _refusal(decision: Decision, reason: str) -> TurnError:
    return TurnError(Code.INVALID_REQUEST, f"approval {decision.id}: {reason}")
