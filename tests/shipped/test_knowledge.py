import asyncio
import json
import logging
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from neuro_net import ConfigError, Network
from neuro_net.events import Progress
from neuro_net.middleware.knowledge import bases, indexer, readers
from neuro_net.registries import middleware_examples
from neuro_net.testing import Call

HANDBOOK = Path(middleware_examples.__file__).parent / "handbook"
CODE = """
import os, time
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.retrievers import BaseRetriever

embedded, built, down = [], [], []


class Lengths(Embeddings):
    def __init__(self, delay: float = 0):
        built.append(self)
        self.delay = delay

    def embed_documents(self, texts):
        time.sleep(self.delay)
        embedded.extend(texts)
        with open(os.path.join(os.path.dirname(__file__), "embedded.log"), "a") as log:
            log.write("x" * len(texts))
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        if down:
            raise ConnectionError("down")
        return [1.0, len(text)]


class Echo(BaseRetriever):
    prefix: str

    def model_post_init(self, _):
        built.append(self)

    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(self.prefix + query, metadata={"source": "wiki", "page": 3, "acl": "staff"})]
"""
EMBEDDED = "{ path = docs, embeddings { class = mine.Lengths } }"


def desk(entries="docs", more=""):
    return f"""
    llm_config {{ model_name = gpt-4o }}
    knowledge_bases = [{entries}]
    agents = [{{ name = desk, description = d, instructions = "Be brief.", tools = [aide] }}
              {{ name = aide, description = d, instructions = i }}]
    {more}
    """


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(bases, "POLL_SECONDS", 0.02)


@pytest.fixture
def search(endpoint):
    async def search(network, query, **more):
        endpoint.script = [Call("search_knowledge", {"query": query, **more}), "done"]
        await network.chat("hello")
        return json.loads(endpoint.requests[-1].last)

    return search


@pytest.fixture
def search_anew(project, search):
    """As a server that starts, answers and stops."""

    async def search_anew(query):
        async with Network.load(project.registries, network="main") as network:
            return await search(network, query)

    return search_anew


def texts(result):
    return [each["text"] for each in result["passages"]]


async def eventually(check):
    async with asyncio.timeout(30):
        while not await check():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_each_format_gives_passages_with_their_place(load, project, search, endpoint):
    shutil.copytree(HANDBOOK, project.root / "docs")
    network = await load(desk())
    for query, source, place, words in [
        ("Who repairs faulty things?", "returns.md", "Returns > Faulty goods, lines 7-11", "for two years"),
        ("cafe", "hours.txt", "lines 1-3", "café upstairs"),
        ("shipping to Zurich", "delivery.html", "Delivery > Abroad", "Malmö in a week"),
        ("P-220", "prices.csv", "line 3", "product: Cast-iron pan, 28 cm | price: 54.00"),
        ("limescale", "kettle.pdf", "page 2", "one part vinegar"),
    ]:
        best = (await search(network, query))["passages"][0]
        assert (best["source"], best["place"]) == (f"docs/{source}", place)
        assert words in best["text"]
    assert await search(network, "teal") == {"passages": [], "note": "Nothing matched; try other words."}
    assert {request.system for request in endpoint.requests} == {"Be brief."}
    assert list(endpoint.requests[0].schemas["search_knowledge"]["properties"]) == ["query"]


@pytest.mark.parametrize(
    "saved",
    [
        "sku;product\r\nT-310;Crème brûlée torch\r\n".encode("cp1252"),
        "Exported,today\n,sku,product\n,T-310,Crème brûlée\0 torch\n".encode(),
        "sku\tproduct\nT-310\tCrème brûlée torch".encode("utf-16"),
        '\ufeffsep=;\n"sku";"product"\n\n;\nT-310;"Crème\nbrûlée torch"\n'.encode(),
        "Prices,,,\n\nsku, product,,\nT-310, Cre\u0300me brûlée torch,,\nK-1,Kettle,,\n".encode(),
    ],
)
async def test_a_table_as_spreadsheets_save_it(load, project, search, saved):
    (project.root / "Prices.CSV").write_bytes(saved)
    found = await search(await load(desk('"Prices.CSV"')), "creme")
    assert texts(found) == ["sku: T-310 | product: Crème brûlée torch"]


async def test_only_changed_files_are_indexed_again(project, search_anew):
    files = {"docs/a.md": "apples", "docs/b.md": "bananas", "docs/c.md": "cherries", "mine.py": CODE}
    project.write({"registries/main.hocon": desk(EMBEDDED), **files})
    assert len(texts(await search_anew("apples"))) == 3
    mine = sys.modules["mine"]
    assert len(mine.built) == 1  # Although two agents have it.
    mine.embedded.clear()
    project.write({"docs/a.md": "apples", "docs/b.md": "blueberries"})
    (project.root / "docs/c.md").unlink()
    assert texts(await search_anew("blueberries")) == ["blueberries", "apples"]
    assert mine.embedded == ["b \nblueberries"]


async def test_a_running_server_follows_the_files(load, project, search):
    network = await load(desk(), {"docs/a.md": "red apples"})
    assert texts(await search(network, "red")) == ["red apples"]
    project.write({"docs/new/b.txt": "red cherries"})
    (project.root / "docs/a.md").unlink()

    async def changed():
        return texts(await search(network, "red")) == ["red cherries"]

    await eventually(changed)


async def test_an_unreadable_file_is_named_and_skipped(load, project, search, caplog):
    files = {
        "good.md": "plums",
        "bad.pdf": "plums",
        "nul.txt": "plums\0\1\0",
        "old.docx": "plums",
        "empty.csv": "",
    }
    files |= {".hidden.md": "plums", "drafts/a.md": "plums", "logo.png": "plums"}
    project.write({"secret.md": "plums", **{f"docs/{name}": text for name, text in files.items()}})
    (project.root / "docs/out.md").symlink_to(project.root / "secret.md")
    (project.root / "docs/gone.md").symlink_to("nowhere")
    os.mkfifo(project.root / "docs/pipe.txt")
    network = await load(desk("{ path = docs, exclude = [drafts] }"))
    assert [each["source"] for each in (await search(network, "plums"))["passages"]] == ["docs/good.md"]
    named = [message.partition(" is skipped: ")[0] for message in caplog.messages if "skipped" in message]
    assert named == [
        f"docs/{each}" for each in ("bad.pdf", "gone.md", "nul.txt", "old.docx", "out.md", "pipe.txt")
    ]
    assert "docs/bad.pdf" in (await search(network, "pears"))["note"]


async def test_a_file_past_a_limit_is_skipped_whole_and_the_limit_named(load, project, search, caplog):
    broken_late = "fruit,price\n" + "plums,1\n" * 500 + "x" * 200_000
    project.write(
        {"docs/big.txt": "plums", "docs/page.html": "plums" + "<b>" * 1_000_001, "docs/late.csv": broken_late}
    )
    os.truncate(project.root / "docs/big.txt", 128 * 2**20 + 1)
    assert not texts(await search(await load(desk()), "plums"))
    assert [each for each in caplog.messages if "skipped" in each] == [
        "docs/big.txt is skipped: it is larger than 128 MiB",
        "docs/late.csv is skipped: a cell has more than 131,072 characters",
        "docs/page.html is skipped: it has more than 1,000,000 tags",
    ]


def test_reading_in_windows_loses_no_text_and_no_heading(monkeypatch):
    blocks = [
        "# One",
        "## Two",
        "Three\n---",
        "```\n# code\n\n# more\n```",
        "- a\n\n  b",
        "word " * 90,
        "x" * 700,
    ]
    text = "\n\n".join(random.Random(0).choices(blocks, k=300))
    whole = list(readers.FORMATS[".md"](text.encode(), "ascii"))
    monkeypatch.setattr(readers, "_WINDOW_CHARACTERS", 400)
    for lines in range(8, 20):
        monkeypatch.setattr(readers, "_WINDOW_LINES", lines)
        assert list(readers.FORMATS[".md"](text.encode(), "ascii")) == whole
    passages = readers.Reader(100, "ascii").passages("a.md", text.encode())
    assert "".join("".join(each.text for each in passages).split()) == "".join(text.split())


async def test_a_long_run_shows_progress(load, endpoint, caplog, monkeypatch):
    for module in (bases, indexer):
        monkeypatch.setattr(module, "REPORT_SECONDS", 0)
    caplog.set_level(logging.INFO, "neuro_net")
    slow = "{ path = docs, embeddings { class = mine.Lengths, args { delay = 1.5 } } }"
    network = await load(desk(slow), {"docs/a.md": "apples", "mine.py": CODE})
    endpoint.script = [Call("search_knowledge", {"query": "apples"}), "done"]
    progress = [event.text async for event in network.stream("hello") if isinstance(event, Progress)]
    assert "Indexing docs: 0 of 1 files, 0 passages" in progress
    assert "docs: 0 of 1 files" in caplog.text
    assert "apples" in endpoint.requests[-1].last


async def test_embeddings_that_fail_are_an_error_and_then_recover(load, search):
    code = CODE + "down.append(True)"
    network = await load(desk(EMBEDDED), {"docs/a.md": "apples", "mine.py": code})
    assert "could not be indexed: ConnectionError" in (await search(network, "apples"))["error"]
    sys.modules["mine"].down.clear()

    async def recovered():
        return "passages" in await search(network, "apples")

    await eventually(recovered)
    sys.modules["mine"].down.append(True)
    assert texts(await search(network, "apples")) == ["apples"]


@pytest.mark.parametrize("damaged", ["meta.json", "*.store", "*.term"])
async def test_a_damaged_index_is_built_again(project, search_anew, damaged):
    project.write({"registries/main.hocon": desk(), "docs/a.md": "apples"})
    await search_anew("apples")
    assert (project.root / ".neuro-net/.gitignore").read_text() == "*\n"
    files = list(project.root.glob(f".neuro-net/knowledge/*/{damaged}"))
    for file in files:
        file.unlink()
        file.write_text("nonsense")
    assert files
    assert texts(await search_anew("apples")) == ["apples"]


async def test_a_project_that_cannot_be_written_to(load, search):
    network = await load(desk(), {"docs/a.md": "apples", ".neuro-net": "a file"}, store="memory://")
    assert texts(await search(network, "apples")) == ["apples"]


def test_workers_share_one_index(project, endpoint):
    slow = "{ path = docs, embeddings { class = mine.Lengths, args { delay = 0.5 } } }"
    network = (
        desk(slow)
        .replace(", tools = [aide]", "")
        .replace("{ name = aide, description = d, instructions = i }", "")
    )
    project.write({"registries/main.hocon": network, "mine.py": CODE})
    project.write({f"docs/{number}.md": f"word{number}" for number in range(100)})
    command = [sys.executable, "-P", "-m", "neuro_net", "chat", "main", "-m", "word42"]
    workers = [
        subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) for _ in range(3)
    ]
    assert [worker.communicate(timeout=120)[0].count("docs/42.md") for worker in workers] == [1, 1, 1]
    assert len((project.root / "embedded.log").read_text()) == 100


async def test_retrievers(load, search):
    entries = """{ name = wiki, retriever { class = mine.Echo, args { prefix = "{a} " } } }
                 { class = mine.Echo, args { prefix = "b " } }, docs"""
    network = await load(desk(entries), {"mine.py": CODE, "docs/a.md": "apples"})
    built = sys.modules["mine"].built
    assert {each.prefix for each in built} == {"b "}  # Validation must not need the other one's key.
    assert texts(await search(network, "apples")) == ["{a} apples", "b apples", "apples"]
    found = await search(network, "pears", base="wiki")
    assert found == {"passages": [{"source": "wiki", "place": "page 3", "text": "{a} pears"}]}
    assert [each.prefix for each in built].count("{a} ") == 1


async def test_passages_go_through_the_guards(load, search):
    guard = "middleware = [{ class = neuro_net.middleware.RedactionMiddleware }]"
    network = await load(desk(more=guard), {"docs/a.md": "Write to kim@example.org today"})
    (text,) = texts(await search(network, "write"))
    assert text.startswith("Write to")
    assert "kim@" not in text


def test_validation_needs_no_key_and_writes_nothing(project):
    entry = (
        "{ path = docs, embeddings { class = langchain_openai.OpenAIEmbeddings, args { api_key = null } } }"
    )
    project.write({"registries/main.hocon": desk(entry), "docs/a.md": "apples"})
    assert Network.load(project.registries, network="main").name == "main"
    assert not (project.root / ".neuro-net").exists()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("dcos", "no file or folder 'dcos'"),
        ('""', "no file or folder ''"),
        ('"mine.py"', "'mine.py' is not one of .md"),
        ("docs, docs", "two knowledge bases are called 'docs'"),
        ("{ name = a }", "either a `path` or"),
        ("{ path = docs, num_result = 3 }", "did you mean 'num_results'"),
        ("{ path = docs, language = klingon }", "language"),
        ("{ path = docs, encoding = ansii }", "no encoding 'ansii'"),
        ("{ path = docs, embeddings { class = mine.Length } }", "did you mean 'Lengths'"),
        ("{ path = docs, embeddings { class = mine.Echo } }", "must be a LangChain Embeddings"),
        ("{ path = docs, embeddings { class = mine.Lengths, args { dely = 1 } } }", "'dely'"),
        ("{ retriever { class = mine.Echo, args { prefx = a } } }", "did you mean 'prefix'"),
        ("{ retriever { class = mine.Echo }, language = french }", "`language` has no effect"),
    ],
)
async def test_a_bad_entry_is_a_load_error(load, entries, message):
    with pytest.raises(ConfigError, match=f"main.hocon:3: .*{message}"):
        await load(desk(entries), {"docs/a.md": "", "mine.py": CODE})


@pytest.mark.parametrize(("module", "entries"), [("pypdfium2", "docs"), ("numpy", EMBEDDED)])
async def test_a_missing_extra_is_named(load, monkeypatch, module, entries):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=r"neuro-net\[knowledge\]"):
        await load(desk(entries), {"docs/a.pdf": "", "mine.py": CODE})
