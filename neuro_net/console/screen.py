"""How a turn's events are shown to a person.

Finished blocks of the answer are printed once and scroll away. Only a region that fits the screen is
redrawn: the block being written, and who is working.
"""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from neuro_net.console.markdown import Draft, markdown
from neuro_net.console.printable import one_line, printable
from neuro_net.console.terminal import Terminal, echo_off
from neuro_net.console.views import View, indented, path
from neuro_net.events import Error, Event, Final, Message, MiddlewareRun, Progress, Token, ToolCall

_FRAME_SECONDS = 0.08


class ScreenView(View):
    wants_activity = True

    def __init__(self, terminal: Terminal) -> None:
        super().__init__(terminal)
        self._console = terminal.out
        self._live = Live(
            console=terminal.out,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._spinner = Spinner("dots", style="cyan")

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._draft = Draft()
        self._draft_is_over = False
        self._printed = False
        self._held: list[Event] = []
        self._working: list[tuple[str, ...]] = []
        self._began = time.monotonic()
        with echo_off(), self._live:
            self._frame()
            try:
                yield
            finally:
                self._next_frame.cancel()
                self._end_draft()
                self._live.update(Text())

    def show(self, event: Event) -> None:
        match event:
            case Token(text=text):
                if self._draft_is_over:
                    self._draft, self._draft_is_over = Draft(), False
                self._draft.add(text)
            case Progress(structure={"activity": "started"}, text=""):
                self._working.append(event.origin)
                self._end_draft()  # What a model writes before it calls a tool is not yet the answer.
            case Progress(structure={"activity": "finished"}, text=""):
                if event.origin in self._working:
                    self._working.remove(event.origin)
            case Final(approvals=approvals) if approvals:
                self._end_draft()
            case Final():
                self._finish(event)
            case Error() | ToolCall():
                self._end_draft()
                super().show(event)
            case Message() | MiddlewareRun() if self._draft.unsettled:
                self._held.append(event)  # It would land between two blocks of the answer.
            case _:
                super().show(event)

    def _end_draft(self) -> None:
        self._print(self._draft.take_all())
        self._draft_is_over = True
        for event in self._held:
            super().show(event)
        self._held.clear()

    def _finish(self, final: Final) -> None:
        """Print what the screen still lacks of the final text, whatever the tokens said."""
        answer, shown = printable(final.text), self._draft.settled.strip()
        unshown = self._draft.take_all()
        if answer.lstrip().startswith(shown):
            self._print(answer.lstrip().removeprefix(shown) if shown else answer)
        elif final.structure is not None and _is_cut_from(self._draft.settled, answer):
            self._print(unshown)
            return  # The structure stands amid the text, where the model wrote it.
        elif self._draft.settled.rstrip().endswith(answer.strip()):
            self._print(min(unshown.rstrip(), answer, key=len))
        else:
            if not self._draft_is_over:
                self.terminal.note("\nThe text above was a draft. The answer:")
            self._print(answer)
        if final.structure is not None:
            self._print(f"```json\n{indented(final.structure)}\n```")

    def _frame(self) -> None:
        self._next_frame = asyncio.get_running_loop().call_later(_FRAME_SECONDS, self._frame)
        with self._console:  # One write, so that nothing flickers.
            self._print(self._draft.take_finished())
            preview = self._lines(self._draft.preview())
            room = max(self._console.height - 4, 1)
            above = [Text()] if self._printed and preview else []
            self._live.update(Group(*above, *preview[-room:], self._status()), refresh=True)

    def _status(self) -> Text:
        callers = {origin[:-1] for origin in self._working}
        busy = ", ".join(path(origin) for origin in dict.fromkeys(self._working) if origin not in callers)
        seconds = time.monotonic() - self._began
        mark = self._spinner.render(seconds)
        assert isinstance(mark, Text)
        label = f" {one_line(busy) or 'working'}  {seconds:.0f}s"
        return Text.assemble(mark, (label, "dim"), no_wrap=True, overflow="ellipsis")

    def _print(self, source: str) -> None:
        if lines := self._lines(markdown(source)) if source.strip() else None:
            self._live.update(self._status(), refresh=True)  # Or the preview would show these lines again.
            self._console.print(Group(*([Text()] if self._printed else []), *lines))
            self._printed = True

    def _lines(self, renderable: RenderableType) -> list[Text]:
        """Lay out without Rich's padding, which would be copied with the text and wrap on a resize."""
        lines = [
            Text.assemble(*((part.text, part.style or "") for part in line), no_wrap=True)
            for line in self._console.render_lines(renderable, pad=False)
        ]
        for line in lines:
            line.rstrip()
        filled = [number for number, line in enumerate(lines) if line]
        return lines[filled[0] : filled[-1] + 1] if filled else []


def _is_cut_from(whole: str, rest: str) -> bool:
    """Whether `rest` is `whole` less one stretch, white space aside."""
    whole, rest = "".join(whole.split()), "".join(rest.split())
    return whole.endswith(rest.removeprefix(os.path.commonprefix([whole, rest])))  # noqa: RUF071
