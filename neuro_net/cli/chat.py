"""`neuro-net chat`."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from threading import Timer
from typing import TYPE_CHECKING, Annotated

import typer

from neuro_net.cli.decisions import (
    AnswerOption,
    ApproveOption,
    EditOption,
    ReasonOption,
    RejectOption,
    read_decisions,
)
from neuro_net.cli.exits import Exit
from neuro_net.cli.target import (
    ApiKeyOption,
    RegistryOption,
    ServerOption,
    StoreOption,
    Target,
    TlsCaOption,
    TlsOption,
)
from neuro_net.config.settings import PREFIX
from neuro_net.errors import Code, ConfigError, TurnError

if TYPE_CHECKING:
    from neuro_net.client import Client
    from neuro_net.console.terminal import Terminal
    from neuro_net.descriptions import Session
    from neuro_net.events import Decision, Json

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
    attach: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Send this with the first message. Repeatable.")
    ] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Continue this session, which is made if it is new.")
    ] = None,
    approve: ApproveOption = None,
    reject: RejectOption = None,
    reason: ReasonOption = None,
    edit: EditOption = None,
    answer: AnswerOption = None,
    sly_data: Annotated[
        str, typer.Option(metavar="JSON", help="An object for tools and middleware, hidden from models.")
    ] = "{}",
    trace: Annotated[bool, typer.Option("--trace", help="Show messages, tool calls and middleware.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON event a line.")] = False,
    history: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar=PREFIX + "HISTORY", help="Keep what you type in this file."),
    ] = None,
    store: StoreOption = None,
    tls: TlsOption = False,
    tls_ca: TlsCaOption = None,
    api_key: ApiKeyOption = None,
) -> None:
    """Chat with a network.

    Without --server, a private server runs for as long as the chat. In a pipe, each line is a turn.
    """
    import asyncio

    from neuro_net.console.objects import parse_object
    from neuro_net.console.terminal import claim_terminal

    target = Target(registry, server, tls_ca or tls, api_key, store)
    decisions = read_decisions(approve or [], reject or [], reason, edit, answer)
    if decisions and message is not None:
        raise ConfigError("give -m or answers to approvals, not both")
    if decisions and attach:
        raise ConfigError("--attach needs a message, and answers to approvals have none")
    data = parse_object(sly_data, "--sly-data")
    asked = _Asked(network, session, message, decisions, data, trace, json, history, attach or [])

    with claim_terminal() as terminal:
        try:
            code = asyncio.run(_converse(asked, target, terminal))
        except KeyboardInterrupt:
            code = Exit.INTERRUPTED
    # Python would wait at exit for a cancelled tool that is still busy in its thread.
    last_resort = Timer(_CLEAN_UP_SECONDS, os._exit, [code])
    last_resort.daemon = True
    last_resort.start()
    raise typer.Exit(code)


@dataclass(frozen=True, repr=False)
class _Asked:
    network: str | None
    session: str | None
    message: str | None
    decisions: "list[Decision]"
    sly_data: "Json"
    trace: bool
    json: bool
    history: Path | None
    attachments: list[str]


async def _converse(asked: _Asked, target: Target, terminal: "Terminal") -> Exit:
    from neuro_net.cli.choice import choose
    from neuro_net.client import is_nats
    from neuro_net.console.conversation import Conversation, new_session_id
    from neuro_net.console.piped import chat_in_pipe
    from neuro_net.console.screen import ScreenView
    from neuro_net.console.views import JsonView, View

    view = (JsonView if asked.json else ScreenView if terminal.is_screen else View)(terminal)
    one_turn = asked.message is not None or bool(asked.decisions)
    interactive = not one_turn and isinstance(view, ScreenView) and os.isatty(0)
    session_id = new_session_id() if interactive and asked.session is None else asked.session
    async with target.connect() as connection:
        name, client = asked.network, connection.client
        command, on_mesh = target.chat_command(), is_nats(client.address)
        if on_mesh and name:  # There, a session or an approval is looked for at the network last named.
            await choose(name, connection, terminal, may_ask=False)
        if not asked.decisions:  # An approval's id leads to its network.
            resumed = await _existing(client, asked.session) if interactive or name is None else None
            if resumed and name not in (None, resumed.network):
                raise ConfigError(f"the session '{resumed.id}' is with the network '{resumed.network}'")
            info = await choose(
                resumed.network if resumed else name, connection, terminal, may_ask=interactive
            )
            if info is None:
                return Exit.DONE
            name = info.name
        if on_mesh and name:
            command += f" {shlex.quote(name)}"
        conversation = Conversation(
            client, name or "", view, asked.sly_data, asked.trace, command, session_id
        )
        for path in asked.attachments:
            conversation.attach(path)
        if interactive:
            from neuro_net.console.interactive import chat_at_terminal

            assert info
            await chat_at_terminal(conversation, info, resumed, asked.history)
            return Exit.DONE
        if one_turn:
            failure = await conversation.say(asked.message or "", asked.decisions)
        else:
            failure = await chat_in_pipe(conversation)
        if failure:
            return Exit.of(failure.code)
        conversation.tell_how_to_answer()
        return Exit.WAITING if conversation.pending else Exit.DONE


async def _existing(client: "Client", id: str | None) -> "Session | None":
    try:
        return None if id is None else await client.session(id)
    except TurnError as error:
        if error.code is not Code.NOT_FOUND:
            raise
        return None
