"""A client's way to a server: sends the contract's messages, and raises TurnError when a call fails."""

import asyncio
import os
import ssl
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import Message

from neuro_net.config.settings import Settings
from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.transports import ports
from neuro_net.transports.grpc.status import error_of
from neuro_net.v1.agents_pb2 import ChatEvent
from neuro_net.v1.agents_pb2_grpc import AgentsStub

Tls = bool | str | os.PathLike[str]

_ASK_SECONDS = 30.0
# gRPC takes a deadline that overflows, such as infinity, to have passed.
_LONGEST_SECONDS = 1e8

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),  # The server has the limit, and names it.
    ("grpc.min_reconnect_backoff_ms", 5_000),  # Despite its name, the time allowed for connecting.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),  # Or a new client would inherit an old one's failure.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
)


class Connection:
    """Connects at the first call, and so on the event loop that makes it."""

    _api: Any = grpc.aio

    def __init__(self, address: str, tls: Tls, api_key: str | None) -> None:
        host, port = _split(address)
        self.address = ports.join(host, port)
        self._options = (*_OPTIONS, ("grpc.enable_http_proxy", int(not ports.is_local(host))))
        self._credentials = _credentials(tls)
        self._metadata = _authorization(api_key)
        self._channel: Any = None
        self._stub: Any = None
        self._connecting = threading.Lock()

    async def ask(self, method: str, request: Message, timeout: float | None = _ASK_SECONDS) -> Any:
        with self._calling() as stub:
            call = getattr(stub, method)(request, timeout=timeout, metadata=self._metadata)
            return await self._result(call)

    async def stream(self, method: str, request: Message, timeout: float | None) -> AsyncGenerator[ChatEvent]:
        if timeout is not None:
            timeout = min(timeout, _LONGEST_SECONDS)
        with self._calling() as stub:
            call = getattr(stub, method)(request, timeout=timeout, metadata=self._metadata)
            try:
                async for message in self._messages(call):
                    yield message
            finally:
                call.cancel()

    async def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            await self._result(channel.close())

    @contextmanager
    def _calling(self) -> Iterator[Any]:
        with self._connecting:
            if self._channel is None:
                target = f"dns:///{self.address}"
                if self._credentials:
                    self._channel = self._api.secure_channel(target, self._credentials, self._options)
                else:
                    self._channel = self._api.insecure_channel(target, self._options)
                self._stub = AgentsStub(self._channel)  # type: ignore[no-untyped-call]
            channel = self._channel
        try:
            yield self._stub
        except grpc.RpcError as failure:
            raise error_of(failure, self.address) from None
        except asyncio.CancelledError:
            # Closing a channel raises this in its readers, whose tasks no one has cancelled.
            task = asyncio.current_task()
            if channel is self._channel or (task and task.cancelling()):
                raise
            raise TurnError(Code.UNAVAILABLE, f"the client of {self.address} was closed") from None

    async def _result(self, call: Any) -> Any:
        return await call

    def _messages(self, call: Any) -> Any:
        return call


class BlockingConnection(Connection):
    """Blocks where a Connection would wait, so its coroutines finish without an event loop."""

    _api = grpc

    async def _result(self, call: Any) -> Any:
        return call

    async def _messages(self, call: Any) -> AsyncIterator[ChatEvent]:
        for message in call:
            yield message


def _split(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address.strip()}")
        if parts.hostname and parts.netloc == address.strip() and "@" not in address:
            return parts.hostname, Settings.grpc_port if parts.port is None else parts.port
    except ValueError:
        pass
    raise ConfigError("a server's address must be HOST:PORT, such as 127.0.0.1:30011 or [::1]:30011")


def _credentials(tls: Tls) -> grpc.ChannelCredentials | None:
    if isinstance(tls, bool):
        return grpc.ssl_channel_credentials() if tls else None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(tls)
        return grpc.ssl_channel_credentials(Path(tls).read_bytes())
    except ssl.SSLError:
        raise ConfigError(f"the CA file {tls} holds no PEM certificate") from None
    except OSError as error:
        raise ConfigError(f"cannot read the CA file {tls}: {error.strerror}") from None


def _authorization(api_key: str | None) -> tuple[tuple[str, str], ...]:
    key = (api_key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError("the API key has characters other than printable ASCII")
    return (("authorization", f"Bearer {key}"),) if key else ()
