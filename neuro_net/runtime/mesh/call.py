"""One call of a network on the mesh, made to behave as a call of a local network does."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import asdict, replace

from pydantic import TypeAdapter

from neuro_net.config.schema import Allow
from neuro_net.errors import Code, TurnError
from neuro_net.events import Approval, Error, Event, Final, Json, Message, Progress, Token, Turn, Usage
from neuro_net.runtime.approvals import Rejected, ask_person, pause
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.mesh.contract import Address, Handback, Handover, Mesh, NotReached
from neuro_net.runtime.outside.hops import MAX_AMOUNT, late, onward_headers, speaker_at
from neuro_net.runtime.sly_data import allowed
from neuro_net.runtime.tools.base import ToolFailure
from neuro_net.runtime.tools.external import fenced, relays, result_text

PAUSED = "mesh"
"""The key in a call's memo while its peer waits for approval."""

_USAGE, _APPROVAL = TypeAdapter(Usage), TypeAdapter(Approval)
_AMOUNTS = ("model_calls", "input_tokens", "output_tokens", "total_tokens", "cost")


class MeshCall:
    def __init__(self, frame: Frame, mesh: Mesh, allow: Allow, seconds: float, note: Json) -> None:
        """`note` names the tool and its entry, and is kept if the call pauses."""
        self._frame = frame
        self._mesh = mesh
        self._allow = allow
        self._seconds = seconds
        self._note = note
        self._counted = Usage()
        self._asked: dict[str, Approval] = {}
        """The peer's approvals, by the ids that they have in this turn."""

    async def run(self, peers: Sequence[Address], args: Json) -> str:
        if paused := self._frame.memo.get(PAUSED):
            return await self._resume(paused)
        sly_data = allowed(self._frame.sly_data, self._allow.to_downstream.sly_data)
        turn = Turn(text=fenced(args), sly_data=sly_data)
        for peer in peers[:-1]:
            with suppress(NotReached):
                return self._result(peer, await self._converse(peer, turn))
        try:
            return self._result(peers[-1], await self._converse(peers[-1], turn))
        except NotReached as error:
            raise ToolFailure(f"{error}. The call did not run.") from None

    async def _resume(self, paused: Json) -> str:
        peer, decided = Address(*paused["peer"]), self._frame.run.approvals.decided
        self._counted = _USAGE.validate_python(paused["counted"])
        waiting = {id: _APPROVAL.validate_python(each) for id, each in paused["asked"].items()}
        self._asked = {id: each for id, each in waiting.items() if id not in decided}
        decisions = [replace(decided[id], id=each.id) for id, each in waiting.items() if id in decided]
        if not decisions:
            raise pause()
        del self._frame.memo[PAUSED]
        try:
            last = await self._converse(peer, Turn(decisions=decisions))
            if not (isinstance(last, Error) and last.code in (Code.INVALID_REQUEST, Code.OVERLOADED)):
                return self._result(peer, last)
            reason = f"{peer} did not take the answer: {last.message}"
        except NotReached as error:
            if not (self._asked or any(each.approve for each in decisions)):
                raise Rejected(decisions[0]) from None
            reason = str(error)
        # The peer still waits, so the person is asked again.
        self._frame.emit(Progress(text=self._frame.run.mask(reason)))
        self._keep(peer, list(waiting.values()))
        raise pause()

    async def _converse(self, peer: Address, turn: Turn) -> Final | Error:
        frame, run = self._frame, self._frame.run
        relayed = any(relays(self._allow, each) for each in (self._note["entry"], f"mesh:{peer}"))
        turn = replace(
            turn,
            tokens=False,
            trace=relayed and frame.tracing,
            activity=relayed and run.turn.activity,
            timeout=min(self._seconds, run.turn.timeout or math.inf),
        )
        caller = replace(run.caller, headers=onward_headers(frame))
        handover, back = Handover(frame.variables.public, self._budget()), Handback()
        events = self._mesh.joined().call(frame.network.home, peer, turn, caller, handover)
        try:
            async with asyncio.timeout(self._seconds), aclosing(events):
                async for event in events:
                    if isinstance(event, Handback):
                        back = event
                    elif isinstance(event, Final | Error):
                        last = event
                    elif relayed and not isinstance(event, Approval | Token):
                        self._relay(event)
        except NotReached:
            raise
        except TimeoutError:
            raise late(peer, self._seconds) from None
        except TurnError as error:
            raise ToolFailure(f"{error}. The call may have run: check before repeating it.") from None
        self._take(peer, back)
        if isinstance(last, Error) and back.ends_turn:
            message = f"{peer}: {last.message}"
            if last.code in (Code.BLOCKED, Code.RATE_LIMITED):
                raise replace(last, message=message).exception()
            raise run.fail(last.code, message)
        return last

    def _result(self, peer: Address, last: Final | Error) -> str:
        if isinstance(last, Error):
            raise ToolFailure(f"{peer} failed: {last.message}")
        if last.approvals:
            self._keep(peer, last.approvals)
            raise pause()
        self._frame.sly_data.update(allowed(last.sly_data, self._allow.from_downstream.sly_data))
        return result_text(last.text, last.structure)

    def _keep(self, peer: Address, approvals: Sequence[Approval]) -> None:
        """Make the peer's approvals questions of this turn, and note how to send the answers back."""
        known, asked = {each.id: id for id, each in self._asked.items()}, {}
        for each in approvals:
            speaker = speaker_at(self._frame, each.origin, each.instances)
            id = known.get(each.id) or ask_person(speaker, each.tool, each.args, each.prompt)
            asked[id] = asdict(each)
        kept = {"peer": peer, "asked": asked, "counted": asdict(self._counted)}
        self._frame.memo[PAUSED] = self._note | kept

    def _budget(self) -> dict[str, float]:
        """The peer counts from the start of the call, so what it has used already is added back."""
        run, counted = self._frame.run, self._counted
        calls = min(run.budget.model_calls, run.resources.settings.max_model_calls)
        left = {
            "model_calls": calls - run.usage.model_calls + counted.model_calls,
            "tokens": run.budget.tokens - run.usage.total_tokens + counted.total_tokens,
            "cost": run.budget.cost - run.usage.cost + counted.cost,
        }
        return {name: amount for name, amount in left.items() if amount < math.inf}

    def _take(self, peer: Address, back: Handback) -> None:
        run, used = self._frame.run, _since(self._counted, back.usage)
        self._counted.add(used)
        for frame in self._frame.lineage() if run.turn.trace else ():
            frame.usage.add(replace(used, agents={}, models={}))
        run.usage.add(
            replace(used, agents={f"mesh:{peer}/{name}": each for name, each in used.agents.items()})
        )
        run.check_spending()
        variables = self._frame.variables
        changed = {name: value for name, value in back.variables.items() if not name.startswith("_")}
        if changed and (variables.veiled or speaker_at(self._frame).veiled):
            variables.veiled.update(changed)
        variables.public.update(changed)
        for name in back.removed:
            variables.public.pop(name, None)

    def _relay(self, event: Event) -> None:
        speaker = speaker_at(self._frame, event.origin, event.instances)
        if isinstance(event, Progress) or speaker.tracing:
            speaker.emit(replace(event, cursor=None))
        if isinstance(event, Message) and event.usage and speaker.veiled:
            for frame in self._frame.lineage():
                frame.spoke_veiled = True


def _since(before: Usage, now: Usage) -> Usage:
    """Never less than nothing, so that a peer cannot win a budget back."""
    used = Usage()
    for name in _AMOUNTS:
        setattr(used, name, max(0, min(getattr(now, name), MAX_AMOUNT) - getattr(before, name)))
    used.agents = {name: _since(before.agents.get(name, Usage()), each) for name, each in now.agents.items()}
    used.models = {name: _since(before.models.get(name, Usage()), each) for name, each in now.models.items()}
    return used
