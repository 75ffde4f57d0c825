"""Takes a turn: with no store, or on a session, which is committed before the client hears the answer."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from neuro_net.errors import Code, TurnError
from neuro_net.events import Final, Json, Overlap, Progress
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.run import Run
from neuro_net.runtime.turn import Memory, Outcome, Pause, take_turn
from neuro_net.service.naming import id_in, own_key
from neuro_net.service.recording import Recorder
from neuro_net.service.running import RunningTurn
from neuro_net.service.sessions.checkpointers import Checkpointers
from neuro_net.service.sessions.histories import Histories
from neuro_net.service.sessions.holding import Hold, Holds
from neuro_net.service.sessions.records import missing
from neuro_net.service.sessions.titles import give_title
from neuro_net.service.sessions.visit import Visit, not_waiting
from neuro_net.stores.base import Key


class Turns:
    def __init__(self, holds: Holds, histories: Histories, checkpointers: Checkpointers) -> None:
        self._holds = holds
        self._records = holds.records
        self._histories = histories
        self._checkpointers = checkpointers

    async def take(self, recorder: Recorder | None, running: RunningTurn) -> Final:
        run, turn = running.run, running.run.turn
        if turn.session_id is not None or turn.decisions:
            return await self._in_session(running, recorder)
        network = await _find(run, turn.network)
        if recorder:
            recorder.worked = True
        outcome = await _work(running, network, turn.chat_context)
        if outcome.pause is None:
            if recorder:
                await recorder.finish(outcome.final)
            return outcome.final
        key = own_key(run.caller, "session", secrets.token_hex(8))
        async with self._visit(key, network, "queue", running, recorder) as (hold, visit):
            return await self._commit(run, network, hold, visit, outcome, turn.chat_context, recorder)

    async def _in_session(self, running: RunningTurn, recorder: Recorder | None) -> Final:
        run, turn = running.run, running.run.turn
        key, name = await self._locate(run)
        network = await _find(run, name)
        overlap = turn.overlap or network.spec.overlap
        if turn.decisions and overlap == "replace":  # Or answering twice would cut the approved call short.
            overlap = "queue"
        async with self._visit(key, network, overlap, running, recorder) as (hold, visit):
            await visit.load()
            run.conversation, pause, rejected = hold.stored.head.uid, None, tuple[str, ...]()
            context: Json | None
            if turn.decisions:
                pause, messages = await visit.claim(turn.decisions)
                context = {"messages": messages}
            else:
                if visit.messages and turn.chat_context not in (None, {}, {"messages": visit.messages}):
                    message = "chat_context: the session has a history of its own, so leave this out"
                    raise TurnError(Code.INVALID_REQUEST, message)
                rejected = await _reject_pending(run, visit)
                context = {"messages": visit.messages} if visit.messages else turn.chat_context
            if recorder:
                recorder.worked = True
            outcome = await _work(running, network, context, visit.memory, pause)
            outcome = replace(outcome, final=replace(outcome.final, rejected=rejected))
            return await self._commit(run, network, hold, visit, outcome, context, recorder)

    async def _locate(self, run: Run) -> tuple[Key, str]:
        """The turn's session and network, from whichever ids it gives."""
        turn, id = run.turn, run.turn.session_id
        if turn.decisions:
            approval = turn.decisions[0].id
            record = await self._records.store.get(own_key(run.caller, "approval", approval))
            if record is None or id not in (None, found := record.value.decode(errors="replace")):
                raise not_waiting(approval)
            id = found
        key = own_key(run.caller, "session", id)  # type: ignore[arg-type]
        if turn.network:
            return key, turn.network
        if (stored := await self._records.read(key)) is None:
            raise missing(key)
        return key, stored.head.network

    @asynccontextmanager
    async def _visit(
        self,
        key: Key,
        network: CompiledNetwork,
        overlap: Overlap,
        running: RunningTurn,
        recorder: Recorder | None,
    ) -> AsyncIterator[tuple[Hold, Visit]]:
        if recorder:
            recorder.session = key.id
        uid = None
        try:
            async with self._holds.hold(
                key, network.spec.name, overlap, running.stop, bool(recorder)
            ) as hold:
                uid = hold.stored.head.uid
                await self._checkpointers.look_again(key, uid, self._records.expiry(time.time()))
                yield hold, Visit(hold, self._records, self._histories, network.spec.save_messages)
        except BaseException:
            if uid:  # It was the session's first turn, or the session was deleted under it.
                await self._checkpointers.forget_if_gone(key, uid)
            raise

    async def _commit(
        self,
        run: Run,
        network: CompiledNetwork,
        hold: Hold,
        visit: Visit,
        outcome: Outcome,
        context: Json | None,
        recorder: Recorder | None,
    ) -> Final:
        final = replace(outcome.final, session_id=id_in(hold.stored.key))
        if run.turn.session_id is not None and network.spec.save_messages:
            final = replace(final, chat_context={})
        began_from = context.get("messages", []) if context else []
        await visit.commit(outcome, began_from, partial(recorder.write, final) if recorder else None)
        if network.spec.auto_title and visit.messages and not (hold.stored.head.title or outcome.pause):
            tenant = run.overrides(network.spec.name)
            job = partial(give_title, self._records, hold.stored, network, tenant, visit.messages)
            run.resources.background.start(job, lambda error: f"no title was made ({type(error).__name__})")
        return final


async def _find(run: Run, name: str) -> CompiledNetwork:
    network = await run.directory.find(name)
    # Some clients ask for a trace by default, so a caller who may not have one is still answered.
    if run.turn.trace and not run.caller.may(scope := f"agents:{name}:trace"):
        run.turn = replace(run.turn, trace=False)
        run.emit(Progress(text=f"This turn is not traced, since that needs the scope {scope}."))
    return network


async def _work(
    running: RunningTurn,
    network: CompiledNetwork,
    context: Json | None,
    memory: Memory | None = None,
    pause: Pause | None = None,
) -> Outcome:
    async with running.run.closing:
        outcome = await take_turn(network, running.run, context, memory, pause)
    running.settle()
    return outcome


async def _reject_pending(run: Run, visit: Visit) -> tuple[str, ...]:
    if not (rejected := await visit.reject_pending()):
        return ()
    ids, tools = [each.id for each in rejected], ", ".join(each.tool for each in rejected)
    text = f"The new message rejects what was waiting for approval: {tools}."
    run.emit(Progress(text=text, structure={"rejected": ids}))
    return tuple(ids)
