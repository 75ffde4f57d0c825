"""The text that a reader of a web page would see."""

import re
from html.parser import HTMLParser

_UNSEEN = {"script", "style", "template", "svg"}
_BLOCKS = re.compile(
    r"address|article|aside|blockquote|br|caption|d[dlt]|div|figcaption|footer|form|h[1-6r]|header|li|main|nav"
    r"|[ou]l|option|p|pre|section|summary|table|title|tr"
)


def text_of_html(html: str) -> str:
    reader = _Reader()
    # A last tag flushes the text. `close` would too, but takes quadratic time on unfinished tags.
    reader.feed(html + "<br>")
    return "".join(reader.pieces).strip()


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces = ["\n"]
        self._open = dict.fromkeys((*_UNSEEN, "pre"), 0)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._boundary(tag, 1)
        if tag in ("td", "th") and not self.pieces[-1].endswith("\n"):
            self.handle_data(" | ")

    def handle_endtag(self, tag: str) -> None:
        self._boundary(tag, -1)

    def handle_data(self, data: str) -> None:
        if not self._open["pre"]:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if self.pieces[-1][-1].isspace() else data
        if data and not any(self._open[tag] for tag in _UNSEEN):
            self.pieces.append(data)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Browsers take `<![...>` for a comment, where Python's parser may raise."""
        return self.parse_bogus_comment(i)

    def _boundary(self, tag: str, step: int) -> None:
        if tag in self._open:
            self._open[tag] = max(0, self._open[tag] + step)
        if _BLOCKS.fullmatch(tag) and not self.pieces[-1].endswith("\n"):
            self.pieces[-1] = self.pieces[-1].rstrip(" ") + "\n"
