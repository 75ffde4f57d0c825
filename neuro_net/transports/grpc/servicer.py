"""The Agents service: decodes a request, calls the Service and encodes what it gives."""

import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from grpc.aio import ServicerContext

from neuro_net.errors import Code, TurnError
from neuro_net.events import Error, Event
from neuro_net.service import Service
from neuro_net.transports.grpc.codec import M, decode, encode, encode_event
from neuro_net.transports.grpc.status import SIZE_SETTING, status_of
from neuro_net.v1 import agents_pb2 as pb

log = logging.getLogger(__name__)


# ruff: noqa: N802 (the contract names the methods)
class AgentsServicer:
    def __init__(self, service: Service, max_message_bytes: int) -> None:
        self._service = service
        self._max_message_bytes = max_message_bytes

    async def List(self, request: pb.ListRequest, context: ServicerContext[Any, Any]) -> pb.ListResponse:
        async with _failing(context):
            networks = [encode(each, pb.NetworkInfo) for each in await self._service.list()]
            return self._fitting(pb.ListResponse(networks=networks), "the list of networks")

    async def Describe(
        self, request: pb.DescribeRequest, context: ServicerContext[Any, Any]
    ) -> pb.NetworkInfo:
        async with _failing(context):
            network = await self._service.describe(request.network)
            return self._fitting(encode(network, pb.NetworkInfo), "the description")

    async def Connectivity(
        self, request: pb.ConnectivityRequest, context: ServicerContext[Any, Any]
    ) -> pb.ConnectivityResponse:
        async with _failing(context):
            nodes = [encode(each, pb.NodeInfo) for each in await self._service.connectivity(request.network)]
            return self._fitting(pb.ConnectivityResponse(nodes=nodes), "the connectivity")

    async def Chat(self, request: pb.ChatRequest, context: ServicerContext[Any, Any]) -> None:
        # gRPC cancels this task when the client hangs up, which closes the stream and so stops the work.
        try:
            error = await self._relay(request, context)
        except TurnError as refusal:
            error = Error.of(refusal)
            log.warning("error %s (%s): %s", error.error_id, error.code, error.message)
        if error:
            await context.write(encode_event(error))
            await context.abort(*status_of(error.exception()))

    async def _relay(self, request: pb.ChatRequest, context: ServicerContext[Any, Any]) -> Error | None:
        """Send a turn's events, but return its Error, if it ends in one."""
        turn = decode(request, timeout=context.time_remaining())
        async with aclosing(self._service.stream(turn)) as events:
            async for event in events:
                if isinstance(event, Error):
                    return event
                await context.write(self._fitting(_sendable(event), f"the {event.type} event"))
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


@asynccontextmanager
async def _failing(context: ServicerContext[Any, Any]) -> AsyncIterator[None]:
    try:
        yield
    except TurnError as error:
        await context.abort(*status_of(error))
