"""What a stored turn costs beside a stateless one, on SQLite."""

import itertools
import sqlite3
from contextlib import aclosing, closing
from functools import partial
from pathlib import Path
from time import perf_counter

import uvloop

from benchmarks.in_process import own_cpu_ms
from benchmarks.report import Row, is_quick, table
from benchmarks.servers import project, registry
from benchmarks.workloads import BenchmarkError
from neuro_net import Network, jsonish
from neuro_net.service.sessions.records import Head
from neuro_net.stores import Key, Put, open_store

# In this process, so that a thousand turns of a long history spend no time on the wire.
NETWORK = """
llm_config = null
llm_config { class = neuro_net.testing.ScriptedModel, script = benchmarks.in_process.repeat, record = false }
agents = [{ name = desk, instructions = desk }]
"""
TEXT = "This is a message of a long talk."
BATCH = 500


async def add_sessions(root: Path, count: int) -> None:
    """Straight into the project's store, which is far quicker than by turns."""
    head = jsonish.dumps(Head("u" * 32, "desk", 1.0, 1.0))
    async with aclosing(open_store(None, root)) as store:
        for start in range(0, count, BATCH):
            keys = (
                Key("default", "session", f"anonymous\n{n}") for n in range(start, min(count, start + BATCH))
            )
            await store.write(*(Put(key, head, owner="anonymous") for key in keys))


def sqlite_bytes(file: Path) -> int:
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_page_size"
        return int(database.execute(f"{query}, pragma_freelist_count").fetchone()[0])


async def short_talks(network: Network, count: int) -> list[Row]:
    ids = map(str, itertools.count())
    turns = {
        "A stateless turn": lambda: network.chat(TEXT),
        "A turn on a session": lambda: network.chat(TEXT, session_id=next(ids)),
        "With variables too": lambda: network.chat(TEXT, network="stateful", session_id=next(ids)),
        "With a request id too": lambda: network.chat(TEXT, session_id=next(ids), request_id=next(ids)),
    }
    figures = await own_cpu_ms(list(turns.values()), count, 5)
    return [(f"{name}, CPU ms", each) for name, each in zip(turns, figures, strict=True)]


async def long_talk(network: Network, file: Path, length: int) -> list[Row]:
    stored, empty = partial(network.chat, TEXT, session_id="long"), sqlite_bytes(file)
    rows: list[Row] = []
    for number in range(1, length + 1):
        await stored()
        if number in (length // 10, length):
            rows.append((f"Growth of the database after {number:,} turns, bytes", sqlite_bytes(file) - empty))
    context = {"messages": list((await network.session("long")).messages)}
    sent, kept = await own_cpu_ms([partial(network.chat, TEXT, chat_context=context), stored], 5, 3)
    return [
        (f"Turn {length:,} with `chat_context`, CPU ms", sent),
        (f"Turn {length:,} on a session, CPU ms", kept),
        *rows,
    ]


async def many_sessions(network: Network, root: Path, count: int) -> list[Row]:
    await network.expire_sessions(0)
    await add_sessions(root, count)
    began, page = perf_counter(), await network.sessions()
    first, listed = perf_counter(), len(page.sessions)
    while page.next:
        page = await network.sessions(after=page.next, limit=1000)
        listed += len(page.sessions)
    last, expired = perf_counter(), await network.expire_sessions(0)
    if not listed == expired == count:
        raise BenchmarkError(f"of {count} sessions, {listed} were listed and {expired} expired")
    return [
        (f"{count:,} sessions: listing the first page, ms", (first - began) * 1000),
        (f"{count:,} sessions: listing all, s", last - began),
        (f"{count:,} sessions: expiring all, s", perf_counter() - last),
    ]


async def run(root: Path, turns: int, sessions: int) -> list[Row]:
    async with Network.load(root / "registries", network="desk") as network:
        return [
            *await short_talks(network, turns // 10),
            *await long_talk(network, root / ".neuro-net" / "store.db", turns),
            *await many_sessions(network, root, sessions),
        ]


def main() -> None:
    turns, sessions = (10, 200) if is_quick(__doc__) else (1000, 100_000)
    with project(
        registry({"desk": NETWORK, "stateful": NETWORK + "variables.plan { type = str, default = basic }"})
    ) as root:
        print(table(["Measure", "Result"], uvloop.run(run(root, turns, sessions))))


if __name__ == "__main__":
    main()
