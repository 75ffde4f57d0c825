"""A chat with a person at a terminal."""

import asyncio
import os
import re
import signal
from collections.abc import Sequence
from pathlib import Path

from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from rich.text import Text

from neuro_net.console.approving import ask_for_decisions
from neuro_net.console.conversation import COMMANDS, Conversation, is_command
from neuro_net.console.printable import one_line
from neuro_net.console.prompt import Prompt
from neuro_net.console.terminal import Terminal
from neuro_net.console.views import describe_message
from neuro_net.descriptions import NetworkInfo, Session
from neuro_net.errors import ConfigError, did_you_mean
from neuro_net.events import Decision

_RECALLED_MESSAGES = 6
_RECALLED_CHARACTERS = 600


async def chat_at_terminal(
    conversation: Conversation, info: NetworkInfo, resumed: Session | None, history: Path | None
) -> None:
    terminal = conversation.view.terminal
    samples = _sample_queries(info)
    prompt = Prompt(terminal, [*samples, *COMMANDS], _open_history(history))
    _greet(terminal, info, [] if resumed else samples)
    if resumed:
        _recall(terminal, resumed)
        conversation.pending, conversation.is_stored = resumed.approvals, True
        await _settle_approvals(conversation)
    while (text := await prompt.read()) is not None and (word := text.strip()) != "/quit":
        if word == "/approvals" and conversation.pending:
            await _settle_approvals(conversation)
        elif is_command(word):
            try:
                conversation.obey(word)
            except ConfigError as error:
                terminal.note(str(error), "yellow")
        elif re.fullmatch(r"/\w*", word):
            terminal.note(f"There is no command {word}{did_you_mean(word, COMMANDS) or '; see /help.'}")
        elif word:
            await _say_unless_interrupted(conversation, text)
            await _settle_approvals(conversation)
        else:
            continue
        terminal.out.line()
    conversation.tell_how_to_resume()


async def _settle_approvals(conversation: Conversation) -> None:
    terminal, put_off = conversation.view.terminal, set[str]()
    while asked := [each for each in conversation.pending if each.id not in put_off]:
        decisions = await ask_for_decisions(terminal, asked)
        put_off |= {each.id for each in asked} - {each.id for each in decisions}
        if decisions:
            await _say_unless_interrupted(conversation, "", decisions)
    if conversation.pending:
        terminal.note("Still waiting: /approvals asks again, and a new message rejects it.", "yellow")


async def choose_network(terminal: Terminal, networks: list[NetworkInfo]) -> str | None:
    """Ask for one of the networks, by number or name. None means that the person left."""
    names = [network.name for network in networks]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    for number, network in zip(by_number, networks, strict=True):
        row = Text.assemble(
            f"{number:>3}  ", (one_line(network.name), "bold"), (f"  {one_line(network.description)}", "dim")
        )
        terminal.out.print(row, no_wrap=True, overflow="ellipsis")
    prompt = Prompt(terminal, list(map(one_line, names)), InMemoryHistory())
    while (answer := await prompt.read("Which network? ", leave_on_interrupt=True)) is not None:
        if (name := answer.strip()) in names or name in by_number:
            return name if name in names else by_number[name]
        terminal.note(f"Type a number or a name{did_you_mean(name, names) or '.'}")
    return None


async def _say_unless_interrupted(
    conversation: Conversation, text: str, decisions: Sequence[Decision] = ()
) -> None:
    loop = asyncio.get_running_loop()
    turn = asyncio.create_task(conversation.say(text, decisions))
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(turn.cancel))
    try:
        await asyncio.wait([turn])
    finally:
        signal.signal(signal.SIGINT, before)
    if turn.cancelled():
        outcome = (
            "What you approved may have run." if decisions else "This turn is not part of the conversation."
        )
        conversation.view.terminal.note(f"Cancelled. {outcome}", "yellow")
    if (turn.cancelled() or turn.result()) and conversation.pending:
        await conversation.refresh()


def _open_history(file: Path | None) -> History:
    """Messages are typed before any guard has seen them, so they reach the disk only on request."""
    if file is None:
        return InMemoryHistory()
    try:
        os.close(os.open(file, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        raise ConfigError(f"--history: cannot open {file}: {error.strerror}") from None
    return FileHistory(file)


def _sample_queries(info: NetworkInfo) -> list[str]:
    samples = info.metadata.get("sample_queries")
    return [one_line(str(sample)) for sample in samples] if isinstance(samples, list) else []


def _recall(terminal: Terminal, session: Session) -> None:
    said = [each for each in session.messages if each["role"] != "tool" and "tool_calls" not in each]
    title = f": {session.title}" if session.title else ""
    terminal.note(one_line(f"Resuming the session {session.id}{title}"), "bold")
    if len(said) > _RECALLED_MESSAGES:
        terminal.note(f"({len(said) - _RECALLED_MESSAGES} earlier messages)")
    for text in map(describe_message, said[-_RECALLED_MESSAGES:]):
        terminal.note(text if len(text) <= _RECALLED_CHARACTERS else text[:_RECALLED_CHARACTERS] + "…")
    if session.status == "interrupted":
        terminal.note("Its last turn was interrupted.", "yellow")
    terminal.out.line()


def _greet(terminal: Terminal, info: NetworkInfo, samples: list[str]) -> None:
    terminal.out.print(Text(one_line(info.name), "bold cyan"))
    if info.description:
        terminal.out.print(Text(one_line(info.description)))
    if samples:
        terminal.out.print("\nTry one of these (Tab completes them):", style="dim")
        for sample in samples[:5]:
            terminal.out.print(Text(f"  {sample}"))
    terminal.out.print("\n/help lists the commands. Ctrl-C cancels a turn, and Ctrl-D leaves.\n", style="dim")
