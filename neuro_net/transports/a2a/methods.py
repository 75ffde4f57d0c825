"""A2A's methods, for one request. The SDK reads and writes JSON-RPC, in versions 1.0 and 0.3."""

import logging
import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any, NoReturn

from a2a import types
from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3 import types as old
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from pydantic import ValidationError
from starlette.requests import Request
from starlette.types import ASGIApp

from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Approval, Decision, Error, Final, Json, Turn
from neuro_net.runtime.tools.external import result_text
from neuro_net.service import Service
from neuro_net.transports.a2a.tasks import Task
from neuro_net.transports.a2a.updates import Update, follow, snapshot
from neuro_net.transports.common import decision, digest
from neuro_net.transports.http.bodies import json_response, read_json
from neuro_net.transports.http.failures import is_refusal
from neuro_net.transports.http.jsonrpc import ANY_JSON, unreadable
from neuro_net.transports.http.sse import EVENT_STREAM, KEEP_ALIVE, frame
from neuro_net.transports.http.streaming import Stream

# The package logs requests that it cannot read, which may hold sly_data. Their client is told instead.
for _name in ("a2a.server", "a2a.compat", "a2a.utils"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)

_YES = ("approve", "approved", "yes")


async def respond(service: Service, network: str, request: Request, caller: Caller) -> ASGIApp:
    try:
        body = await read_json(request, ANY_JSON, service.settings.max_message_bytes)
    except TurnError as error:
        return unreadable(error)
    if not _converts(body):
        fault = {"code": -32602, "message": "params: a value is too large, too deep or not base64"}
        return json_response({"jsonrpc": "2.0", "id": body.get("id"), "error": fault})
    methods = _Methods(partial(Task, service, caller, network), body)
    response = await JsonRpcDispatcher(methods, enable_v0_3_compat=True).handle_requests(_Read(request, body))
    if (events := getattr(response, "body_iterator", None)) is None:
        return response
    return Stream(_frames(events), EVENT_STREAM, KEEP_ALIVE)


def _converts(body: Any) -> bool:
    """The SDK would report a request of version 0.3 that has no form in 1.0 as the server's failure."""
    try:
        match body:
            case {"method": "message/send" | "message/stream", "params": params}:
                conversions.to_core_send_message_request(old.SendMessageRequest(id=0, params=params))
            case {"method": "tasks/get", "params": params}:
                conversions.to_core_get_task_request(old.GetTaskRequest(id=0, params=params))
    except Exception as error:
        return isinstance(error, ValidationError)  # Which the SDK explains itself.
    return True


async def _frames(events: AsyncGenerator[dict[str, str], None]) -> AsyncGenerator[bytes, None]:
    """The SDK's own stream costs more CPU than the port's."""
    async with aclosing(events):
        async for event in events:
            kind = f"event: {event['event']}\n" if "event" in event else ""
            yield kind.encode() + frame(event["data"].encode())


class _Read(Request):
    """A request whose body has been read, within our limit."""

    def __init__(self, request: Request, body: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._read = body

    async def json(self) -> Any:
        return self._read


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except TurnError as error:
        is_clients = error.code in (Code.INVALID_REQUEST, Code.NOT_FOUND)
        kind = errors.InvalidParamsError if is_clients else errors.InternalError
        raise kind(error.message, {"code": error.code.value, "error_id": error.error_id}) from None


class _Methods(RequestHandler):
    def __init__(self, task: partial[Task], body: Json) -> None:
        self._task = task
        self._body = body

    async def on_message_send(self, params: types.SendMessageRequest, context: object) -> types.Task:
        with _refusals():
            task = await self._start(params, streams=params.configuration.return_immediately)
            end = None if params.configuration.return_immediately else await task.end()
            if isinstance(end, Error) and is_refusal(end):
                raise end.exception()
            return snapshot(task, end)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: object
    ) -> AsyncGenerator[Update, None]:
        with _refusals():
            async with aclosing(follow(await self._start(params, streams=True))) as updates:
                async for update in updates:
                    yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: object
    ) -> AsyncGenerator[Update, None]:
        with _refusals():
            task, end = await self._task(params.id).latest()
            if end:
                yield snapshot(task, end)
                return
            async with aclosing(follow(task)) as updates:
                async for update in updates:
                    yield update

    async def on_get_task(self, params: types.GetTaskRequest, context: object) -> types.Task:
        with _refusals():
            return snapshot(*await self._task(params.id).latest())

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: object) -> types.Task:
        with _refusals():
            task, end = await self._task(params.id).latest(cancel=True)
            end = end or await task.end()
            if isinstance(end, Error) and end.code is Code.CANCELLED:
                return snapshot(task, end)
        waits = isinstance(end, Final) and end.approvals
        raise errors.TaskNotCancelableError("it waits for approval: reject that" if waits else "it has ended")

    async def _start(self, params: types.SendMessageRequest, *, streams: bool) -> Task:
        validate_proto_required_fields(params)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        message = params.message
        text, data, sly_data = _content(message, self._body["params"])
        if not message.task_id:
            for each in data:
                text = result_text(text, each)
            # The same message, sent again in its context, is the same task.
            name = digest(message.message_id, text)
            task = self._task(f"{name}.{message.context_id or secrets.token_hex(16)}")
            await task.start(Turn(text=text, sly_data=sly_data, tokens=streams))
            return task
        task, end = await self._task(message.task_id).latest()
        if message.context_id not in ("", task.context_id):
            raise errors.InvalidParamsError("contextId: the task belongs to another context")
        if not (isinstance(end, Final) and end.approvals):
            raise errors.UnsupportedOperationError("the task waits for no input: leave out taskId")
        decisions = _decisions(text, data, end.approvals)
        await task.next.start(Turn(decisions=decisions, sly_data=sly_data, tokens=streams))
        return task.next

    async def on_list_tasks(self, params: object, context: object) -> NoReturn:
        raise errors.UnsupportedOperationError("tasks cannot be listed")

    async def on_get_extended_agent_card(self, params: object, context: object) -> NoReturn:
        raise errors.UnsupportedOperationError("there is no extended card")

    async def _no_push(self, params: object, context: object) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push


def _content(message: types.Message, written: Json) -> tuple[str, list[Any], Json]:
    """The text, the data parts and the sly_data. Data is taken as written: the SDK has made it floats."""
    if message.role != types.Role.ROLE_USER:
        raise errors.InvalidParamsError("role: the message must be the user's")
    if any(part.WhichOneof("content") not in ("text", "data") for part in message.parts):
        raise errors.ContentTypeNotSupportedError("only text and data parts are understood")
    text = "\n".join(part.text for part in message.parts if part.text)
    data = [part["data"] for part in written["message"]["parts"] if part.get("data") is not None]
    metadata = (written.get("metadata") or {}) | (written["message"].get("metadata") or {})
    return text, data, metadata.get("sly_data", {})


def _decisions(text: str, data: list[Any], waiting: tuple[Approval, ...]) -> list[Decision]:
    match data:
        case [] if text.strip():
            approve = text.strip().rstrip(".!").lower() in _YES
            return [Decision(each.id, approve, text="" if approve else text) for each in waiting]
        case [{"decisions": dict(answers)}] if answers:
            return [decision(id, answer) for id, answer in answers.items()]
    raise errors.InvalidParamsError("answer with text, or with one data part that has `decisions` by id")
