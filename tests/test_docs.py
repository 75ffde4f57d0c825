"""Keeps the README and docs/ true.

A page's blocks with `title="PATH"` are the files of one project, which must validate. Each untitled Python
block runs there as a program, on the scripted model. An untitled HOCON block must parse.
"""

import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from neuro_net.config.documents import read_document

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ADDRESS = re.compile(r"(?:127\.0\.0\.1|localhost):30011")
NEURO_NET = [sys.executable, "-P", "-m", "neuro_net"]


def parse(page):
    return MarkdownIt("gfm-like", {"linkify": False}).parse(page.read_text(encoding="utf-8"))


def title(block):
    found = re.search(r'title="([^"]+)"', block.info)
    return found and found[1]


def files(page):
    titled = [(title(block), block.content) for block in parse(page) if title(block)]
    assert len(dict(titled)) == len(titled), f"{page.name} gives two blocks one title"
    return dict(titled)


def untitled(language):
    return [
        pytest.param(page, block.content, id=f"{page.name}:{block.map[0] + 1}")
        for page in PAGES
        for block in parse(page)
        if block.type == "fence" and block.info.split()[:1] == [language] and not title(block)
    ]


def anchors(page):
    blocks = parse(page)
    headings = (blocks[at + 1].content for at, block in enumerate(blocks) if block.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def example(page, project, endpoint):
    """The page's project. Without networks of its own, it gets the bundled ones."""
    project.write(files(page))
    if not any(project.registries.iterdir()):
        project.registries.rmdir()
    return project.root


def run(command, folder):
    result = subprocess.run(command, cwd=folder, input="", capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def server(folder):
    command = [*NEURO_NET, "serve", "--grpc-port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield (
                next(line for line in process.stdout if line.startswith("Serving"))
                .split(" on ")[1]
                .split()[0]
            )
        finally:
            process.kill()


@pytest.mark.parametrize("page", [page for page in PAGES if files(page)], ids=lambda page: page.name)
def test_the_example_project_validates(example):
    for source in example.rglob("*.py"):
        compile(source.read_bytes(), source, "exec")
    run([*NEURO_NET, "validate"], example)


@pytest.mark.parametrize(("page", "code"), untitled("python"))
def test_python_runs(example, code):
    with ExitStack() as stack:
        if ADDRESS.search(code):
            code = ADDRESS.sub(stack.enter_context(server(example)), code)
        (example / "example_program.py").write_text(code, encoding="utf-8")
        run([sys.executable, "example_program.py"], example)


@pytest.mark.parametrize(("page", "code"), untitled("hocon"))
def test_hocon_parses(example, code):
    file = example / "registries" / "example_fragment.hocon"
    file.parent.mkdir(exist_ok=True)
    file.write_text(code, encoding="utf-8")
    assert read_document(file, example).data


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    inline = [token for block in parse(page) for token in block.children or ()]
    for address in filter(None, (token.attrs.get("href") or token.attrs.get("src") for token in inline)):
        link = urlsplit(address)
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), address
            if link.fragment and target.suffix == ".md":
                assert unquote(link.fragment) in anchors(target), address
