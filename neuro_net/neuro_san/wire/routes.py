"""The routes of `/api/v1`."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from neuro_net import jsonish
from neuro_net.config.schema import NetworkSpec
from neuro_net.context import Caller
from neuro_net.errors import TurnError
from neuro_net.events import Error, Event, Final, Json, Turn
from neuro_net.neuro_san.wire import messages, shapes
from neuro_net.neuro_san.wire.maximal import Narrator
from neuro_net.service import Service
from neuro_net.transports.http.bodies import encode, json_response, one_line, read_json
from neuro_net.transports.http.endpoint import Endpoint
from neuro_net.transports.http.failures import is_refusal
from neuro_net.transports.http.openapi import openapi_endpoint
from neuro_net.transports.http.streaming import Stream

_JSON_LINES = "application/json-lines"
_CHAT_REQUEST = TypeAdapter(shapes.ChatRequest)
_KEEP_ALIVE = b'{"response":{"type":"AGENT_PROGRESS","text":""}}\n'
_ACKNOWLEDGED = b'{"response":{"type":"AGENT_FRAMEWORK","text":"Event acknowledged","chat_context":{}}}\n'


def endpoints(service: Service) -> list[Endpoint]:
    api, network = _Api(service), "/api/v1/{network:path}"
    chat = "Take a turn. Each line is one message, and the last holds the answer."
    return [
        Endpoint("GET", "/api/v1/list", api.list, "The public networks.", shapes.ConciergeResponse),
        Endpoint("GET", f"{network}/function", api.function, "What a network does.", shapes.FunctionResponse),
        Endpoint(
            "GET", f"{network}/connectivity", api.connectivity, "Who calls whom.", shapes.ConnectivityResponse
        ),
        Endpoint(
            "POST",
            f"{network}/streaming_chat",
            api.chat,
            chat,
            shapes.ChatResponse,
            body=shapes.ChatRequest,
            media_type=_JSON_LINES,
        ),
        openapi_endpoint("/api/v1/docs"),
    ]


class _Api:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._limit = service.settings.max_message_bytes
        self._unattended: set[asyncio.Task[None]] = set()

    async def list(self, request: Request, caller: Caller) -> Response:
        agents = [
            {"agent_name": each.name, "description": each.description, "tags": each.tags}
            for each in await self._service.list(caller)
        ]
        return json_response({"agents": agents})

    async def function(self, request: Request, caller: Caller) -> Response:
        function = (await self._service.spec(request.path_params["network"], caller)).front_man.function
        return json_response({"function": {"description": ""} | function.model_dump(exclude_defaults=True)})

    async def connectivity(self, request: Request, caller: Caller) -> Response:
        name = request.path_params["network"]
        nodes = [
            {"origin": each.name, "tools": each.tools, "display_as": each.kind, **_metadata(each.metadata)}
            for each in await self._service.connectivity(name, caller)
        ]
        network = await self._service.describe(name, caller)
        return json_response({"connectivity_info": nodes, **_metadata(network.metadata)})

    async def chat(self, request: Request, caller: Caller) -> ASGIApp:
        body = await read_json(request, _CHAT_REQUEST, self._limit)
        spec = await self._service.spec(request.path_params["network"], caller)
        turn = messages.read_turn(body, spec)
        if spec.front_man.function.invocation == "event" and not turn.trace:
            return await self._acknowledge(turn, caller, spec)
        return Stream(self._lines(turn, caller, spec), _JSON_LINES, _KEEP_ALIVE)

    async def _lines(self, turn: Turn, caller: Caller, spec: NetworkSpec) -> AsyncGenerator[bytes, None]:
        narrator = Narrator(spec, continued=bool(turn.chat_context)) if turn.trace else None
        is_first = True
        async with aclosing(self._service.stream(turn, caller)) as events:
            async for event in events:
                if is_first and isinstance(event, Error) and is_refusal(event):
                    raise event.exception()
                is_first = False
                try:
                    lines = (
                        [self._line({"response": each}) for each in narrator.tell(event)] if narrator else []
                    )
                    if isinstance(event, Final):
                        lines.append(self._line(messages.answer(event, spec.front_man)))
                except TurnError as error:
                    lines, event = [], Error.of(error)
                if isinstance(event, Error):
                    yield b"".join([*lines, _failure_line(event, turn, spec)])
                    return
                if lines:
                    yield b"".join(lines)

    def _line(self, response: shapes.ChatResponse) -> bytes:
        return one_line(encode(response, self._limit)) + b"\n"

    async def _acknowledge(self, turn: Turn, caller: Caller, spec: NetworkSpec) -> Response:
        """Answer once the turn has begun. The service still counts it, logs its failure and drains it."""
        events = self._service.stream(replace(turn, activity=True), caller)
        first = await anext(events)
        task = asyncio.create_task(_exhaust(events))
        self._unattended.add(task)
        task.add_done_callback(self._unattended.discard)
        if isinstance(first, Error) and is_refusal(first):
            raise first.exception()
        line = _failure_line(first, turn, spec) if isinstance(first, Error) else _ACKNOWLEDGED
        return Response(line, media_type=_JSON_LINES)


async def _exhaust(events: AsyncGenerator[Event, None]) -> None:
    async for _ in events:
        pass


def _failure_line(error: Error, turn: Turn, spec: NetworkSpec) -> bytes:
    return one_line(jsonish.dumps(messages.failure(error, turn, spec.front_man))) + b"\n"


def _metadata(metadata: Json) -> Json:
    return {"metadata": metadata} if metadata else {}
