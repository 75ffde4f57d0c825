"""`neuro-net memories`."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from neuro_net.cli.project import ProjectOption, ServerStoreOption, load_settings, server_store
from neuro_net.console.printable import one_line, printable_json

if TYPE_CHECKING:
    from neuro_net.config.settings import Settings
    from neuro_net.events import Json


class Action(StrEnum):
    LIST = "list"
    EXPORT = "export"
    ERASE = "erase"


@dataclass(frozen=True)
class _Person:
    tenant: str
    subject: str
    named: str | None


def memories(
    action: Annotated[Action, typer.Argument(help="List them, print them as JSON, or delete them.")],
    user: Annotated[str, typer.Argument(help="The caller's subject. The console's user is 'local'.")],
    named: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="The person whom that caller, a gateway, names by sly_data_key."),
    ] = None,
    tenant: Annotated[str, typer.Option(metavar="NAME", help="The user's tenant.")] = "default",
    network: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this network, served or not. Default: all in the registry."),
    ] = None,
    registry: ProjectOption = None,
    store: ServerStoreOption = None,
) -> None:
    """List, export or erase what agents remember of one user. It works on the store, with no server."""
    import asyncio

    settings = load_settings(registry, store=store)
    found = asyncio.run(_visit(settings, network, _Person(tenant, user, named), action is Action.ERASE))
    if action is Action.EXPORT:
        print(printable_json(json.dumps(found, indent=2, ensure_ascii=False)))
    elif action is Action.ERASE:
        print(f"Erased {len(found)} {'memory' if len(found) == 1 else 'memories'}.")
    else:
        for memory in found:
            print(*(one_line(memory[name]) for name in ("network", "module", "saved_at", "text")), sep="\t")


async def _visit(settings: "Settings", networks: list[str] | None, who: _Person, erase: bool) -> "list[Json]":
    from neuro_net.config.registry import Registry
    from neuro_net.errors import ConfigError
    from neuro_net.middleware.memory import records
    from neuro_net.stores.scoped import ScopedStore

    if not networks:
        if not (listing := Registry.locate(settings.registry).read()).complete:
            raise ConfigError(*listing.problems)
        networks = list(listing.entries)
    user = records.user_id(who.subject, who.named)
    found: list[Json] = []
    async with server_store(settings) as store:
        for name in networks:
            scoped = ScopedStore(store, who.tenant, name)
            found += [{"network": name, **each} async for each in records.memories_of(scoped, user)]
            if erase:
                await records.erase(scoped, user)
    return found
