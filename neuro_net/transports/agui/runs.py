"""Translates a run's input into a Turn, and the turn's events into AG-UI's."""

import secrets
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace

from ag_ui import core as ui
from ag_ui.encoder import EventEncoder
from pydantic import TypeAdapter
from starlette.requests import Request

from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Approval, Decision, Error, Event, Final, Json, Progress, Token, Turn
from neuro_net.runtime.structure_formats import split_structure
from neuro_net.runtime.tools.external import result_text
from neuro_net.service import Service
from neuro_net.transports.common import (
    ANSWER,
    beside_text,
    decision,
    question,
    sendable,
    without_known_history,
)
from neuro_net.transports.http.bodies import one_line, read_json
from neuro_net.transports.http.sse import EVENT_STREAM, KEEP_ALIVE
from neuro_net.transports.http.streaming import Stream

_INPUT = TypeAdapter(ui.RunAgentInput)
_ENCODER = EventEncoder()
_ANSWER_SCHEMA = ANSWER.json_schema()


async def start(service: Service, network: str, request: Request, caller: Caller) -> Stream:
    limit = service.settings.max_message_bytes
    run = await read_json(request, _INPUT, limit)
    sly_data = run.forwarded_props.get("sly_data") if isinstance(run.forwarded_props, dict) else None
    turn = Turn(network, sly_data={} if sly_data is None else sly_data, session_id=run.thread_id)
    if run.resume:
        turn = replace(turn, decisions=[*map(_decision, run.resume)])
    else:
        text, earlier = _conversation(run.messages)
        turn = replace(turn, text=text, chat_context={"messages": earlier} if earlier else None)
        turn = await without_known_history(service, turn, caller)
    chunks = _chunks(_Narrator(run), sendable(service.stream(turn, caller), limit))
    return Stream(chunks, EVENT_STREAM, KEEP_ALIVE)


def _decision(entry: ui.ResumeEntry) -> Decision:
    if entry.status == "cancelled":
        return Decision(entry.interrupt_id, approve=False)
    return decision(entry.interrupt_id, entry.payload)


def _conversation(messages: Sequence[ui.Message]) -> tuple[str, list[Json]]:
    """The new message and those before it. No other role is passed on: a client has no say in the prompt."""
    said = [each for each in messages if isinstance(each, ui.UserMessage | ui.AssistantMessage)]
    if not (said and isinstance(last := said[-1], ui.UserMessage)):
        raise TurnError(Code.INVALID_REQUEST, "messages: the last must be the user's, or `resume` be given")
    if not (isinstance(last.content, str) or all(isinstance(part, ui.TextPart) for part in last.content)):
        raise TurnError(Code.INVALID_REQUEST, "messages: only text is understood")
    return _text(last), [{"role": each.role, "text": text} for each in said[:-1] if (text := _text(each))]


def _text(message: ui.UserMessage | ui.AssistantMessage) -> str:
    if isinstance(message.content, list):
        return "\n".join(part.text for part in message.content if isinstance(part, ui.TextPart))
    return message.content or ""


async def _chunks(narrator: "_Narrator", events: AsyncGenerator[Event, None]) -> AsyncGenerator[bytes, None]:
    yield _frame(narrator.opening())
    async with aclosing(events):
        async for event in events:
            if chunk := b"".join(map(_frame, narrator.tell(event))):
                yield chunk


def _frame(event: ui.BaseEvent) -> bytes:
    return one_line(_ENCODER.encode(event).encode())


class _Narrator:
    def __init__(self, run: ui.RunAgentInput) -> None:
        self._thread, self._run = run.thread_id, run.run_id
        self._message = ""
        self._said: list[str] = []

    def opening(self) -> ui.BaseEvent:
        return ui.RunStartedEvent(
            thread_id=self._thread, run_id=self._run, protocol_version=ui.PROTOCOL_VERSION
        )

    def tell(self, event: Event) -> Iterator[ui.BaseEvent]:
        if isinstance(event, Final) and self._is_unsaid(event):  # Chat front ends show only messages.
            yield from self.tell(Token(text=result_text("", event.structure)))
        if self._message and isinstance(event, Final | Error):
            yield ui.TextMessageEndEvent(message_id=self._message)
        match event:
            case Token():
                if not self._message:
                    self._message = secrets.token_hex(16)
                    yield ui.TextMessageStartEvent(message_id=self._message, role="assistant")
                self._said.append(event.text)
                yield ui.TextMessageContentEvent(message_id=self._message, delta=event.text)
            case Progress():
                value = {"text": event.text, "structure": event.structure, "origin": event.origin}
                yield ui.CustomEvent(name="progress", value=value)
            case Error():
                yield ui.RunErrorEvent(
                    message=event.message, code=event.code, metadata={"error_id": event.error_id}
                )
            case Final():
                if event.variables:
                    yield ui.StateSnapshotEvent(snapshot=event.variables)
                yield self._closing(event)

    def _is_unsaid(self, final: Final) -> bool:
        """Whether the answer is a structure alone, which the tokens did not spell out."""
        if final.text or final.structure is None:
            return False
        return split_structure("".join(self._said))[1] != final.structure

    def _closing(self, final: Final) -> ui.BaseEvent:
        closing = ui.RunFinishedEvent(thread_id=self._thread, run_id=self._run)
        if final.approvals:
            closing.outcome = ui.RunFinishedInterruptOutcome(interrupts=[*map(_interrupt, final.approvals)])
        else:
            closing.result = {"text": final.text, **beside_text(final)}
        return closing


def _interrupt(approval: Approval) -> ui.Interrupt:
    return ui.Interrupt(
        id=approval.id,
        reason="confirmation",
        message=question(approval),
        response_schema=_ANSWER_SCHEMA,
        metadata={"tool": approval.tool, "args": approval.args, "prompt": approval.prompt},
    )
