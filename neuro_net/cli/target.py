"""The server that a command talks to: one that is named, or a private one for a local registry."""

import logging
import os
import shlex
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated

import typer

from neuro_net.cli.project import load_settings, log_to_stderr
from neuro_net.config.settings import PREFIX
from neuro_net.errors import ConfigError, Problem

if TYPE_CHECKING:
    from neuro_net.client import Client

RegistryOption = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="A manifest, a folder or one network file, to serve privately."),
]
ServerOption = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="A running server's gRPC address, or a mesh's NATS URL."),
]
StoreOption = Annotated[
    str | None, typer.Option(metavar="URL", help="Where the private server keeps sessions, as for `serve`.")
]
TlsOption = Annotated[bool, typer.Option("--tls", help="Reach --server over TLS.")]
TlsCaOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="Reach --server over TLS, and trust this PEM certificate.")
]
ApiKeyOption = Annotated[
    str | None, typer.Option(metavar="KEY", envvar=PREFIX + "API_KEY", help="The key to show to --server.")
]


@dataclass(frozen=True)
class Connection:
    client: "Client"
    bundled: bool = False
    """The networks are the examples that come with neuro_net."""
    problems: Mapping[str, Sequence[Problem]] = field(default_factory=dict)
    """Why each broken network did not load. Only a private server tells."""


@dataclass(frozen=True)
class Target:
    registry: str | None
    server: str | None
    tls: bool | str
    api_key: str | None = field(repr=False)
    store: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.server is not None and self.registry is not None:
            raise ConfigError("give --registry or --server, not both")
        if self.server is not None and self.store is not None:
            raise ConfigError("give --store or --server, not both: a running server has its own store")
        if self.server is None and self.tls:
            raise ConfigError("--tls and --tls-ca need --server")

    def chat_command(self) -> str:
        """The command that reaches the same sessions again. It leaves out what may be a secret."""
        flags = {
            "--registry": self.registry,
            "--server": _unless_secret(self.server),
            "--tls-ca": self.tls if isinstance(self.tls, str) else None,
            "--store": _unless_secret(self.store),
            "--api-key": "KEY" if self.api_key not in (None, os.environ.get(PREFIX + "API_KEY")) else None,
        }
        words = [word for flag, value in flags.items() if value for word in (flag, value)]
        return shlex.join(["neuro-net", "chat", *words, *(["--tls"] if self.tls is True else [])])

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Connection]:
        from neuro_net.client import Client

        if self.server is not None:
            async with Client(self.server, tls=self.tls, api_key=self.api_key) as client:
                yield Connection(client)
            return

        # These settings describe the public server, and must not open this one to others.
        settings = load_settings(
            self.registry, host="127.0.0.1", grpc_port=0, grace_seconds=1, store=self.store
        )
        settings = replace(settings, auth="none", tls_cert=None, tls_key=None)
        # A warning in the log repeats an error that the console shows anyway.
        log_to_stderr(settings.log_level if os.environ.get(PREFIX + "LOG_LEVEL") else "error")

        from neuro_net.config.registry import Registry
        from neuro_net.server import Server

        async with AsyncExitStack() as stack:
            with _summarising_problems():
                server = await stack.enter_async_context(Server.start(settings, private=True))
            client = await stack.enter_async_context(Client(server.grpc_address, api_key=server.api_key))
            yield Connection(client, Registry.locate(settings.registry).bundled, server.service.problems)
            await server.service.settle()


def _unless_secret(url: str | None) -> str | None:
    return "URL" if url and ("@" in url or "?" in url) else url


@contextmanager
def _summarising_problems() -> Iterator[None]:
    """Most of what a starting server logs is about networks that this command will not use."""
    from neuro_net.service.reloading import log

    levels: list[int] = []

    def hold(record: logging.LogRecord) -> bool:
        levels.append(record.levelno)
        return False

    log.addFilter(hold)
    try:
        yield
    finally:
        log.removeFilter(hold)
    if any(level >= logging.WARNING for level in levels):
        print("The registry has problems, which `neuro-net validate` lists.", file=sys.stderr)
