"""Sends an agent's words to the client as they are written, where its middleware allows."""

from neuro_net.context import OutputFilter
from neuro_net.events import Token
from neuro_net.runtime.frame import Frame


class TokenStream:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._filters: list[OutputFilter] = []
        self._sent: list[str] = []

    def start_reply(self) -> None:
        self._filters = self._frame.filters()

    def feed(self, text: str) -> None:
        for each in self._filters:
            text = each.feed(text)
        self._send(text)

    def end_reply(self, *, is_answer: bool) -> None:
        rest = ""
        for each in self._filters:
            rest = each.feed(rest) + each.flush()
        self._send(rest)
        if self._sent and not is_answer:
            self.end_paragraph()

    def end_paragraph(self) -> None:
        self._send("\n\n")
        self._sent.clear()

    @property
    def started(self) -> bool:
        return bool(self._sent)

    def finish(self, answer: str, shown: str) -> None:
        """Send what the client still lacks: all of `shown` if tokens were held back."""
        sent = "".join(self._sent)
        if not sent:
            self._send("" if answer in self._frame.said else shown)
        elif answer.startswith(sent):
            self._send(answer[len(sent) :])

    def _send(self, text: str) -> None:
        if text:
            self._sent.append(text)
            self._frame.run.emit(Token(origin=self._frame.origin, text=text))
