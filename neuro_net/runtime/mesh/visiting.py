"""A turn that a peer has asked for: what it takes over from the calling turn, and hands back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from neuro_net.context import Caller
from neuro_net.errors import Code
from neuro_net.events import Error, Final, Usage
from neuro_net.runtime.agent_call import AgentStopped
from neuro_net.runtime.mesh.contract import Handback, Handover
from neuro_net.runtime.sly_data import copy_data

if TYPE_CHECKING:
    from neuro_net.runtime.run import Run

BUDGETS = ("model_calls", "tokens", "cost")
_REFUSALS = (Code.BLOCKED, Code.BUDGET_EXCEEDED, Code.LIMIT_EXCEEDED, Code.RATE_LIMITED)


@dataclass(slots=True)
class Visit:
    handover: Handover = field(default_factory=Handover)
    run: Run | None = None

    def handback(self, last: Final | Error) -> Handback:
        run, self.run, given = self.run, None, self.handover.variables
        if isinstance(last, Error):
            ends_turn = bool(run and last.code in _REFUSALS and not isinstance(run.failure, AgentStopped))
            return Handback(run.usage if run else Usage(), ends_turn=ends_turn)
        # The Final's have been through this network's guards, which must not rewrite the caller's own.
        now = run.variables.public if run else given | last.variables
        changed = {k: v for k, v in last.variables.items() if k not in given or now.get(k) != given[k]}
        return Handback(last.usage, changed, tuple(given.keys() - now.keys()))


@dataclass(frozen=True, slots=True)
class Visitor(Caller):
    """The caller for whom a peer has vouched. Only the mesh's transport makes one."""

    visit: Visit = field(default_factory=Visit, compare=False, repr=False)


def take_over(run: Run) -> None:
    """Begin a visitor's turn with the variables and the budget of the turn that sent it."""
    if isinstance(run.caller, Visitor):
        visit = run.caller.visit
        visit.run, given = run, visit.handover
        run.variables.public.update(copy_data({k: v for k, v in given.variables.items() if k[:1] != "_"}))
        for name in given.budget.keys() & BUDGETS:
            if given.budget[name] < getattr(run.budget, name):  # Not NaN, which would lift every later limit.
                setattr(run.budget, name, given.budget[name])
