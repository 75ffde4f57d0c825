"""`neuro-net graph`."""

from typing import Annotated, Literal

import typer

from neuro_net.cli.target import ApiKeyOption, RegistryOption, ServerOption, Target, TlsCaOption, TlsOption

Format = Literal["tree", "mermaid", "svg"]


def graph(
    network: Annotated[str, typer.Argument(metavar="NETWORK", help="The network's name.")],
    format: Annotated[Format, typer.Option("--format", "-f", help="How to draw it.")] = "tree",
    registry: RegistryOption = None,
    server: ServerOption = None,
    tls: TlsOption = False,
    tls_ca: TlsCaOption = None,
    api_key: ApiKeyOption = None,
) -> None:
    """Draw a network, with each agent's middleware in order."""
    import asyncio

    asyncio.run(_draw(network, format, Target(registry, server, tls_ca or tls, api_key)))


async def _draw(name: str, format: Format, target: Target) -> None:
    from neuro_net.authoring.graph import Graph
    from neuro_net.authoring.svg import as_svg
    from neuro_net.authoring.text import as_mermaid, as_tree
    from neuro_net.cli.choice import choose
    from neuro_net.console.terminal import claim_terminal

    with claim_terminal() as terminal:
        async with target.connect() as connection:
            await choose(name, connection, terminal, may_ask=False)
            nodes = await connection.client.connectivity(name)
        draw = {"tree": as_tree, "mermaid": as_mermaid, "svg": as_svg}[format]
        terminal.write(draw(Graph.of(name, nodes)))
