"""Reads what a person types."""

import sys
from contextlib import redirect_stdout

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app_session
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import History
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.patch_stdout import StdoutProxy

from neuro_net.console.terminal import Terminal


class Prompt:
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

    async def read(
        self, label: str = "> ", default: str = "", *, leave_on_interrupt: bool = False
    ) -> str | None:
        """Return what was typed, or None to leave."""
        stdout = self._console.file
        # Through the proxy, a log line such as that of a reload appears above what is being typed.
        with StdoutProxy(raw=True) as proxy:
            self._console.file = proxy  # type: ignore[assignment]
            try:
                return await self._session.prompt_async(
                    [("bold ansicyan", label)], default=default, set_exception_handler=False
                )
            except KeyboardInterrupt:
                return None if leave_on_interrupt else ""
            except EOFError:
                return None
            finally:
                self._console.file = stdout

    def discard_typed(self) -> None:
        clear_typeahead(self._session.input)
        if sys.platform != "win32":
            import termios

            termios.tcflush(0, termios.TCIFLUSH)
