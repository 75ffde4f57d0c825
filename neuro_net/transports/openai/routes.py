"""The routes that OpenAI's clients call."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from neuro_net import jsonish
from neuro_net.context import Caller
from neuro_net.errors import TurnError
from neuro_net.events import Final, Json, Turn
from neuro_net.service import Service
from neuro_net.transports.common import offering, without_known_history
from neuro_net.transports.http.attempts import Attempt, while_connected
from neuro_net.transports.http.bodies import encode, json_response, read_json
from neuro_net.transports.http.endpoint import Endpoint
from neuro_net.transports.http.sse import EventStream, frame
from neuro_net.transports.openai.repeats import Repeats
from neuro_net.transports.openai.replies import Completion, OpenAiFailure, content_of, failure, refusal
from neuro_net.transports.openai.requests import CompletionRequest, read_turn

_REQUEST = TypeAdapter(CompletionRequest)


def endpoints(service: Service) -> list[Endpoint]:
    api = _Api(service)
    complete = "Take a turn as OpenAI's clients do. With `stream`, the reply is server-sent events."
    route = partial(Endpoint, failure=OpenAiFailure, refuse=refusal)
    return [
        route("POST", "/v1/chat/completions", api.complete, complete, body=CompletionRequest),
        route("GET", "/v1/models", api.models, "The public networks that list `openai`."),
        route("GET", "/v1/models/{network:path}", api.model, "One network that lists `openai`."),
    ]


class _Api:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._limit = service.settings.max_message_bytes
        self._created = int(time.time())
        self._repeats = Repeats()

    async def models(self, request: Request, caller: Caller) -> Response:
        specs = [await self._service.spec(each.name, caller) for each in await self._service.list(caller)]
        models = [self._model(each.name) for each in specs if "openai" in each.protocols]
        return json_response({"object": "list", "data": models})

    async def model(self, request: Request, caller: Caller) -> Response:
        spec = await offering(self._service, request.path_params["network"], "openai", caller)
        return json_response(self._model(spec.name))

    async def complete(self, request: Request, caller: Caller) -> ASGIApp:
        body = await read_json(request, _REQUEST, self._limit)
        spec = await offering(self._service, body["model"], "openai", caller)
        attempt = self._repeats.admit(request, body, caller)
        turn = await without_known_history(self._service, read_turn(body), caller)
        if body.get("stream"):
            # Tokens may or may not hold a structure, so such an answer is sent whole.
            turn = replace(turn, tokens=not spec.front_man.structure_formats)
            with_usage = bool((body.get("stream_options") or {}).get("include_usage"))
            chunks = self._chunks(attempt, turn, caller, with_usage)
            return EventStream(chunks, partial(_refusal, attempt), _error_frame)
        try:
            final = await while_connected(request, attempt.final(self._service, turn, caller))
            data = encode(Completion(turn.network).whole(final), self._limit)
        except TurnError as error:
            return _refusal(attempt, error)
        return Response(data, media_type="application/json")

    async def _chunks(
        self, attempt: Attempt, turn: Turn, caller: Caller, with_usage: bool
    ) -> AsyncGenerator[bytes, None]:
        completion, is_first = Completion(turn.network), True
        async with aclosing(attempt.outputs(self._service, turn, caller)) as outputs:
            async for event in outputs:
                if not isinstance(event, Final):
                    yield self._frame(completion.piece(event.text, is_first=is_first))
                    is_first = False
                    continue
                is_unsaid = is_first or event.approvals or event.structure is not None
                chunks = [completion.piece(content_of(event), is_first=is_first)] if is_unsaid else []
                chunks += [completion.stop(event), *([completion.usage(event)] if with_usage else [])]
                yield b"".join([*map(self._frame, chunks), frame(b"[DONE]")])

    def _model(self, name: str) -> Json:
        return {"id": name, "object": "model", "created": self._created, "owned_by": "neuro-net"}

    def _frame(self, chunk: Json) -> bytes:
        return frame(encode(chunk, self._limit))


def _refusal(attempt: Attempt, error: TurnError) -> Response:
    return refusal(error, attempt.status(error))


def _error_frame(error: TurnError) -> bytes:
    return frame(jsonish.dumps(failure(error)))
