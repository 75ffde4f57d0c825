"""The --store flag of the commands that can run a private server."""

import os
import shlex
from typing import Annotated

import typer

from neuro_net.cli.target import Target
from neuro_net.config.settings import PREFIX

StoreOption = Annotated[
    str | None, typer.Option(metavar="URL", help="Where the private server keeps sessions, as for `serve`.")
]


def chat_command(target: Target) -> str:
    """The command that reaches the same sessions again. It leaves out what may be a secret."""
    store = target.store
    flags = {
        "--registry": target.registry,
        "--server": target.server,
        "--tls-ca": target.tls if isinstance(target.tls, str) else None,
        "--store": "URL" if store and ("@" in store or "?" in store) else store,
        "--api-key": "KEY" if target.api_key not in (None, os.environ.get(PREFIX + "API_KEY")) else None,
    }
    words = [word for flag, value in flags.items() if value for word in (flag, value)]
    return shlex.join(["neuro-net", "chat", *words, *(["--tls"] if target.tls is True else [])])
