"""`neuro-net chat`."""

import os
from pathlib import Path
from threading import Timer
from typing import TYPE_CHECKING, Annotated

import typer

from neuro_net.cli.exits import Exit
from neuro_net.cli.target import ApiKeyOption, RegistryOption, ServerOption, Target, TlsCaOption, TlsOption
from neuro_net.config.settings import PREFIX
from neuro_net.errors import ConfigError

if TYPE_CHECKING:
    from neuro_net.events import Json

_CLEAN_UP_SECONDS = 2.0


def chat(
    network: Annotated[
        str | None,
        typer.Argument(metavar="NETWORK", help="Default: the only network; of the bundled ones, the tour."),
    ] = None,
    registry: RegistryOption = None,
    server: ServerOption = None,
    message: Annotated[
        str | None, typer.Option("--message", "-m", metavar="TEXT", help="Run this one turn, and leave.")
    ] = None,
    sly_data: Annotated[
        str, typer.Option(metavar="JSON", help="An object for tools and middleware, hidden from models.")
    ] = "{}",
    trace: Annotated[bool, typer.Option("--trace", help="Show messages, tool calls and middleware.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON event a line.")] = False,
    history: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar=PREFIX + "HISTORY", help="Keep what you type in this file."),
    ] = None,
    tls: TlsOption = False,
    tls_ca: TlsCaOption = None,
    api_key: ApiKeyOption = None,
) -> None:
    """Chat with a network.

    Without --server, a private server runs for as long as the chat. In a pipe, each line is a turn.
    """
    import asyncio

    from neuro_net.cli.choice import choose
    from neuro_net.console.conversation import Conversation
    from neuro_net.console.piped import chat_in_pipe
    from neuro_net.console.screen import ScreenView
    from neuro_net.console.terminal import Terminal, claim_terminal
    from neuro_net.console.views import JsonView, View

    target = Target(registry, server, tls_ca or tls, api_key)
    given_sly_data = _parse_sly_data(sly_data)

    async def converse(terminal: Terminal) -> Exit:
        view = (JsonView if json else ScreenView if terminal.is_screen else View)(terminal)
        interactive = message is None and isinstance(view, ScreenView) and os.isatty(0)
        async with target.connect() as connection:
            info = await choose(network, connection, terminal, may_ask=interactive)
            if info is None:
                return Exit.DONE
            conversation = Conversation(connection.client, info.name, view, given_sly_data, trace)
            if interactive:
                from neuro_net.console.interactive import chat_at_terminal

                await chat_at_terminal(conversation, info, history)
                return Exit.DONE
            failure = await (chat_in_pipe(conversation) if message is None else conversation.say(message))
            return Exit.of(failure.code) if failure else Exit.DONE

    with claim_terminal() as terminal:
        try:
            code = asyncio.run(converse(terminal))
        except KeyboardInterrupt:
            code = Exit.INTERRUPTED
    # Python would wait at exit for a cancelled tool that is still busy in its thread.
    last_resort = Timer(_CLEAN_UP_SECONDS, os._exit, [code])
    last_resort.daemon = True
    last_resort.start()
    raise typer.Exit(code)


def _parse_sly_data(text: str) -> "Json":
    from neuro_net import jsonish

    try:
        value = jsonish.loads(os.fsencode(text))
    except ValueError as error:
        raise ConfigError(f"--sly-data is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise ConfigError('--sly-data must be a JSON object, such as {"user": "kim"}')
    return value
