"""What the commands that work on a local project share: its settings, its store and the log."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neuro_net.config.settings import PREFIX, Settings
from neuro_net.console.printable import printable
from neuro_net.telemetry.logs import log_as_json

if TYPE_CHECKING:
    from neuro_net.stores import Store

ProjectOption = Annotated[
    str | None, typer.Option(metavar="PATH", help="The registry whose project it is, as for `serve`.")
]
ServerStoreOption = Annotated[str | None, typer.Option(metavar="URL", help="The server's store.")]
RegistryArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="REGISTRY",
        help="A manifest, a folder or one network file. "
        "Default: AGENT_MANIFEST_FILE, then ./registries, then the bundled examples.",
    ),
]


def load_settings(registry: str | None, **given: Any) -> Settings:
    """Take each setting from `given`, else the environment, else .env, and apply `log_format`."""
    from neuro_net.config.registry import Registry

    Registry.locate(registry or os.environ.get(PREFIX + "REGISTRY") or None).load_env()
    settings = Settings.load(registry=registry, **given)
    if settings.log_format == "json":
        log_as_json()
    return settings


@asynccontextmanager
async def server_store(settings: Settings) -> "AsyncIterator[Store]":
    """Open the store that a server with these settings would use."""
    from neuro_net.config.registry import Registry
    from neuro_net.service.upkeep import store_for

    store, _ = store_for(settings, Registry.locate(settings.registry))
    try:
        await store.check()
        yield store
    finally:
        await store.aclose()


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))  # An exception's text may come from a model.


def log_to_stderr(level: str) -> None:
    """As text, unless the log is already JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    # Libraries stay at warning: their debug logs hold requests, with keys and message text.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("neuro_net").setLevel(level.upper())
