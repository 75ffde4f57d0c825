"""The Agents service: decodes a request, calls the Service and encodes what it gives."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote

from grpc.aio import ServicerContext

from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Error, Event
from neuro_net.service import Service
from neuro_net.service.stalls import StallError, delivered
from neuro_net.transports.grpc.codec import M, decode, encode, encode_event
from neuro_net.transports.grpc.status import SIZE_SETTING, status_of
from neuro_net.v1 import agents_pb2 as pb

log = logging.getLogger(__name__)


Context = ServicerContext[Any, Any]


# ruff: noqa: N802 (the contract names the methods)
class AgentsServicer:
    def __init__(self, service: Service, max_message_bytes: int) -> None:
        self._service = service
        self._max_message_bytes = max_message_bytes

    async def List(self, request: pb.ListRequest, context: Context) -> pb.ListResponse:
        async with self._serving(context) as caller:
            networks = [encode(each, pb.NetworkInfo) for each in await self._service.list(caller)]
            return self._fitting(pb.ListResponse(networks=networks), "the list of networks")

    async def Describe(self, request: pb.DescribeRequest, context: Context) -> pb.NetworkInfo:
        async with self._serving(context) as caller:
            network = await self._service.describe(request.network, caller)
            return self._fitting(encode(network, pb.NetworkInfo), "the description")

    async def Connectivity(
        self, request: pb.ConnectivityRequest, context: Context
    ) -> pb.ConnectivityResponse:
        async with self._serving(context) as caller:
            found = await self._service.connectivity(request.network, caller)
            nodes = [encode(each, pb.NodeInfo) for each in found]
            return self._fitting(pb.ConnectivityResponse(nodes=nodes), "the connectivity")

    async def Chat(self, request: pb.ChatRequest, context: Context) -> None:
        await self._relay(
            context,
            lambda caller: self._service.stream(decode(request, timeout=context.time_remaining()), caller),
        )

    async def Start(self, request: pb.StartRequest, context: Context) -> pb.StartResponse:
        async with self._serving(context) as caller:
            turn = decode(request.turn, timeout=request.timeout if request.HasField("timeout") else None)
            return pb.StartResponse(request_id=await self._service.start(turn, caller))

    async def Rejoin(self, request: pb.RejoinRequest, context: Context) -> None:
        await self._relay(context, partial(self._service.rejoin, request.request_id, request.cursor))

    async def ListSessions(self, request: pb.ListSessionsRequest, context: Context) -> pb.SessionPage:
        async with self._serving(context) as caller:
            limit = {"limit": request.limit} if request.HasField("limit") else {}
            page = await self._service.sessions(caller, after=request.after or None, **limit)
            return self._fitting(encode(page, pb.SessionPage), "the page of sessions")

    async def GetSession(self, request: pb.GetSessionRequest, context: Context) -> pb.Session:
        async with self._serving(context) as caller:
            session = await self._service.session(request.id, caller)
            return self._fitting(encode(session, pb.Session), "the session")

    async def DeleteSession(
        self, request: pb.DeleteSessionRequest, context: Context
    ) -> pb.DeleteSessionResponse:
        async with self._serving(context) as caller:
            await self._service.delete_session(request.id, caller)
            return pb.DeleteSessionResponse()

    async def ExpireSessions(
        self, request: pb.ExpireSessionsRequest, context: Context
    ) -> pb.ExpireSessionsResponse:
        async with self._serving(context) as caller:
            if not request.HasField("older_than"):  # Or an empty request would delete every session.
                raise TurnError(Code.INVALID_REQUEST, "older_than: it must be set")
            count = await self._service.expire_sessions(request.older_than, caller)
            return pb.ExpireSessionsResponse(count=count)

    async def _caller(self, context: Context) -> Caller:
        """Say who is asking. Every call passes through here."""
        # Such as ipv4:127.0.0.1:50000, or ipv6:%5B::1%5D:50000.
        address = unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
        return await self._service.caller_of(dict(tuple(context.invocation_metadata() or ())), address)

    @asynccontextmanager
    async def _serving(self, context: Context) -> AsyncIterator[Caller]:
        try:
            yield await self._caller(context)
        except TurnError as error:
            await context.abort(*status_of(error))

    async def _relay(self, context: Context, ask: Callable[[Caller], AsyncGenerator[Event, None]]) -> None:
        # gRPC cancels this task when the client hangs up, which closes the stream and so stops the work.
        is_reading = True
        try:
            error = await self._send(context, ask(await self._caller(context)))
        except TurnError as refusal:
            error, is_reading = Error.of(refusal), not isinstance(refusal, StallError)
            log.warning("error %s (%s): %s", error.error_id, error.code, error.message)
        if error:
            if is_reading:  # gRPC takes no write while one is pending.
                await context.write(encode_event(error))
            await context.abort(*status_of(error.exception()))

    async def _send(self, context: Context, events: AsyncGenerator[Event, None]) -> Error | None:
        """Send a turn's events, but return its Error, if it ends in one."""
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Error):
                    return event
                await delivered(context.write(self._fitting(_sendable(event), f"the {event.type} event")))
        return None

    def _fitting(self, message: M, what: str) -> M:
        if (size := message.ByteSize()) > self._max_message_bytes:
            limit = f"{size} vs. {self._max_message_bytes} bytes, set by {SIZE_SETTING}"
            raise TurnError(Code.TOO_LARGE, f"{what} is too large to send: {limit}")
        return message


def _sendable(event: Event) -> pb.ChatEvent:
    try:
        return encode_event(event)
    except Exception as error:
        # Tools and middleware fill events with what they like. Only our own words are sure not to quote it.
        reason = error.message if isinstance(error, TurnError) else "a field has the wrong type"
        raise TurnError(Code.INTERNAL, f"the {event.type} event cannot be sent: {reason}") from None
