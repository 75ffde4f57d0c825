"""All of a remote A2A agent that touches the `a2a` package, which is an extra and is slow to import."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import httpx2
from a2a import types
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.types import TaskState
from google.protobuf.json_format import MessageToDict
from yarl import URL

from neuro_net.events import Json
from neuro_net.runtime.models.pool import CONNECT_SECONDS, tls_context
from neuro_net.runtime.outside.a2a_values import as_struct
from neuro_net.runtime.outside.mcp_servers import Server
from neuro_net.runtime.outside.replies import UNCOMPRESSED, UnreadReplyError, bound
from neuro_net.runtime.tools.base import ToolFailure
from neuro_net.runtime.tools.external import result_text

POLL_SECONDS = 0.5
CANCEL_SECONDS = 2.0
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
_UNDER_WAY = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)

# The package logs messages that it cannot read, unmasked. The call that they fail is reported instead.
logging.getLogger("a2a.client").setLevel(logging.CRITICAL)
tls_context()  # It blocks once, and this module is imported in a thread.


@dataclass(frozen=True, slots=True)
class Agent:
    """Every failure is a ToolFailure, without the server's credentials in its text."""

    server: Server
    limit: int
    card: types.AgentCard

    @classmethod
    async def find(cls, server: Server, limit: int) -> Self:
        url = URL(server.url or "")
        async with _http(server, limit, {}) as http:
            card = parse_agent_card((await http.get(str(url))).json())
            spoken = [each for each in card.supported_interfaces if each.protocol_binding in _BINDINGS]
            # Or a card could send keys and sly_data to a server that the file does not name.
            own = [each for each in spoken if URL(each.url).origin() == url.origin()]
        if not spoken:
            raise ToolFailure(f"its card offers neither {' nor '.join(_BINDINGS)}")
        if not own:
            raise ToolFailure(f"its card points to another server, {URL(spoken[0].url).origin()}")
        del card.supported_interfaces[:]
        card.supported_interfaces.extend(own)
        return cls(server, limit, card)

    @property
    def description(self) -> str:
        said = [self.card.description or self.card.name, *(each.description for each in self.card.skills)]
        return "\n".join(dict.fromkeys(filter(None, said)))

    async def ask(self, text: str, sly_data: Json, headers: Mapping[str, str]) -> tuple[str, Json]:
        """Return the answer and its sly_data. A task that this call gives up is cancelled."""
        message = types.Message(
            message_id=secrets.token_hex(16),
            role=types.Role.ROLE_USER,
            parts=[types.Part(text=text)],
            metadata=as_struct({"sly_data": sly_data}) if sly_data else None,
        )
        task = types.Task()
        async with _http(self.server, self.limit, headers) as http:
            config = ClientConfig(httpx_client=http, supported_protocol_bindings=_BINDINGS, polling=True)
            client = ClientFactory(config).create(self.card)
            try:
                await _follow(client, message, task)
            finally:
                if task.id and task.status.state in _UNDER_WAY:
                    with suppress(Exception):
                        async with asyncio.timeout(CANCEL_SECONDS):
                            await client.cancel_task(types.CancelTaskRequest(id=task.id))
            return _answer(task)


async def _follow(client: Client, message: types.Message, task: types.Task) -> None:
    """Keep `task` up to date until it stops."""
    updates: Any = client.send_message(types.SendMessageRequest(message=message))
    async with aclosing(updates):
        async for update in updates:
            _apply(task, update)
    while task.status.state in _UNDER_WAY:
        await asyncio.sleep(POLL_SECONDS)
        task.CopyFrom(await client.get_task(types.GetTaskRequest(id=task.id, history_length=0)))


def _apply(task: types.Task, update: types.StreamResponse) -> None:
    match update.WhichOneof("payload"):
        case "task":
            task.CopyFrom(update.task)
        case "message":
            task.status.CopyFrom(
                types.TaskStatus(state=TaskState.TASK_STATE_COMPLETED, message=update.message)
            )
        case "status_update":
            task.id = update.status_update.task_id
            task.status.CopyFrom(update.status_update.status)
        case "artifact_update":
            new = update.artifact_update.artifact
            old = next((each for each in task.artifacts if each.artifact_id == new.artifact_id), None)
            if old is not None and update.artifact_update.append:
                old.MergeFrom(new)
            else:
                (task.artifacts.add() if old is None else old).CopyFrom(new)


def _answer(task: types.Task) -> tuple[str, Json]:
    if task.status.state != TaskState.TASK_STATE_COMPLETED:
        state = TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower().replace("_", "-")
        reason = "".join(part.text for part in task.status.message.parts)
        raise ToolFailure(f"its task stopped as {state}. {reason}".strip())
    results: list[Any] = [*task.artifacts] or [task.status.message]
    sly_data: Json = {}
    for result in results:
        if isinstance(returned := MessageToDict(result.metadata).get("sly_data"), dict):
            sly_data |= returned
    return "\n\n".join(_text(result.parts) for result in results), sly_data


def _text(parts: Iterable[types.Part]) -> str:
    text = "".join(part.text for part in parts)
    for part in parts:
        match part.WhichOneof("content"):
            case "data":
                text = result_text(text, MessageToDict(part.data))
            case "url" | "raw":
                text = f"{text}\n{part.filename or 'a file'}: {part.url or '[left out]'}".lstrip()
    return text


@asynccontextmanager
async def _http(server: Server, limit: int, headers: Mapping[str, str]) -> AsyncIterator[httpx2.AsyncClient]:
    """A client for one call, so that no cookie passes between callers. It follows no redirect."""

    async def check(response: httpx2.Response) -> None:
        if not response.is_success:
            raise ToolFailure(f"HTTP {response.status_code} {response.reason_phrase}")
        bound(response, limit)

    try:
        async with httpx2.AsyncClient(
            headers={**headers, **dict(server.headers), **UNCOMPRESSED},
            verify=tls_context(),
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            event_hooks={"response": [check]},
        ) as http:
            yield http
    except Exception as error:
        kind = "" if isinstance(error, ToolFailure | UnreadReplyError) else f"{type(error).__name__}: "
        raise ToolFailure(server.mask(f"{kind}{error}")) from None
