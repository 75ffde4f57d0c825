"""A chat with a person at a terminal."""

import asyncio
import os
import re
import signal
from contextlib import redirect_stdout
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app_session
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.patch_stdout import StdoutProxy
from rich.text import Text

from neuro_net.console.conversation import COMMANDS, Conversation
from neuro_net.console.printable import one_line
from neuro_net.console.terminal import Terminal
from neuro_net.descriptions import NetworkInfo
from neuro_net.errors import ConfigError, did_you_mean


async def chat_at_terminal(conversation: Conversation, info: NetworkInfo, history: Path | None) -> None:
    terminal = conversation.view.terminal
    samples = _sample_queries(info)
    prompt = _Prompt(terminal, [*samples, *COMMANDS], _open_history(history))
    _greet(terminal, info, samples)
    while (text := await prompt.read()) is not None and (word := text.strip()) != "/quit":
        if word in COMMANDS:
            conversation.obey(word)
        elif re.fullmatch(r"/\w*", word):
            terminal.note(f"There is no command {word}{did_you_mean(word, COMMANDS) or '; see /help.'}")
        elif word:
            await _say_unless_interrupted(conversation, text)
        else:
            continue
        terminal.out.line()


async def choose_network(terminal: Terminal, networks: list[NetworkInfo]) -> str | None:
    """Ask for one of the networks, by number or name. None means that the person left."""
    names = [network.name for network in networks]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    for number, network in zip(by_number, networks, strict=True):
        row = Text.assemble(
            f"{number:>3}  ", (one_line(network.name), "bold"), (f"  {one_line(network.description)}", "dim")
        )
        terminal.out.print(row, no_wrap=True, overflow="ellipsis")
    prompt = _Prompt(terminal, list(map(one_line, names)), InMemoryHistory())
    while (answer := await prompt.read("Which network? ", leave_on_interrupt=True)) is not None:
        if (name := answer.strip()) in names or name in by_number:
            return name if name in names else by_number[name]
        terminal.note(f"Type a number or a name{did_you_mean(name, names) or '.'}")
    return None


class _Prompt:
    def __init__(self, terminal: Terminal, completions: list[str], history: History) -> None:
        self._console = terminal.out
        with redirect_stdout(terminal.stdout):  # prompt_toolkit keeps the stream that it first finds here.
            output = get_app_session().output
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._session: PromptSession[str] = PromptSession(
            history=history,
            completer=WordCompleter(completions, sentence=True, ignore_case=True),
            complete_while_typing=False,
            key_bindings=keys,
            enable_suspend=True,
            output=output,
        )

    async def read(self, label: str = "> ", *, leave_on_interrupt: bool = False) -> str | None:
        """Return what was typed, or None to leave."""
        stdout = self._console.file
        # Through the proxy, a log line such as that of a reload appears above what is being typed.
        with StdoutProxy(raw=True) as proxy:
            self._console.file = proxy  # type: ignore[assignment]
            try:
                return await self._session.prompt_async(
                    [("bold ansicyan", label)], set_exception_handler=False
                )
            except KeyboardInterrupt:
                return None if leave_on_interrupt else ""
            except EOFError:
                return None
            finally:
                self._console.file = stdout


async def _say_unless_interrupted(conversation: Conversation, text: str) -> None:
    loop = asyncio.get_running_loop()
    turn = asyncio.create_task(conversation.say(text))
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(turn.cancel))
    try:
        await asyncio.wait([turn])
    finally:
        signal.signal(signal.SIGINT, before)
    if turn.cancelled():
        conversation.view.terminal.note("Cancelled. This turn is not part of the conversation.", "yellow")
    else:
        turn.result()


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


def _greet(terminal: Terminal, info: NetworkInfo, samples: list[str]) -> None:
    terminal.out.print(Text(one_line(info.name), "bold cyan"))
    if info.description:
        terminal.out.print(Text(one_line(info.description)))
    if samples:
        terminal.out.print("\nTry one of these (Tab completes them):", style="dim")
        for sample in samples[:5]:
            terminal.out.print(Text(f"  {sample}"))
    terminal.out.print("\n/help lists the commands. Ctrl-C cancels a turn, and Ctrl-D leaves.\n", style="dim")
