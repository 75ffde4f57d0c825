"""What the commands that work on a local project share: its settings, and the log."""

import logging
import os
from typing import Annotated, Any

import typer

from neuro_net.config.settings import PREFIX, Settings
from neuro_net.console.printable import printable
from neuro_net.telemetry.logs import log_as_json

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
