"""The HTTP server: its ports and TLS, on the running event loop."""

import asyncio
import ipaddress
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from neuro_net.service import Service
from neuro_net.transports import ports
from neuro_net.transports.http.app import make_app
from neuro_net.transports.http.endpoint import Endpoint
from neuro_net.transports.http.health import Health
from neuro_net.transports.http.origins import OriginGuard

MAX_HEAD_BYTES = 64 * 1024
# How long clients get to read their last message once every turn has ended.
_FLUSH_SECONDS = 1.0
# Longer than load balancers' usual 60 s, so that they never send on a connection that is closing.
_IDLE_SECONDS = 75
# Java's client sends this by default.
_HTTP2_OFFER = re.compile(rb"\r\nupgrade: *h2c", re.IGNORECASE)


class HttpListener:
    """Serves endpoints, and the health routes, from `start` to `stop`."""

    def __init__(self, service: Service, endpoints: Sequence[Endpoint], ips: Sequence[str]) -> None:
        self._settings = settings = service.settings
        self._ips = ips
        self._health = Health(service)
        app = make_app([*endpoints, *self._health.endpoints()], service, self._health.version)
        config = uvicorn.Config(
            OriginGuard(app, settings, loopback=all(ipaddress.ip_address(ip).is_loopback for ip in ips)),
            http=_Protocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            workers=1,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,  # Or any local client could claim another address.
            backlog=settings.max_turns + 1000,
            timeout_keep_alive=_IDLE_SECONDS,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        config.load()
        self._server = _Server(config)

    def start(self) -> str:
        """Listen on every address that the host has, and return the URL."""
        with ports.explained(self._settings, "http_port"):
            sockets = ports.bind(self._ips, self._settings.http_port)
        self._serving = asyncio.create_task(self._server.serve(sockets))
        address = ports.join(self._settings.host, sockets[0].getsockname()[1])
        return f"{'https' if self._settings.tls_cert else 'http'}://{address}"

    def announce_drain(self) -> None:
        self._health.draining = True

    async def stop(self) -> None:
        self._server.should_exit = True
        await asyncio.wait([self._serving], timeout=_FLUSH_SECONDS)
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        await self._serving


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the program, which drains turns before it stops this server."""
        yield


class _Protocol(HttpToolsProtocol):
    """httptools gathers headers without limit, and drops the body of a request that offers HTTP/2."""

    _head_bytes: int | None = 0
    """Of the request that is awaited; None during a body."""

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            head, gap, body = data.partition(b"\r\n\r\n")
            data = _HTTP2_OFFER.sub(b"", head) + gap + body
        cycle, was_head = self.cycle, self._head_bytes is not None
        super().data_received(data)
        if was_head and cycle is self.cycle and self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"The headers are larger than {MAX_HEAD_BYTES} bytes.")
