"""`neuro-net keys`: the API keys of `--auth keys`. Running servers see its changes in the store."""

import sys
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from neuro_net.cli.project import ProjectOption, ServerStoreOption, load_settings, server_store
from neuro_net.console.printable import printable

if TYPE_CHECKING:
    from neuro_net.service.access.keys import Keys

Result = TypeVar("Result")

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@app.command()
def create(
    tenant: Annotated[str, typer.Option(help="Whose key it is.")],
    scope: Annotated[
        list[str] | None, typer.Option(help="Such as agents:desk:run or admin. Repeatable.")
    ] = None,
    role: Annotated[list[str] | None, typer.Option(help="A role of the access file. Repeatable.")] = None,
    subject: Annotated[
        str | None, typer.Option(help="Who owns its sessions. Default: the key itself.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="TIME", help="Its lifetime, such as 90d or 12h.")
    ] = None,
    registry: ProjectOption = None,
    store: ServerStoreOption = None,
) -> None:
    """Print a new key, and nothing else. It cannot be shown again."""
    from neuro_net.config.values import seconds

    if not (scope or role):
        raise typer.BadParameter("a key needs at least one --scope or --role")
    try:
        lifetime = None if expires is None else float(seconds(expires))
    except ValueError:
        lifetime = 0
    if lifetime is not None and not 0 < lifetime < 1e10:
        raise typer.BadParameter("--expires should be a time such as 90d, 12h or 30m")
    print(
        _on_keys(
            registry, store, lambda keys: keys.create(tenant, scope or (), role or (), subject, lifetime)
        )
    )


@app.command("list")
def list_keys(
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's.")] = None,
    registry: ProjectOption = None,
    store: ServerStoreOption = None,
) -> None:
    """List the keys that work, newest first: id, tenant, subject, expiry, and scopes and roles."""

    async def show(keys: "Keys") -> None:
        async for key in keys.list(tenant):
            expiry = (
                time.strftime("%Y-%m-%dT%H:%MZ", time.gmtime(key.expires_at)) if key.expires_at else "never"
            )
            grants = " ".join((*key.scopes, *(f"role:{role}" for role in key.roles)))
            print(*map(printable, (key.id, key.tenant, key.subject, expiry, grants)), sep="\t")

    _on_keys(registry, store, show)


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(metavar="ID", help="The key's id, or the key itself.")],
    registry: ProjectOption = None,
    store: ServerStoreOption = None,
) -> None:
    """Stop a key from working. When this returns, no server accepts it."""
    from neuro_net.service.access.keys import REVOCATION_SECONDS

    _on_keys(registry, store, lambda keys: keys.revoke(key))
    time.sleep(REVOCATION_SECONDS)
    print("Revoked.", file=sys.stderr)


def _on_keys(registry: str | None, url: str | None, work: Callable[["Keys"], Awaitable[Result]]) -> Result:
    import asyncio

    from neuro_net.service.access.keys import Keys

    settings = load_settings(registry, store=url)

    async def run() -> Result:
        async with server_store(settings) as store:
            return await work(Keys(store))

    return asyncio.run(run())
