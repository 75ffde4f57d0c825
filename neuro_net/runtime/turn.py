"""One turn for a client: from what a conversation holds before it, to what it holds after."""

import inspect
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self, cast

from langgraph.errors import GraphInterrupt
from pydantic import TypeAdapter

from neuro_net import jsonish
from neuro_net.context import running_for
from neuro_net.events import Approval, Decision, Final, Json, Usage
from neuro_net.runtime.approvals import Approvals
from neuro_net.runtime.checkpoints import freeze, thaw
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import Conversation, paired, read_context, write_context
from neuro_net.runtime.mesh.visiting import take_over
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.run import Run
from neuro_net.runtime.sly_data import copy_data
from neuro_net.runtime.variables import Variables

log = logging.getLogger(__name__)


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class _Stored:
    def to_bytes(self) -> bytes:
        return jsonish.dumps(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cast(Self, _adapter(cls).validate_json(data))


@dataclass(frozen=True, slots=True)
class Pause(_Stored):
    """A turn that waits for a person. It holds sly_data, so seal it before it is stored."""

    text: str
    sly_data: Json
    memo: Json
    approvals: Approvals
    usage: Usage

    @property
    def waiting(self) -> tuple[Approval, ...]:
        return tuple(question.approval for question in self.approvals.pending.values())

    def decide(self, decisions: Sequence[Decision]) -> None:
        """Take answers, before resuming. After a TurnError, discard this object."""
        self.approvals.decide(decisions)


@dataclass(frozen=True, slots=True)
class Memory(_Stored):
    """What a session keeps besides history. It may hold sly_data, so seal it before it is stored."""

    variables: Variables = field(default_factory=Variables)
    state: str | None = None
    """The front man's middleware state."""

    def __bool__(self) -> bool:
        return bool(self.state or self.variables.public or any(self.variables.private.values()))


@dataclass(frozen=True, slots=True)
class Outcome:
    final: Final
    """After a pause its `chat_context` is the history to go on from if the approvals are abandoned."""
    memory: Memory
    pause: Pause | None = None


async def take_turn(
    network: CompiledNetwork,
    run: Run,
    context: Json | None,
    memory: Memory | None = None,
    pause: Pause | None = None,
) -> Outcome:
    """Answer the run's message, or resume a pause that has been given decisions. Raises TurnError.

    `context` is the history so far. A session passes a `memory`, even an empty one.
    """
    turn, memory_before = run.turn, memory or Memory()
    client = Frame(run, network, copy_data(pause.sly_data | turn.sly_data if pause else turn.sly_data))
    run.enter(client.sly_data)
    running_for.set(run.caller)  # The turn has a task, and so a context, of its own.
    run.closing.push_async_callback(_close_values, run)
    run.variables = memory_before.variables
    if pause:
        client.memo, run.approvals, run.usage = pause.memo, pause.approvals, pause.usage
    take_over(run)
    text = pause.text if pause else turn.text
    state = thaw(memory_before.state) if memory_before.state else {}
    conversation = Conversation(read_context(context) if context else [], state)
    try:
        answer = await network.converse(
            client, text, conversation, streams=turn.tokens, attachments=turn.attachments
        )
        said: Json = {"text": answer.text, "structure": answer.structure, "sly_data": answer.sly_data}
        pause = None
        for start in run.afterwards:
            start()
    except GraphInterrupt:
        pause = Pause(text, client.sly_data, client.memo, run.approvals, run.usage)
        tools = ", ".join(dict.fromkeys(each.tool for each in pause.waiting))
        said = {"text": f"Waiting for approval: {tools}.", "approvals": pause.waiting}
    final = Final(
        origin=(network.spec.entry_point,),
        usage=run.usage.copy(),
        variables=conversation.screen(copy_data(run.variables.shown)),
        chat_context=write_context(paired(conversation.messages)),
        **said,
    )
    keeps_state = memory is not None and network.spec.persistent_state and conversation.state
    return Outcome(final, Memory(run.variables, freeze(conversation.state) if keeps_state else None), pause)


async def _close_values(run: Run) -> None:
    """Close what tools left open in sly_data, such as a connection that they shared."""
    given = set(map(id, run.turn.sly_data.values()))
    values = {id(value): value for data in run.sly_data_copies for value in data.values()}
    for key, value in values.items():
        if key not in given and callable(close := getattr(value, "close", None)):
            try:
                if inspect.iscoroutinefunction(close):
                    await close()
                elif inspect.isawaitable(closing := await run.resources.threads.run(close)):
                    await closing
            except Exception as error:
                log.error("closing a %s in sly_data raised %s", type(value).__name__, type(error).__name__)
