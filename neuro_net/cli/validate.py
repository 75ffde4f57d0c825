"""`neuro-net validate`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from neuro_net.cli.exits import Exit, print_problems
from neuro_net.cli.project import RegistryArgument, load_settings


def validate(
    registry: RegistryArgument = None,
    middleware: Annotated[
        str | None, typer.Option(metavar="FILE", help="The server-wide middleware to check with them.")
    ] = None,
) -> None:
    """Report every problem in a registry's networks.

    Needs no keys and calls no model. It does import the tools and middleware that the networks name.
    """
    settings = load_settings(registry, middleware=middleware)

    from neuro_net import service
    from neuro_net.neuro_san import imports

    imports.install()
    with redirect_stdout(sys.stderr):  # Users' modules may print as they are imported.
        report = service.validate(settings)
    print_problems(report.problems)
    errors = sum(not problem.warning for problem in report.problems)
    counts = {"network": len(report.networks), "error": errors, "warning": len(report.problems) - errors}
    loaded, *faults = (f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
    print(f"{loaded} loaded", *faults, sep=", ")
    raise typer.Exit(Exit.BAD_CONFIG if errors else Exit.DONE)
