"""The HTTP server: its ports and TLS, on the running event loop."""

import asyncio
import errno
import ipaddress
import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from neuro_net.config.settings import spell
from neuro_net.errors import ConfigError
from neuro_net.service import Service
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
        host, port = self._settings.host.strip("[]"), self._settings.http_port
        host = f"[{host}]" if ":" in host else host
        try:
            sockets = _listen(self._ips, port)
        except OSError as error:
            setting = spell("host" if error.errno == errno.EADDRNOTAVAIL else "http_port")
            reason = os.strerror(error.errno or 0)
            raise ConfigError(f"cannot listen on {host}:{port}: {reason}; change {setting}") from None
        self._serving = asyncio.create_task(self._server.serve(sockets))
        return f"{'https' if self._settings.tls_cert else 'http'}://{host}:{sockets[0].getsockname()[1]}"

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


def _listen(ips: Sequence[str], port: int) -> list[socket.socket]:
    sockets = []
    with ExitStack() as opened:
        for ip in ips:
            family = socket.AF_INET6 if ":" in ip else socket.AF_INET
            both = ip == "::" and socket.has_dualstack_ipv6()  # As gRPC does.
            try:
                listening = socket.create_server((ip, port), family=family, dualstack_ipv6=both)
            except OSError as error:
                # Containers often have ::1 in their hosts file, with IPv6 turned off.
                if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    continue
                raise
            sockets.append(opened.enter_context(listening))
            port = listening.getsockname()[1]
        if not sockets:
            raise OSError(errno.EADDRNOTAVAIL, "no usable address")
        opened.pop_all()
    return sockets
