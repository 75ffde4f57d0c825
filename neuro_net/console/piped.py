"""A chat whose messages are the lines of standard input."""

import asyncio
from concurrent.futures import Future
from threading import Thread
from typing import TextIO

from neuro_net.console.conversation import Conversation, is_command
from neuro_net.errors import ConfigError
from neuro_net.events import Error


async def chat_in_pipe(conversation: Conversation) -> Error | None:
    """Run a turn for each line, and return the last failure."""
    failure = None
    # Not sys.stdin, which Python cannot close at exit while a thread is waiting on it.
    stdin = open(0, encoding="utf-8-sig", closefd=False)  # noqa: ASYNC230, SIM115
    while (line := await _read_line(stdin)) and line.strip() != "/quit":
        if is_command(line.strip()):
            conversation.obey(line.strip())
        elif line.strip():
            failure = await conversation.say(line.removesuffix("\n")) or failure
    return failure


async def _read_line(file: TextIO) -> str:
    """Wait in a daemon thread: the loop may run a server, and a pool's thread would hold up Ctrl-C."""
    line: Future[str] = Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        try:
            line.set_result(file.readline())
        except (UnicodeDecodeError, OSError) as error:
            line.set_exception(ConfigError(f"cannot read standard input as UTF-8 text: {error}"))

    Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(line)
