"""A conversation with one network, and the commands that steer it."""

import os
import secrets
import shlex
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from rich import box
from rich.table import Table

from neuro_net.client import Client
from neuro_net.console.printable import one_line
from neuro_net.console.views import View, describe_approval
from neuro_net.errors import ConfigError, TurnError
from neuro_net.events import Approval, Attachment, Decision, Error, Final, Json, Usage

COMMANDS = {
    "/help": "Show this help.",
    "/new": "Start a new conversation.",
    "/approvals": "Answer the approvals that are waiting.",
    "/attach": "Send the file named after it with your next message.",
    "/trace": "Show or hide messages, tool calls and middleware.",
    "/usage": "Show this conversation's model calls, tokens and cost.",
    "/quit": "Leave.",
}
_KEYS = {
    "Ctrl-C": "Cancel the turn, or clear the line.",
    "Ctrl-D": "Leave.",
    "Alt-Enter": "Break the line.",
    "Tab": "Complete a command or a sample question.",
    "Up, Ctrl-R": "Recall or search earlier messages.",
}


@dataclass
class Conversation:
    client: Client
    network: str
    view: View
    given_sly_data: Json = field(repr=False)
    trace: bool
    command: str
    """The one that reaches this conversation's server again."""
    session_id: str | None = None

    def __post_init__(self) -> None:
        self._uses_sessions = self.session_id is not None
        self._begin(self.session_id)

    def _begin(self, session_id: str | None) -> None:
        self.session_id, self.is_stored = session_id, False
        self.pending: Sequence[Approval] = ()
        self._sly_data = dict(self.given_sly_data)
        self._chat_context: Json | None = None
        self._usage = Usage()
        self._attachments: list[Attachment] = []

    async def say(self, text: str, decisions: Sequence[Decision] = ()) -> Error | None:
        """Run one turn. One that fails or is cancelled leaves the conversation as it was."""
        attachments: list[Attachment] = []
        if not decisions:  # For one message only: a file that is refused would fail every later one.
            attachments, self._attachments = self._attachments, []
        events = self.client.stream(
            self.network,
            text,
            sly_data=self._sly_data,
            chat_context=self._chat_context,
            session_id=self.session_id,
            decisions=decisions,
            attachments=attachments,
            trace=self.trace,
            activity=self.view.wants_activity,
        )
        with self.view.turn():
            async with aclosing(events):
                async for event in events:
                    self.view.show(event)
        if isinstance(event, Error):
            if attachments:
                self.view.terminal.note("Its files are no longer attached.")
            return event
        assert isinstance(event, Final)
        self._sly_data |= event.sly_data
        self._chat_context = event.chat_context or None
        self.session_id, self.pending = event.session_id, event.approvals
        self.is_stored = event.session_id is not None
        if not event.approvals:  # A resumed turn's usage includes what it used before the pause.
            self._usage.add(event.usage)
        return None

    def attach(self, path: str) -> None:
        """Raises ConfigError."""
        try:
            self._attachments.append(Attachment.of(os.path.expanduser(path)))  # noqa: PTH111 - never raises
        except OSError as error:
            raise ConfigError(f"cannot attach {path}: {error.strerror}") from None

    async def refresh(self) -> None:
        """After a failure, only the server knows what is still waiting."""
        try:
            self.pending = (await self.client.session(self.session_id or "")).approvals
        except TurnError:
            self.pending = ()

    def tell_how_to_answer(self) -> None:
        note = self.view.terminal.note
        for each in self.pending:
            note(describe_approval(each), "yellow")
            note(f"To approve: {self.command} --approve {each.id}", "none")
            note(f"To reject:  {self.command} --reject {each.id} --reason TEXT", "none")

    def tell_how_to_resume(self) -> None:
        if self.session_id and self.is_stored:
            self.view.terminal.note(f"To resume: {self.command} --session {shlex.quote(self.session_id)}")

    def obey(self, command: str) -> None:
        """Carry out any of COMMANDS but /quit. Raises ConfigError."""
        terminal = self.view.terminal
        name, _, rest = command.partition(" ")
        match name:
            case "/attach":
                if not (path := rest.strip().strip("'\"")):
                    raise ConfigError("name a file after /attach")
                self.attach(path)
                terminal.note("It will go with your next message.")
            case "/help":
                for name, meaning in (COMMANDS | _KEYS).items():
                    terminal.note(f"{name:<12}{meaning}", "none")
            case "/new":
                self.tell_how_to_resume()
                self._begin(new_session_id() if self._uses_sessions else None)
                terminal.note("This is a new conversation.")
            case "/approvals":
                self.tell_how_to_answer()
                if not self.pending:
                    terminal.note("No approval is waiting.")
            case "/trace":
                self.trace = not self.trace
                terminal.note(f"Trace is {'on' if self.trace else 'off'}.")
            case "/usage":
                terminal.notes.print(_usage_table(self._usage))


def is_command(line: str) -> bool:
    return line in COMMANDS or line.startswith("/attach ")


def new_session_id() -> str:
    return secrets.token_hex(6)


def _usage_table(total: Usage) -> Table:
    table = Table("Agent", box=box.SIMPLE, show_edge=False, pad_edge=False)
    for heading in ("Model calls", "Tokens in", "Tokens out", "Cost"):
        table.add_column(heading, justify="right")
    for name, usage in (*total.agents.items(), ("Total", total)):
        counts = (f"{count:,}" for count in (usage.model_calls, usage.input_tokens, usage.output_tokens))
        cost = f"${usage.cost:.4f}" if usage.cost else "-"  # Zero may stand for an unknown price.
        table.add_row(one_line(name), *counts, cost, style="bold" if usage is total else None)
    return table
