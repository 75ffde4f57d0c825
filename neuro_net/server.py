"""Puts a server together: one Service, and the transports that lead to it."""

import asyncio
import gc
import ipaddress
import logging
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from neuro_net.config.settings import Settings, spell
from neuro_net.errors import ConfigError
from neuro_net.neuro_san import imports
from neuro_net.neuro_san.wire import routes as neuro_san
from neuro_net.service import Service
from neuro_net.service.catalog import Catalog
from neuro_net.service.schedules import Scheduler
from neuro_net.transports import a2a, agui, mcp, metrics, openai, ports, rest
from neuro_net.transports.grpc.listener import GrpcListener
from neuro_net.transports.http.listener import HttpListener

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

log = logging.getLogger(__name__)

# REST is last, since its route for one network takes any path beneath /v1/agents.
_HTTP_PROTOCOLS = [each.endpoints for each in (neuro_san, metrics, openai, mcp, a2a, agui, rest)]
_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# What cancelled turns get for their clean-up, after the grace, before the process ends regardless.
_CLEAN_UP_SECONDS = 5.0


@dataclass(frozen=True)
class Server:
    service: Service
    grpc_address: str
    """HOST:PORT, with the port that was taken if the settings asked for any."""
    http_url: str | None = None
    """Likewise, with the scheme. A private server has none."""
    api_key: str | None = field(default=None, repr=False)
    """The one credential that a private server accepts."""

    @classmethod
    @asynccontextmanager
    async def start(cls, settings: Settings, *, private: bool = False) -> AsyncIterator[Self]:
        """Serve for the length of the block. Leaving it gives running turns the grace to finish.

        A private server works for one console: it has no HTTP port, runs no schedules and is not
        announced on the mesh.
        """
        ips = await _addresses(settings)
        imports.install()
        catalog = await asyncio.to_thread(Catalog.load, settings)
        async with Service.open(settings, catalog) as service, AsyncExitStack() as transports:
            api_key = service.gate.make_private() if private else None
            grpc = GrpcListener(service, settings)
            transports.push_async_callback(grpc.stop)
            grpc_address = await grpc.start(ips)
            # Transports stay open during the drain, to tell clients and load balancers what is happening.
            async with AsyncExitStack() as drain:
                drain.push_async_callback(service.drain, settings.grace_seconds)
                drain.push_async_callback(grpc.announce_drain)
                if settings.nats:
                    from neuro_net.transports.nats.member import Member  # Late: it needs an extra.
                    from neuro_net.transports.nats.trust import Trust

                    trust = await Trust.load(settings, service.vault)
                    member = Member(service, catalog.project.outside.mesh, trust, serves=not private)
                    transports.push_async_callback(member.stop)
                    await member.start()
                    drain.push_async_callback(member.withdraw)
                http_url = None
                if not private:
                    endpoints = [each for protocol in _HTTP_PROTOCOLS for each in protocol(service)]
                    http, scheduler = HttpListener(service, endpoints, ips), Scheduler(service)
                    http_url = http.start()
                    transports.push_async_callback(http.stop)
                    drain.callback(http.announce_drain)
                    scheduler.start()
                    drain.callback(scheduler.stop)
                yield cls(service, grpc_address, http_url, api_key)


def _print_now(line: str) -> None:
    print(line, flush=True)


def serve(settings: Settings, announce: Callable[[str], None] = _print_now) -> None:
    """Serve until SIGTERM or SIGINT. This is a program's last act: the process ends soon after the grace."""
    _allow_open_files()
    run(_serve(settings, announce))


def _allow_open_files() -> None:
    """A turn holds a socket to its client and one to its model, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 24576 if hard == resource.RLIM_INFINITY else hard  # macOS refuses infinity.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _serve(settings: Settings, announce: Callable[[str], None]) -> None:
    # LangChain runs synchronous code here, where a few slow calls would fill the usual handful of threads.
    asyncio.get_running_loop().set_default_executor(
        ThreadPoolExecutor(settings.max_threads, "neuro-net-loop")
    )
    async with Server.start(settings) as server:
        # What is loaded by now lives for good, so the collector need not look at it again.
        gc.freeze()
        gc.enable()
        # Most of a turn's objects are gone by the time it ends. A threshold higher still saves little more
        # CPU, and keeps the data of finished turns for longer.
        gc.set_threshold(20_000)
        stopping = _stop_on_signal(settings.grace_seconds + _CLEAN_UP_SECONDS)
        count = len(await server.service.list())
        protocol = "gRPC with TLS" if settings.tls_cert else "gRPC"
        places = f"over {protocol} on {server.grpc_address} and over HTTP on {server.http_url}"
        announce(f"Serving {count} network{'s' * (count != 1)} {places}")
        await stopping.wait()
        log.info(
            "stopping: running turns have %g s to finish; signal again to stop now", settings.grace_seconds
        )


def _stop_on_signal(seconds_left: float) -> asyncio.Event:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    # Python would wait for ever on a tool that is stuck in a thread, or that blocks the loop.
    last_resort = threading.Timer(seconds_left, _abandon)
    last_resort.daemon = True

    def stop(*_: object) -> None:
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)
        last_resort.start()
        loop.call_soon_threadsafe(stopping.set)

    for each in _SIGNALS:
        signal.signal(each, stop)
    return stopping


def _abandon() -> None:
    log.warning("exiting without waiting for tools or middleware that are still running")
    os._exit(0)


async def _addresses(settings: Settings) -> list[str]:
    """Return the host's IP addresses, if the server may listen on them."""
    ips = await asyncio.to_thread(ports.resolve, settings.host)
    if settings.auth is None and not all(ipaddress.ip_address(ip).is_loopback for ip in ips):
        raise ConfigError(
            f"other machines could reach {settings.host}, so {spell('auth')} must be set; "
            "`--auth none` lets anyone in"
        )
    return ips
