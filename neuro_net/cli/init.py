"""`neuro-net init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from neuro_net.authoring.project import write_project
from neuro_net.console.printable import printable


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it; made if it is new.")],
) -> None:
    """Start a project.

    It has a network, a tool, a middleware and a test case. No file is ever overwritten.
    """
    for path, is_new in write_project(folder).items():
        print(printable(f"{'wrote' if is_new else 'kept '} {path}"))
    steps = [f"cd {shlex.quote(str(folder))}"] * (folder != Path()) + [
        "neuro-net test        # needs no key",
        "cp .env.example .env  # and put your key in it",
        "neuro-net chat",
    ]
    print(printable("\n  ".join(["\nNext:", *steps])))
