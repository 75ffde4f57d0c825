"""The routes for networks, turns, sessions and approvals."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict
from functools import partial
from typing import Any

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response

from neuro_net import jsonish
from neuro_net.context import Caller
from neuro_net.descriptions import Session, SessionPage
from neuro_net.errors import Code, TurnError
from neuro_net.events import Decision, Error, Event, Turn
from neuro_net.service import Service
from neuro_net.transports import web
from neuro_net.transports.http.attempts import Attempt, while_connected
from neuro_net.transports.http.bodies import encode, json_response, read_json
from neuro_net.transports.http.endpoint import Endpoint
from neuro_net.transports.http.failures import failure_response, is_refusal
from neuro_net.transports.http.sse import EVENT_STREAM, EventStream, frame
from neuro_net.transports.rest import shapes
from neuro_net.transports.rest.shapes import FINAL_EVENT

_TURN = TypeAdapter(shapes.TurnRequest)
_APPROVAL = TypeAdapter(shapes.ApprovalRequest)


def endpoints(service: Service) -> list[Endpoint]:
    api, network, session = _Api(service), "/v1/agents/{network:path}", "/v1/sessions/{id:path}"
    get, turn = partial(Endpoint, "GET"), partial(Endpoint, "POST", body=shapes.TurnRequest)
    events: dict[str, Any] = {"reply": shapes.ServerSentEvent, "media_type": EVENT_STREAM}
    recorded = "/v1/turns/{request_id:path}"
    rejoin = "A recorded turn's events, after the `Last-Event-ID` header or the `cursor` in the query."
    sessions = "The caller's sessions, the last used first. The query takes `limit` and `after`."
    decide = "Answer one approval, and wait for the turn to end or pause again."
    return [
        get("/v1/agents", api.list, "The public networks.", shapes.AgentList),
        turn(f"{network}/run", api.run, "Take a turn, and wait for the answer.", FINAL_EVENT),
        turn(f"{network}/stream", api.stream, "Take a turn, as events.", **events),
        turn(f"{network}/start", api.start, "Begin a recorded turn, without waiting.", shapes.Started),
        get(network, api.describe, "What a network does, and who calls whom in it.", shapes.Agent),
        get(recorded, api.rejoin, rejoin, **events),
        Endpoint("DELETE", recorded, api.cancel, "Stop a recorded turn, if it runs.", shapes.Cancelled),
        get("/v1/sessions", api.sessions, sessions, SessionPage),
        get(session, api.session, "A session's history, and the approvals that it waits for.", Session),
        Endpoint("DELETE", session, api.delete, "Delete a session, and cancel its turn.", shapes.Deleted),
        Endpoint("POST", "/v1/approvals/{id}", api.decide, decide, FINAL_EVENT, shapes.ApprovalRequest),
        get("/v1/problems", api.problems, "The faults in the registry's files.", shapes.ProblemList),
        *web.endpoints(),
    ]


class _Api:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._limit = service.settings.max_message_bytes

    async def list(self, request: Request, caller: Caller) -> Response:
        return json_response({"agents": await self._service.list(caller)})

    async def describe(self, request: Request, caller: Caller) -> Response:
        name = request.path_params["network"]
        info, nodes = (
            await self._service.describe(name, caller),
            await self._service.connectivity(name, caller),
        )
        return json_response(asdict(info) | {"connectivity": nodes})

    async def problems(self, request: Request, caller: Caller) -> Response:
        return json_response({"problems": await self._service.load_problems(caller)})

    async def run(self, request: Request, caller: Caller) -> Response:
        return await self._answer(request, await self._turn(request), caller)

    async def stream(self, request: Request, caller: Caller) -> EventStream:
        return self._events(self._service.stream(await self._turn(request), caller))

    async def start(self, request: Request, caller: Caller) -> Response:
        turn = await self._turn(request)
        await self._service.spec(turn.network, caller)  # Or a wrong name would show only on rejoining.
        return json_response({"request_id": await self._service.start(turn, caller)})

    async def rejoin(self, request: Request, caller: Caller) -> EventStream:
        # The header comes first: a browser reconnects to the same address, with a later id.
        written = request.headers.get("last-event-id") or request.query_params.get("cursor", "0")
        cursor = _count("cursor", written)
        return self._events(self._service.rejoin(request.path_params["request_id"], cursor, caller))

    async def cancel(self, request: Request, caller: Caller) -> Response:
        await self._service.cancel(request.path_params["request_id"], caller)
        return json_response({"cancelled": request.path_params["request_id"]})

    async def decide(self, request: Request, caller: Caller) -> Response:
        body = await read_json(request, _APPROVAL, self._limit)
        decision = Decision(
            request.path_params["id"], body["approve"], body.get("args"), body.get("text", "")
        )
        return await self._answer(
            request, Turn(decisions=[decision], sly_data=body.get("sly_data", {})), caller
        )

    async def sessions(self, request: Request, caller: Caller) -> Response:
        after, limit = (
            request.query_params.get("after"),
            _count("limit", request.query_params.get("limit", "100")),
        )
        return json_response(await self._service.sessions(caller, after=after or None, limit=limit))

    async def session(self, request: Request, caller: Caller) -> Response:
        return json_response(await self._service.session(request.path_params["id"], caller))

    async def delete(self, request: Request, caller: Caller) -> Response:
        await self._service.delete_session(request.path_params["id"], caller)
        return json_response({"deleted": request.path_params["id"]})

    async def _turn(self, request: Request) -> Turn:
        return shapes.read_turn(request.path_params["network"], await read_json(request, _TURN, self._limit))

    async def _answer(self, request: Request, turn: Turn, caller: Caller) -> Response:
        attempt = Attempt()
        try:
            final = await while_connected(request, attempt.final(self._service, turn, caller))
            return Response(encode(final.to_json(), self._limit), media_type="application/json")
        except TurnError as error:
            return failure_response(error, attempt.status(error))

    def _events(self, events: AsyncGenerator[Event, None]) -> EventStream:
        return EventStream(self._frames(events), failure_response, _error_frame)

    async def _frames(self, events: AsyncGenerator[Event, None]) -> AsyncGenerator[bytes, None]:
        is_first = True
        async with aclosing(events):
            async for event in events:
                if is_first and isinstance(event, Error) and is_refusal(event):
                    raise event.exception()
                is_first = False
                try:
                    data = encode(event.to_json(), self._limit)
                except TurnError as error:  # Not a status, since tools may have run.
                    yield _error_frame(error)
                    return
                yield frame(data, event.cursor)


def _error_frame(error: TurnError) -> bytes:
    return frame(jsonish.dumps(Error.of(error).to_json()))


def _count(name: str, written: str) -> int:
    if not (written.isascii() and written.isdigit() and len(written) < 16):
        raise TurnError(Code.INVALID_REQUEST, f"{name}: it must be a whole number")
    return int(written)
