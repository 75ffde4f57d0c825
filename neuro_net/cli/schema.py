"""`neuro-net schema`."""

import json
from typing import Annotated, Literal

import typer


def schema(
    format: Annotated[
        Literal["json", "markdown"], typer.Option("--format", "-f", help="markdown is the key reference.")
    ] = "json",
) -> None:
    """Print the JSON Schema of network files."""
    from neuro_net.authoring.reference import key_reference
    from neuro_net.authoring.schema import network_schema

    print(json.dumps(network_schema(), indent=2) if format == "json" else key_reference(network_schema()))
