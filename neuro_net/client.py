"""Clients of a neuro_net server, for async code and for plain code."""

import builtins
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import aclosing
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from google.protobuf.message import Message

from neuro_net.chatting import TurnOptions, final_of, make_turn
from neuro_net.descriptions import NetworkInfo, NodeInfo, Session, SessionPage
from neuro_net.errors import Code, TurnError
from neuro_net.events import Decision, Error, Event, Final, Turn
from neuro_net.transports.grpc.codec import decode, decode_event, encode, utf8
from neuro_net.transports.grpc.connection import BlockingConnection, Connection, Tls
from neuro_net.v1 import agents_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_ADDRESS = "127.0.0.1:30011"


def is_nats(address: str) -> bool:
    return address.strip().startswith(("nats://", "tls://"))


class Client:
    """Talks to a server over gRPC. `tls` is True to trust the public authorities, or a CA file's path.

    Given a NATS URL, it talks to the networks of that mesh, by their addresses.

    A stream ends in a Final or an Error, whatever goes wrong. The other methods raise TurnError.
    """

    _blocks = False

    def __init__(
        self, address: str = DEFAULT_ADDRESS, *, tls: Tls = False, api_key: str | None = None
    ) -> None:
        self._connection = _connection_class(address, blocks=self._blocks)(address, tls, api_key)
        self.address = self._connection.address

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Hang up, which cancels the turns still running."""
        await self._connection.close()

    async def list(self) -> builtins.list[NetworkInfo]:
        """List the public networks."""
        reply = await self._connection.ask("List", pb.ListRequest())
        return [decode(each) for each in reply.networks]

    async def describe(self, network: str) -> NetworkInfo:
        """Describe one network, public or not."""
        reply = await self._connection.ask("Describe", pb.DescribeRequest(network=_text(network)))
        described: NetworkInfo = decode(reply)
        return described

    async def connectivity(self, network: str) -> builtins.list[NodeInfo]:
        """List a network's agents and tools, depth first from the front man."""
        request = pb.ConnectivityRequest(network=_text(network))
        reply = await self._connection.ask("Connectivity", request)
        return [decode(each) for each in reply.nodes]

    def stream(self, network: str, text: str, **options: Unpack[TurnOptions]) -> AsyncGenerator[Event]:
        """Send one message and yield events, ending in a Final or an Error."""
        return self.run(make_turn(network, text, options, tokens=True))

    async def chat(self, network: str, text: str, **options: Unpack[TurnOptions]) -> Final:
        """Send one message and return the answer, or raise TurnError."""
        return await final_of(self.run(make_turn(network, text, options, tokens=False)))

    async def decide(self, /, *answers: Decision, **options: Unpack[TurnOptions]) -> Final:
        """Answer approvals of one paused turn, and return what it comes to, or raise TurnError."""
        options["decisions"] = answers
        return await self.chat("", "", **options)

    async def start(self, network: str, text: str, **options: Unpack[TurnOptions]) -> str:
        """Begin a turn without waiting for it, and return the request id with which to rejoin it."""
        turn = make_turn(network, text, options, tokens=True)
        request = pb.StartRequest(turn=encode(turn, pb.ChatRequest), timeout=turn.timeout)
        return str((await self._connection.ask("Start", request)).request_id)

    def rejoin(self, request_id: str, cursor: int | None = 0) -> AsyncGenerator[Event]:
        """Yield a recorded turn's events after the cursor, ending in a Final or an Error."""
        return self._events("Rejoin", lambda: pb.RejoinRequest(request_id=_text(request_id), cursor=cursor))

    async def sessions(self, *, after: str | None = None, limit: int = 100) -> SessionPage:
        """List a page of your sessions, the last used first."""
        request = pb.ListSessionsRequest(after=_text(after or ""), limit=limit)
        page: SessionPage = decode(await self._connection.ask("ListSessions", request))
        return page

    async def session(self, id: str) -> Session:
        session: Session = decode(
            await self._connection.ask("GetSession", pb.GetSessionRequest(id=_text(id)))
        )
        return session

    async def delete_session(self, id: str) -> None:
        await self._connection.ask("DeleteSession", pb.DeleteSessionRequest(id=_text(id)))

    async def expire_sessions(self, older_than: float) -> int:
        """Delete your sessions that have been idle for that many seconds. Returns how many."""
        request = pb.ExpireSessionsRequest(older_than=older_than)
        return int((await self._connection.ask("ExpireSessions", request, timeout=None)).count)

    def run(self, turn: Turn) -> AsyncGenerator[Event]:
        """Yield the turn's events, ending in a Final or an Error. Closing the stream cancels the turn."""
        return self._events("Chat", lambda: encode(turn, pb.ChatRequest), turn.timeout)

    async def _events(
        self, method: str, request: Callable[[], Message], timeout: float | None = None
    ) -> AsyncGenerator[Event]:
        # The last event waits for the end of the call, so a caller who stops there does not cancel it.
        last: Final | Error | None = None
        try:
            async with aclosing(self._connection.stream(method, request(), timeout)) as messages:
                async for message in messages:
                    event = decode_event(message)
                    if isinstance(event, Final | Error):
                        last = event
                    elif event is not None:
                        yield event
        except TurnError as error:
            last = last or Error.of(error)
        yield last or Error.of(TurnError(Code.INTERNAL, f"the server at {self.address} gave no answer"))


def _connection_class(address: str, *, blocks: bool) -> Callable[[str, Tls, str | None], Any]:
    if not is_nats(address):
        return BlockingConnection if blocks else Connection
    from neuro_net.transports.nats import connection  # Late: it needs an extra.

    return connection.BlockingNatsConnection if blocks else connection.NatsConnection


def _text(text: str) -> str:
    return utf8(text).decode()


class _BlockingClient(Client):
    _blocks = True


def _finish(awaitable: Awaitable[T]) -> T:
    """Run to its end something that blocks and never suspends."""
    try:
        next(awaitable.__await__())
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a blocking call tried to wait on an event loop")


def _blocking(method: Callable[Concatenate[Client, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(method(self._client, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Client, P], AsyncGenerator[T]],
) -> Callable[Concatenate[Any, P], Generator[T]]:
    @wraps(method)
    def call(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        items = method(self._client, *args, **kwargs)
        try:
            while True:
                yield _finish(anext(items))
        except StopAsyncIteration:
            return
        finally:
            _finish(items.aclose())

    return call


class SyncClient:
    """A Client without `await`. It uses no event loop, so it also works where one is running."""

    def __init__(
        self, address: str = DEFAULT_ADDRESS, *, tls: Tls = False, api_key: str | None = None
    ) -> None:
        self._client = _BlockingClient(address, tls=tls, api_key=api_key)
        self.address = self._client.address

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _blocking(Client.aclose)
    list = _blocking(Client.list)
    describe = _blocking(Client.describe)
    connectivity = _blocking(Client.connectivity)
    chat = _blocking(Client.chat)
    stream = _iterating(Client.stream)
    decide = _blocking(Client.decide)
    start = _blocking(Client.start)
    rejoin = _iterating(Client.rejoin)
    sessions = _blocking(Client.sessions)
    session = _blocking(Client.session)
    delete_session = _blocking(Client.delete_session)
    expire_sessions = _blocking(Client.expire_sessions)
