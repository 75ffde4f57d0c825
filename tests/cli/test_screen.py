"""What stays on the screen after a turn. Off a terminal, the live region draws nothing."""

import asyncio
import io
import random
import re

import pytest

from neuro_net.console import markdown, screen
from neuro_net.console.terminal import Terminal
from neuro_net.errors import Code
from neuro_net.events import Error, Final, Message, Progress, Token, ToolResult

BLOCKS = [
    "# Title",
    "Some *plain* words.",
    "two\nlines",
    "Heading\n---",
    "- a\n- b\n\n  more of b",
    "1. one\n\n2. two",
    "```python\nx = 1\n\n# not a title\n```",
    "    indented\n\n    code",
    "> quoted\n>\n> twice",
    "| a | b |\n|---|---|\n| 1 | 2 |",
]
STARTED = Progress(origin=("desk", "count"), structure={"activity": "started"})


class Tty(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def a_frame_for_each_event(monkeypatch):
    monkeypatch.setattr(screen, "_FRAME_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLUMNS", "60")


async def shown(*events, file=io.StringIO):
    output = file()
    view = screen.ScreenView(Terminal(output, output))
    with view.turn():
        for event in events:
            view.show(Token(text=event) if isinstance(event, str) else event)
            await asyncio.sleep(0)
            await asyncio.sleep(0)
    return output.getvalue()


@pytest.mark.parametrize("seed", range(20))
async def test_an_answer_looks_the_same_however_it_is_split(seed):
    chance = random.Random(seed)
    text = "\n\n".join(chance.sample(BLOCKS, 6))
    cuts = sorted(chance.sample(range(len(text)), 30))
    tokens = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert await shown(*tokens, Final(text=text)) == await shown(Final(text=text))


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (["Looking.", STARTED, "Found.", Final(text="Found.")], "Looking.\n\nFound.\n"),
        (["Looking.", STARTED, Final(text="Found.")], "Looking.\n\nFound.\n"),
        (["Found.", STARTED, Final(text="Found.")], "Found.\n"),
        (["A\n\nB\n", Message(role="note", text="n"), Final(text="A\n\nB")], "A\n\nB\n[note] n\n"),
        (["A\n\n{}\n\nB\n", Final(text="A\nB", structure={})], "A\n\n{}\n\nB\n"),
        (["A draft.", Final(text="Found.")], "Found.\n"),
        (["A\n\nB\n", "C", Final(text="A\n\nD")], "A\n\nD\n"),
        (["A\n\nB\n", "C", Final(text="B\nC")], "A\n\nB\nC\n"),
        (["A\n\nB\n", "C", Final(text="D")], "A\n\nThe text above was a draft. The answer:\n\nD\n"),
        (["Yes\n\nOr\n", "No", Final(text="No")], "Yes\n\nNo\n"),
        (['A\n\n```json\n{"n": 1}\n```', Final(text="A", structure={"n": 1})], 'A\n\n{\n  "n": 1\n}\n'),
    ],
)
async def test_the_screen_ends_with_the_final_text_once(events, expected):
    assert await shown(*events) == expected


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Use List<String> or </kbd>.", "Use List<String> or </kbd>."),
        ("<div>\nhidden\n</div>", "<div>\nhidden\n</div>"),
        ("[bold red]text[/] :smile:", "[bold red]text[/] :smile:"),
        ("[docs](https://example.com/a)", "docs (https://example.com/a)"),
        ("![chart](https://example.com/a.png)", "https://example.com/a.png"),
        ("See [1].\n\n[1]: https://example.com", "[1]: https://example.com"),
        ("| a |\n|---|\n| " + "x" * 99 + "z |", "xz"),
        ("> " * 30 + "deep", "deep"),
    ],
)
async def test_no_part_of_an_answer_is_lost(text, kept):
    assert kept in await shown(Final(text=text))


@pytest.mark.parametrize(
    "text",
    [
        "\x1b[2J\x1b]0;title\x07",
        "\x9b2J \x9d0;title\x9c \x7f\x08\x0e",
        "&#27;[2J &#x9b;2J &#x202e; &#8294; &#7; &#12;",
        "[link](https://example.com/\x1b\\) <https://example.com/%1B[2J%E2%80%AE>",
        "```\x1b[2J\n\x1b[2J\u202e\n```",
        "| &#x202e; |\n|---|\n| \x1bc |",
    ],
)
async def test_nothing_from_a_server_drives_the_terminal(text):
    output = await shown(
        Progress(origin=(text,), structure={"activity": "started"}),
        Progress(origin=(text,), text=text, structure={text: text}),
        ToolResult(id="1", tool=text, text=text),
        *text,
        Final(text=text, structure={text: text}),
        Error(code=Code.INTERNAL, message=text, error_id=text),
        file=Tty,
    )
    ours = r"\x1b\[([\d;]*m|2K|1A|\?25[hl])|[\r\n]"
    assert re.sub(ours, "", output).isprintable()


@pytest.mark.parametrize("piece", ["word ", "line\n", "- item\n", "paragraph\n\n"])
def test_the_text_parsed_grows_in_step_with_the_answer(piece, monkeypatch):
    parsed = []
    parse = markdown._PARSER.parse
    monkeypatch.setattr(markdown._PARSER, "parse", lambda text: parsed.append(len(text)) or parse(text))
    draft, frames = markdown.Draft(), 100
    for _ in range(frames):
        draft.add(piece * 60)
        draft.take_finished()
    assert sum(parsed) < 12 * frames * len(piece * 60)
