"""Translates a turn's events into a task's status and artifact."""

import secrets
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from a2a import types
from a2a.types import TaskState
from google.protobuf import struct_pb2

from neuro_net.errors import Code
from neuro_net.events import Error, Final, Progress, Token
from neuro_net.runtime.outside.a2a_values import as_struct
from neuro_net.transports.a2a.tasks import Task
from neuro_net.transports.common import beside_text, question, summary
from neuro_net.transports.http.failures import failure_of, is_refusal

Update = types.Task | types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent

ARTIFACT = "answer"
_HOW_TO_ANSWER = "Reply 'approve' to go ahead. Any other text rejects."


def snapshot(task: Task, end: Final | Error | None) -> types.Task:
    artifacts = [_artifact(end, end.text)] if isinstance(end, Final) and not end.approvals else []
    return types.Task(id=task.id, context_id=task.context_id, status=_status(task, end), artifacts=artifacts)


async def follow(task: Task) -> AsyncGenerator[Update, None]:
    """Raises TurnError if the turn was refused."""
    yield snapshot(task, None)
    streamed: list[str] = []
    async with aclosing(task.events()) as events:
        async for event in events:
            match event:
                case Token():
                    piece = types.Artifact(artifact_id=ARTIFACT, parts=[types.Part(text=event.text)])
                    yield _chunk(task, piece, append=bool(streamed), last=False)
                    streamed.append(event.text)
                case Error() if is_refusal(event):
                    raise event.exception()
                case Progress() | Final() | Error():
                    if isinstance(event, Final) and not event.approvals:
                        # What was said beside tool calls has been streamed too, and is no part of the answer.
                        is_sent = bool(streamed) and "".join(streamed) == event.text
                        rest = _artifact(event, "" if is_sent else event.text)
                        yield _chunk(task, rest, append=is_sent, last=True)
                    status = _status(task, event)
                    yield types.TaskStatusUpdateEvent(
                        task_id=task.id, context_id=task.context_id, status=status
                    )


def _chunk(task: Task, artifact: types.Artifact, *, append: bool, last: bool) -> Update:
    return types.TaskArtifactUpdateEvent(
        task_id=task.id, context_id=task.context_id, artifact=artifact, append=append, last_chunk=last
    )


def _artifact(final: Final, text: str) -> types.Artifact:
    more = beside_text(final)
    parts = _parts(text, more.pop("structure", None))
    return types.Artifact(artifact_id=ARTIFACT, parts=parts, metadata=as_struct(more) if more else None)


def _status(task: Task, event: Progress | Final | Error | None) -> types.TaskStatus:
    match event:
        case None:
            return types.TaskStatus(state=TaskState.TASK_STATE_WORKING)
        case Progress():
            state, parts = TaskState.TASK_STATE_WORKING, _parts(event.text, event.structure)
        case Error():
            is_cancelled = event.code is Code.CANCELLED
            state = TaskState.TASK_STATE_CANCELED if is_cancelled else TaskState.TASK_STATE_FAILED
            parts = _parts(event.message, failure_of(event))
        case Final() if event.approvals:
            text = "\n".join([*map(question, event.approvals), _HOW_TO_ANSWER])
            state = TaskState.TASK_STATE_INPUT_REQUIRED
            parts = _parts(text, {"approvals": [*map(summary, event.approvals)]})
        case Final():
            return types.TaskStatus(state=TaskState.TASK_STATE_COMPLETED)
    message = types.Message(
        message_id=secrets.token_hex(16),
        task_id=task.id,
        context_id=task.context_id,
        role=types.Role.ROLE_AGENT,
        parts=parts,
    )
    return types.TaskStatus(state=state, message=message)


def _parts(text: str, data: Mapping[str, Any] | None) -> list[types.Part]:
    parts = [types.Part(text=text)]
    if data is not None:
        parts.append(types.Part(data=struct_pb2.Value(struct_value=as_struct(data))))
    return parts
