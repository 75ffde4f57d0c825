"""The process's streams, while a chat or a listing owns them."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text
from rich.theme import Theme

from neuro_net.console.printable import printable

# The terminal's own colours, on its own background, suit light and dark themes alike.
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none", "markdown.block_quote": "italic"})


class Terminal:
    """Answers go to `out`, and all else to `notes`."""

    def __init__(self, stdout: TextIO, stderr: TextIO) -> None:
        self.stdout = stdout
        self.out = _console(stdout)
        self.is_screen = stdout.isatty() and not self.out.is_dumb_terminal
        # On one screen, one console has to draw both, or notes would tear its live region.
        self.notes = self.out if self.is_screen and stderr.isatty() else _console(stderr)

    def write(self, line: str) -> None:
        """Put a line on standard output as it is."""
        print(line, file=self.stdout, flush=True)

    def note(self, text: str, style: str = "dim") -> None:
        # Wrapping is left to the terminal, so that a path or a log line can be copied whole.
        self.notes.print(Text(printable(text), style), soft_wrap=True)


def _console(file: TextIO) -> Console:
    return Console(
        file=file, force_terminal=file.isatty(), theme=_THEME, markup=False, emoji=False, highlight=False
    )


class _Asides(io.RawIOBase):
    """Turns what other code prints or logs into notes, a whole line at a time."""

    name = "<stderr>"

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._unfinished = bytearray()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        head, newline, rest = bytes(data).rpartition(b"\n")
        if newline:
            lines, self._unfinished = self._unfinished + head, bytearray()
            self._terminal.note(lines.decode(errors="replace"))
        self._unfinished += rest
        return len(data)

    def finish(self) -> None:
        if self._unfinished:
            self.write(b"\n")


@contextmanager
def claim_terminal() -> Iterator[Terminal]:
    """Keep standard output for answers from here on: a private server runs users' code in this process."""
    stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)  # For child processes and extension modules, which know nothing of sys.stdout.
    terminal = Terminal(stdout, sys.stderr)
    asides = _Asides(terminal)
    stream = io.TextIOWrapper(asides, "utf-8", "backslashreplace", write_through=True)
    with stdout, redirect_stdout(stream), redirect_stderr(stream):
        try:
            yield terminal
        finally:
            asides.finish()


@contextmanager
def echo_off() -> Iterator[None]:
    """Hold typed keys for the next prompt: their echo would move the cursor under a live region."""
    if sys.platform == "win32" or not os.isatty(0):
        yield
        return
    import termios

    before = termios.tcgetattr(0)
    termios.tcsetattr(0, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSANOW, before)
