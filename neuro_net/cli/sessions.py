"""`neuro-net sessions`."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict
from datetime import datetime
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neuro_net.cli.target import (
    ApiKeyOption,
    RegistryOption,
    ServerOption,
    StoreOption,
    Target,
    TlsCaOption,
    TlsOption,
)
from neuro_net.console.printable import one_line, printable
from neuro_net.errors import Code, ConfigError, TurnError

if TYPE_CHECKING:
    from neuro_net.client import Client
    from neuro_net.console.terminal import Terminal
    from neuro_net.descriptions import SessionInfo

app = typer.Typer(help="List, read and delete stored sessions.", no_args_is_help=True, rich_markup_mode=None)

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PAGE = 1000


def command(name: str) -> Callable[[Callable[..., Awaitable[None]]], None]:
    """Declare a subcommand that takes a client and the terminal first. It gets the flags for a server."""

    def declare(function: Callable[..., Awaitable[None]]) -> None:
        def run(
            *,
            registry: RegistryOption = None,
            store: StoreOption = None,
            server: ServerOption = None,
            tls: TlsOption = False,
            tls_ca: TlsCaOption = None,
            api_key: ApiKeyOption = None,
            **own: Any,
        ) -> None:
            import asyncio

            from neuro_net.console.terminal import claim_terminal

            async def connected(terminal: "Terminal") -> None:
                async with target.connect() as connection:
                    await function(connection.client, terminal, **own)

            target = Target(registry, server, tls_ca or tls, api_key, store)
            with claim_terminal() as terminal:
                asyncio.run(connected(terminal))

        flags = [each for each in signature(run).parameters.values() if each.kind is Parameter.KEYWORD_ONLY]
        parameters = [*list(signature(function).parameters.values())[2:], *flags]
        run.__signature__ = signature(run).replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        app.command(name, help=function.__doc__)(run)

    return declare


@command("list")
async def list_sessions(
    client: "Client",
    terminal: "Terminal",
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="The most to list; 0 lists all.")] = 50,
) -> None:
    """List sessions, the last used first: id, network, status, time and title."""
    from rich.table import Table

    table, count = Table.grid(padding=(0, 2)), 0
    table.add_column(no_wrap=True)
    async for each in _all(client, min(limit + 1, _PAGE) if limit else _PAGE):
        if limit and (count := count + 1) > limit:
            break
        row = [*map(one_line, (each.id, each.network, each.status, _time(each.updated_at), each.title))]
        if terminal.is_screen:
            table.add_row(*row)
        else:
            terminal.write("\t".join([printable(each.id), *row[1:]]))
    if table.rows:
        terminal.out.print(table)
    if count > limit:
        terminal.note("There are more: --limit 0 lists all.")


@command("show")
async def show(
    client: "Client", terminal: "Terminal", id: Annotated[str, typer.Argument(metavar="ID")]
) -> None:
    """Show a session's messages, variables and pending approvals."""
    from neuro_net.console.views import compact, describe_approval, describe_message

    session = await client.session(id)
    facts = {
        "session": session.id,
        "network": session.network,
        "title": session.title,
        "status": session.status,
        "last used": _time(session.updated_at),
        "variables": compact(session.variables) if session.variables else "",
    }
    heading = "\n".join(f"{name}: {value}" for name, value in facts.items() if value)
    blocks = [heading, *map(describe_message, session.messages), *map(describe_approval, session.approvals)]
    terminal.write(printable("\n\n".join(blocks)))


@command("export")
async def export(
    client: "Client",
    terminal: "Terminal",
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all.")] = None,
) -> None:
    """Print sessions as JSON, one a line."""
    from neuro_net.console.views import write_json

    # All ids first, since a session that is used meanwhile moves to the first page.
    for id in ids or [each.id async for each in _all(client, _PAGE)]:
        try:
            write_json(terminal, asdict(await client.session(id)))
        except TurnError as error:
            if ids or error.code is not Code.NOT_FOUND:
                raise
            terminal.note(f"Left out: {error.message}")


@command("delete")
async def delete(
    client: "Client", terminal: "Terminal", ids: Annotated[list[str], typer.Argument(metavar="ID...")]
) -> None:
    """Delete sessions, with their approvals and recorded turns."""
    for id in dict.fromkeys(ids):
        await client.delete_session(id)
        terminal.note(f"Deleted {id}.")


@command("expire")
async def expire(
    client: "Client",
    terminal: "Terminal",
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="Such as 30d. The units are s, m, h, d and w.")
    ],
) -> None:
    """Delete the sessions that have been idle for a time."""
    if not (age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", older_than.strip())):
        raise ConfigError("--older-than must be a number with a unit of s, m, h, d or w, such as 30d")
    count = await client.expire_sessions(float(age[1]) * _UNITS[age[2]])
    terminal.write(f"Deleted {count} session{'s' * (count != 1)}.")


async def _all(client: "Client", page_size: int) -> AsyncIterator["SessionInfo"]:
    after = None
    while True:
        page = await client.sessions(after=after, limit=page_size)
        for each in page.sessions:
            yield each
        if (after := page.next) is None:
            return


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
