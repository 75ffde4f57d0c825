"""What one turn reads from the session that it holds, and writes back."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from neuro_net import jsonish
from neuro_net.errors import Code, TurnError
from neuro_net.events import Approval, Decision
from neuro_net.runtime.history import UNFINISHED
from neuro_net.runtime.turn import Memory, Outcome, Pause
from neuro_net.service.sessions.histories import Histories, Messages, apply, delta
from neuro_net.service.sessions.holding import Hold, Write
from neuro_net.service.sessions.records import Records, State


class Visit:
    """At each write the history is one that the conversation can go on from, should the server die."""

    def __init__(self, hold: Hold, records: Records, histories: Histories, keeps_messages: bool) -> None:
        self.messages: Messages = []
        self.state = State()
        self._hold = hold
        self._records = records
        self._histories = histories
        self._keeps_messages = keeps_messages

    async def load(self) -> None:
        self.state = await self._records.state(self._hold.stored)
        self.messages = await self._histories.read(self._hold.stored)

    @property
    def memory(self) -> Memory:
        return Memory.from_bytes(self.state.memory.encode()) if self.state.memory else Memory()

    async def claim(self, decisions: Sequence[Decision]) -> tuple[Pause, Messages]:
        """Take the pause out of the store, so that nothing can resume it again.

        Returns it with the history from which its turn began. Answers that do not fit change nothing.
        """
        if self.state.pause is None:
            raise not_waiting(decisions[0].id)
        pause, began_from = Pause.from_bytes(self.state.pause.encode()), list(self.messages)
        pause.decide(decisions)
        apply(began_from, self.state.rewind)
        granted = {each.id for each in decisions if each.approve}
        approved = (*self.state.approved, *(each.tool for each in self.state.waiting if each.id in granted))
        note = f"The turn was cut short. {_may_have_run(approved)}".strip()
        state = State(self.state.memory, self.state.variables, approved=approved)
        # The other approvals' records stay, so that an answer to one finds the session and waits its turn.
        others = tuple(each.id for each in pause.waiting)
        await self._save(_noted(self.messages, note), state, others, leaving=False, interrupted=True)
        return pause, began_from

    async def reject_pending(self) -> tuple[Approval, ...]:
        if waiting := self.state.waiting:
            tools = _names([each.tool for each in waiting])
            note = (
                f"The user sent a new message instead of approving {tools}, "
                f"so that was rejected and did not run. {_may_have_run(self.state.approved)}"
            )
            state = State(self.state.memory, self.state.variables)
            await self._save(_noted(self.messages, note.strip()), state, (), leaving=False)
        self.state = replace(self.state, approved=())
        return waiting

    async def commit(self, outcome: Outcome, began_from: Messages, write: Write | None) -> None:
        final, messages = outcome.final, outcome.final.chat_context["messages"]
        try:
            state = State(outcome.memory.to_bytes().decode() if outcome.memory else None, final.variables)
            if outcome.pause:
                rewind = delta(messages if self._keeps_messages else [], began_from)
                state = replace(
                    state,
                    pause=outcome.pause.to_bytes().decode(),
                    waiting=final.approvals,
                    rewind=rewind.decode(errors="replace"),
                    approved=self.state.approved,
                )
        except ValueError:
            reason = "it contains itself, or is nested too deeply"
            raise TurnError(Code.INTERNAL, f"the turn's data cannot be stored: {reason}") from None
        await self._save(
            messages,
            state,
            tuple(each.id for each in final.approvals),
            leaving=True,
            write=write,
            interrupted=False,
            turns=self._hold.stored.head.turns + 1,
        )

    async def _save(self, messages: Messages, state: State, approvals: tuple[str, ...], **more: Any) -> None:
        stored, now = self._hold.stored, time.time()
        messages = messages if self._keeps_messages else []
        append, base = self._histories.entry(stored, self.messages, messages)
        await self._hold.save(
            await self._records.companions(stored, state, approvals, now),
            append,
            active_at=now,
            base=base,
            approvals=approvals,
            paused=state.pause is not None,
            has_state=state != State(),
            **more,
        )
        self.messages, self.state = messages, state
        if append:
            self._histories.appended(self._hold.stored, messages, append[0])


def not_waiting(id: str) -> TurnError:
    return TurnError(Code.NOT_FOUND, f"no approval '{id}' is waiting: it is unknown, or has had its answer")


def _names(tools: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(tools))


def _may_have_run(approved: Sequence[str]) -> str:
    advice = "which may have run: check before repeating it."
    return f"A person had approved {_names(approved)}, {advice}" if approved else ""


def _noted(messages: Messages, note: str) -> Messages:
    """Tell the model what became of the calls that the pause left without a result."""
    start = len(messages)
    while start and messages[start - 1]["role"] == "tool":
        start -= 1
    if any(each["text"] == UNFINISHED for each in messages[start:]):
        result = {"text": jsonish.dumps({"error": note}).decode()}
        results = [each | result if each["text"] == UNFINISHED else each for each in messages[start:]]
        return [*messages[:start], *results]
    return [*messages, {"role": "assistant", "text": note}] if messages else []
