"""`neuro-net list`."""

from neuro_net.cli.target import ApiKeyOption, RegistryOption, ServerOption, Target, TlsCaOption, TlsOption
from neuro_net.console.printable import one_line


def list_networks(
    registry: RegistryOption = None,
    server: ServerOption = None,
    tls: TlsOption = False,
    tls_ca: TlsCaOption = None,
    api_key: ApiKeyOption = None,
) -> None:
    """List the public networks of a registry or a server."""
    import asyncio

    asyncio.run(_list(Target(registry, server, tls_ca or tls, api_key)))


async def _list(target: Target) -> None:
    from rich.table import Table
    from rich.text import Text

    from neuro_net.console.terminal import claim_terminal

    with claim_terminal() as terminal:
        async with target.connect() as connection:
            networks = await connection.client.list()
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        for network in networks:
            name, description = one_line(network.name), one_line(network.description)
            if terminal.is_screen:
                table.add_row(Text(name, "bold"), description)
            else:
                terminal.write(f"{name}\t{description}")
        if table.rows:
            terminal.out.print(table)
