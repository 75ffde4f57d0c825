"""Markdown that is safe to show, and cheap to show while it is still being written."""

from collections.abc import Iterator
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from neuro_net.console.printable import printable

# Rich leaves out HTML, link definitions and an image's address. Unparsed, they show as written.
_PARSER = MarkdownIt("js-default").disable(["reference", "image"])
_DEEPEST = 16
"""Past this nesting, indentation would leave no room for the text."""
_SHORT = 4000
"""How many characters a frame may always parse and draw."""


class _Heading(Heading):
    LEVEL_ALIGN: ClassVar = {}


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"  # The default cuts long cells short.
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }


def markdown(text: str) -> RenderableType:
    text = printable(text)
    blocks = _PARSER.parse(text)
    if any(block.level > _DEEPEST for block in blocks):
        return Text(text)
    for block in blocks:
        if block.children:
            block.children = list(_shown(block.children))
    shown = _Markdown("", hyperlinks=False)  # A link shows its address, and is never an OSC 8 code.
    shown.parsed = blocks
    return shown


def _shown(inline: list[Token]) -> Iterator[Token]:
    for token in inline:
        token.content = printable(token.content)  # Again, now that entities and %1B are decoded.
        if token.type == "softbreak":
            token.type = "hardbreak"  # Models break lines on purpose: addresses, verse.
        if token.markup != "autolink":  # Its text is its address, which need not show twice.
            yield token


class Draft:
    """An answer as it streams in. Each finished block is handed over once, so the cost is linear."""

    def __init__(self) -> None:
        self._settled: list[str] = []
        self._open = ""
        self._arrived: list[str] = []
        self._parse_at = 0

    def add(self, text: str) -> None:
        self._arrived.append(printable(text))

    @property
    def settled(self) -> str:
        """All that has been handed over."""
        return "".join(self._settled)

    @property
    def unsettled(self) -> str:
        if self._arrived:
            self._open += "".join(self._arrived)
            self._arrived.clear()
        return self._open

    def take_finished(self) -> str:
        """Hand over the blocks that no later text can change."""
        text = self.unsettled
        if len(text) < self._parse_at:
            return ""
        lines = text.split("\n")[:-1]  # A line's start may look like a new block, and then not be one.
        blocks = _PARSER.parse("\n".join(lines))
        last = max((block.map[0] for block in blocks if block.level == 0 and block.map), default=0)
        return self._take(sum(len(line) + 1 for line in lines[:last]))

    def take_all(self) -> str:
        return self._take(len(self.unsettled))

    def _take(self, length: int) -> str:
        taken, self._open = self._open[:length], self._open[length:]
        self._settled.append(taken)
        # A long block is parsed again only when it has grown by a share of its length.
        self._parse_at = len(self._open) * 9 // 8 if len(self._open) > _SHORT else 0
        return taken

    def preview(self) -> RenderableType:
        """The block being written; of a long one, its end as plain text."""
        text = self.unsettled
        return markdown(text) if len(text) <= _SHORT else Text(text[-_SHORT:])
