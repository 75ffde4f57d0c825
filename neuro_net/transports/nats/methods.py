"""What can be asked of one network over NATS. Nothing here reaches the server's other networks."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

from google.protobuf.message import Message
from pydantic import TypeAdapter

from neuro_net.context import Caller
from neuro_net.descriptions import NetworkInfo, Session
from neuro_net.errors import Code, TurnError
from neuro_net.events import Error, Event, Final, Turn
from neuro_net.runtime.mesh.contract import Address, Handover, Offer
from neuro_net.runtime.mesh.visiting import Visitor
from neuro_net.service import Service
from neuro_net.transports.grpc.codec import M, decode, encode, encode_event
from neuro_net.transports.nats import wire
from neuro_net.v1 import agents_pb2 as pb

_HANDOVER = TypeAdapter(Handover)


@dataclass(frozen=True, slots=True)
class Methods:
    service: Service
    me: Address
    sender: Address
    cover: wire.Cover
    request: bytes

    async def answer(self, caller: Caller | None) -> AsyncGenerator[bytes, None]:
        method = self.cover.method
        if caller is None:
            yield wire.REPLY + wire.dumps(await self._offer())
        elif isinstance(caller, Visitor):
            async with aclosing(self._visit(caller)) as replies:
                async for reply in replies:
                    yield reply
        elif method in ("Chat", "Rejoin"):
            async with aclosing(self._events(caller)) as events:
                async for event in events:
                    yield _reply(encode_event(event))
        else:
            yield _reply(await self._ask(caller))

    async def _offer(self) -> Offer:
        spec, info = await self.service.spec(self.me.name), await self.service.describe(self.me.name)
        capabilities = spec.mesh.capabilities if spec.mesh else ()
        return Offer(info.greeting or info.description, info.parameters, capabilities)

    async def _visit(self, visitor: Visitor) -> AsyncGenerator[bytes, None]:
        handover, _, request = self.request.partition(b"\n")
        with wire.reading(self.sender, Code.INVALID_REQUEST):
            visitor.visit.handover = _HANDOVER.validate_json(handover)
            turn = self._turn(pb.ChatRequest.FromString(request), self.cover.timeout)
        # A peer has no conversation here: its turn is stored only for as long as it is paused.
        turn = replace(turn, session_id=None, request_id=None)
        async with aclosing(self.service.stream(turn, visitor)) as events:
            async for event in events:
                if isinstance(event, Final):
                    if event.session_id and not event.approvals:
                        with suppress(TurnError):
                            await self.service.delete_session(event.session_id, visitor)
                    yield wire.HANDBACK + wire.dumps(visitor.visit.handback(event))
                    event = replace(event, chat_context={}, variables={})
                elif isinstance(event, Error):
                    yield wire.HANDBACK + wire.dumps(visitor.visit.handback(event))
                yield _reply(encode_event(event))

    def _events(self, caller: Caller) -> AsyncGenerator[Event, None]:
        if self.cover.method == "Chat":
            return self.service.stream(self._turn(self._read(pb.ChatRequest), self.cover.timeout), caller)
        request = self._read(pb.RejoinRequest)
        return self.service.rejoin(request.request_id, request.cursor, caller)

    async def _ask(self, caller: Caller) -> Message:
        service, name = self.service, self.me.name
        match self.cover.method:
            case "List":
                is_public = any(each.name == name and each.public for each in service.entries)
                networks = [await self._describe(caller)] if is_public else []
                return pb.ListResponse(networks=[encode(each, pb.NetworkInfo) for each in networks])
            case "Describe":
                return encode(await self._describe(caller), pb.NetworkInfo)
            case "Connectivity":
                nodes = await service.connectivity(name, caller)
                return pb.ConnectivityResponse(nodes=[encode(each, pb.NodeInfo) for each in nodes])
            case "Start":
                start = self._read(pb.StartRequest)
                turn = self._turn(start.turn, start.timeout if start.HasField("timeout") else None)
                return pb.StartResponse(request_id=await service.start(turn, caller))
            case "ListSessions":
                asked = self._read(pb.ListSessionsRequest)
                page = await service.sessions(caller, after=asked.after or None, limit=asked.limit)
                own = (replace(each, network=str(self.me)) for each in page.sessions if each.network == name)
                return encode(replace(page, sessions=tuple(own)), pb.SessionPage)
            case "GetSession":
                return encode(await self._session(self._read(pb.GetSessionRequest).id, caller), pb.Session)
            case "DeleteSession":
                session = await self._session(self._read(pb.DeleteSessionRequest).id, caller)
                await service.delete_session(session.id, caller)
                return pb.DeleteSessionResponse()
        raise TurnError(Code.INVALID_REQUEST, f"{self.cover.method[:50]!r} is not served over NATS")

    async def _describe(self, caller: Caller) -> NetworkInfo:
        return replace(await self.service.describe(self.me.name, caller), name=str(self.me))

    async def _session(self, id: str, caller: Caller) -> Session:
        if (session := await self.service.session(id, caller)).network != self.me.name:
            raise TurnError(Code.NOT_FOUND, f"there is no session '{id}'")
        return replace(session, network=str(self.me))

    def _turn(self, request: pb.ChatRequest, timeout: float | None) -> Turn:
        turn: Turn = decode(request, timeout=timeout)
        return replace(turn, network=self.me.name)

    def _read(self, kind: type[M]) -> M:
        with wire.reading(self.sender, Code.INVALID_REQUEST):
            return kind.FromString(self.request)


def _reply(message: Message) -> bytes:
    return wire.REPLY + message.SerializeToString()
