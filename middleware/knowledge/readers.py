"""Turns a file into passages, each with its place in the file."""

import csv
import re
import threading
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, zip_longest
from pathlib import PurePath
from statistics import multimode
from typing import Any, NamedTuple

from ..retrieval import Passage

# The libraries are imported where they are used, since most starts of a server read no file.

MAX_TAGS = 1_000_000
"""In an HTML file, whose whole tree must be in memory."""

# The splitter and the Markdown parser need some twenty times their input, so they get it in windows.
_WINDOW_CHARACTERS = 2**20
_WINDOW_LINES = 10_000
_HEADING_CHARACTERS = 120
_SAMPLE_ROWS = 200
_FRONT_MATTER = re.compile(r"---\n[\w-]+:.*?\n---(?=\n|$)", re.DOTALL)
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?\n')
_LINE = re.compile(r".*\n|.+")
_pdfium = threading.Lock()  # It is not safe in two threads at once.

warnings.filterwarnings(
    "ignore", "The input passed in on this line looks more like|It looks like you're using an HTML"
)


class UnreadableError(Exception):
    """Says what is wrong with a file, and quotes nothing of it."""


class Part(NamedTuple):
    """A stretch of a file that no passage crosses."""

    text: str
    line: int | None = None
    heading: str = ""
    page: int | None = None


@dataclass(frozen=True)
class Reader:
    passage_size: int
    encoding: str

    def passages(self, name: str, data: bytes) -> Iterator[Passage]:
        from langchain_text_splitters import RecursiveCharacterTextSplitter

        splitter = RecursiveCharacterTextSplitter(
            ["\n\n", "\n", ". ", "\u3002", " ", ""],
            keep_separator="end",
            chunk_size=self.passage_size,
            chunk_overlap=0,
        )
        path = PurePath(name)
        for part in FORMATS[path.suffix.lower()](data, self.encoding):
            line, done = part.line, 0
            for text in chain.from_iterable(map(splitter.split_text, _windows(part.text))):
                start = part.text.index(text, done)
                line = line and line + part.text.count("\n", done, start)
                last = line and line + text.count("\n")
                yield Passage(name, text, _place(part, line, last), f"{path.stem} {part.heading}")
                line, done = last, start + len(text)


def _windows(text: str) -> Iterator[str]:
    start = 0
    while (end := start + _WINDOW_CHARACTERS) < len(text):
        gaps = (text.rfind(each, end - _WINDOW_CHARACTERS // 2, end) for each in ("\n\n", "\n", " "))
        end = next((at for at in gaps if at >= 0), end)
        yield text[start:end]
        start = end
    yield text[start:]


def _place(part: Part, first: int | None, last: int | None) -> str:
    if part.page:
        return f"page {part.page}"
    lines = "" if not first else f"line {first}" if first == last else f"lines {first}-{last}"
    return ", ".join(filter(None, (part.heading, lines)))


def _decoded(data: bytes, encoding: str, *, is_html: bool = False) -> str:
    from bs4.dammit import EncodingDetector, UnicodeDammit

    declared = is_html and EncodingDetector.find_declared_encoding(data, is_html=True)
    candidates = ["utf-8", declared or encoding]
    text = (UnicodeDammit(data, user_encodings=candidates).unicode_markup or "") if data else ""
    if text.count("\0") > 1 + len(text) // 1000:  # A stray one is common in exports.
        raise UnreadableError("it is not text")
    return _tidy(text.replace("\0", ""))


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def _plain(data: bytes, encoding: str) -> Iterator[Part]:
    yield Part(_decoded(data, encoding), 1)


def _markdown(data: bytes, encoding: str) -> Iterator[Part]:
    return _sections(_decoded(data, encoding))


def _sections(text: str) -> Iterator[Part]:
    lines, matter = text.split("\n"), _FRONT_MATTER.match(text)
    above: dict[str, str] = {}
    start = body = 0
    # The last line of front matter would make a heading of it.
    for heading in _headings(lines, matter[0].count("\n") + 1 if matter else 0):
        # A heading with nothing but a subheading under it joins that one's section.
        if any(map(str.strip, lines[body : heading.start])) or heading.tag <= max(above, default=""):
            yield Part("\n".join(lines[start : heading.start]), start + 1, " > ".join(above.values()))
            start = heading.start
        above = {tag: title for tag, title in above.items() if tag < heading.tag}
        above[heading.tag], body = " ".join(heading.title.split())[:_HEADING_CHARACTERS], heading.end
    yield Part("\n".join(lines[start:]), start + 1, " > ".join(above.values()))


class _Heading(NamedTuple):
    tag: str
    title: str
    start: int
    end: int


def _headings(lines: list[str], first: int) -> Iterator[_Heading]:
    from markdown_it import MarkdownIt

    parser = MarkdownIt().disable("inline")
    while first < len(lines):
        tokens: list[Any] = parser.parse("\n".join(lines[first : first + _WINDOW_LINES]))
        done = _WINDOW_LINES
        if first + done < len(lines):  # Its last block may go on, so the next window begins there.
            done = max((each.map[0] for each in tokens if each.map and not each.level), default=0) or done
        for token, title in pairwise(tokens):
            if token.type == "heading_open" and token.map[0] < done:
                yield _Heading(token.tag, title.content, first + token.map[0], first + token.map[1])
        first += done


def _html(data: bytes, encoding: str) -> Iterator[Part]:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    if data.count(b"<") > MAX_TAGS:
        raise UnreadableError(f"it has more than {MAX_TAGS:,} tags")
    page = BeautifulSoup(_decoded(data, encoding, is_html=True), "html.parser")
    for unseen in page(["script", "style", "template", "svg", "nav"]):
        unseen.decompose()
    if title := page.title:  # Alone, it would be a passage that matches well and says nothing.
        if page.h1:
            title.decompose()
        else:
            title.name = "h1"
    converter = MarkdownConverter(
        heading_style="atx", strip=["a", "img"], escape_asterisks=False, escape_underscores=False, wrap=True,
        wrap_width=None,
    )  # fmt: skip
    return (part._replace(line=None) for part in _sections(_tidy(converter.convert_soup(page))))


def _table(data: bytes, encoding: str) -> Iterator[Part]:
    """Each row is a passage that names its columns."""
    text = _decoded(data, encoding)
    if declared := _DECLARED_DELIMITER.match(text):
        text = text[declared.end() - 1 :]
    delimiter = declared[1] if declared else max("\t;,|", key=lambda each: _regularity(text, each))
    rows = _rows(text, delimiter)
    sample = list(islice(rows, _SAMPLE_ROWS))
    first = _header([cells for _, cells in sample])
    for at, (line, cells) in enumerate(chain(sample, rows)):
        names = sample[first][1] if at > first else []
        pairs = (f"{name}: {cell}" if name else cell for name, cell in zip_longest(names, cells) if cell)
        if at != first or len(sample) == first + 1:
            yield Part(" | ".join(pairs), line)


def _header(rows: list[list[str]]) -> int:
    """Titles and notes above it are narrower or emptier than a usual row. It may leave one name blank."""
    widths = [max(at for at, cell in enumerate(cells, 1) if cell) for cells in rows]
    filled = [sum(map(bool, cells)) for cells in rows]
    width, count = (max(multimode(each), default=0) for each in (widths, filled))
    return next((at for at in range(len(rows)) if widths[at] >= width and filled[at] >= count - 1), 0)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = (each[0] for each in _LINE.finditer(text))
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            if any(cells := [" ".join(cell.split()) for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:  # It is not strict, and has no other complaint about tidied text.
        raise UnreadableError(f"a cell has more than {csv.field_size_limit():,} characters") from None


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """How many rows this delimiter splits into the same number of cells, and into how many."""
    widths = Counter(len(cells) for _, cells in islice(_rows(text[:100_000], delimiter), _SAMPLE_ROWS))
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _pdf(data: bytes, encoding: str) -> Iterator[Part]:
    import pypdfium2  # type: ignore[import-untyped]

    try:
        with _pdfium, pypdfium2.PdfDocument(data) as document:
            pages = [page.get_textpage().get_text_bounded() for page in document]
    except pypdfium2.PdfiumError as error:
        raise UnreadableError(str(error)) from None
    if not any(map(str.strip, pages)):
        raise UnreadableError("it holds no text; a scan needs OCR first")
    for number, text in enumerate(pages, 1):
        yield Part(_tidy(re.sub("[\x02\ufffe]", "", text)), page=number)  # PDFium's marks of a broken word


FORMATS: dict[str, Callable[[bytes, str], Iterator[Part]]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), _plain),
    **dict.fromkeys((".html", ".htm"), _html),
    **dict.fromkeys((".csv", ".tsv"), _table),
    ".pdf": _pdf,
}
