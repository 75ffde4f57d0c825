"""How soon the command line answers."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks.measure import started
from benchmarks.report import Row, is_quick, table
from benchmarks.servers import NEURO_NET, OURS
from benchmarks.workloads import BenchmarkError, Model


def seconds_until(expected: str, *arguments: str, typed: str = "") -> float:
    """From the start of the process until it prints a line that holds the expected text."""
    began, pipe = perf_counter(), subprocess.PIPE
    environment = {"PATH": os.defpath}  # None of the caller's own settings.
    with subprocess.Popen(
        [NEURO_NET, *arguments], stdin=pipe, stdout=pipe, text=True, env=environment
    ) as command:
        assert command.stdin
        assert command.stdout
        command.stdin.write(typed)
        command.stdin.close()
        times = [perf_counter() - began for line in command.stdout if expected in line]
    if not times:
        raise BenchmarkError(f"neuro-net {' '.join(arguments)} never printed {expected!r}")
    return times[0]


def seconds_to_test(cases: int) -> float:
    """In a new project, with copies of its one case."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([NEURO_NET, "init", folder], check=True, capture_output=True)
        (case,) = Path(folder, "tests").glob("*.hocon")
        for number in range(1, cases):
            shutil.copy(case, case.with_stem(f"copy{number}"))
        with chdir(folder):
            return seconds_until(f"{cases} passed", "test")


async def run(count: int) -> list[Row]:
    async with started(OURS["grpc"], Model()) as at:
        chat = ("chat", "single", "--server", f"127.0.0.1:{at.port}")
        helps = [seconds_until("Usage", "--help") for _ in range(count)]
        chats = [seconds_until("found key1", *chat, typed="Look up key1.\n") for _ in range(count)]
    return [
        ("`neuro-net --help`", median(helps), 0.3),
        ("`neuro-net chat --server`, to its first answer", median(chats), 0.6),
        ("`neuro-net test`, 100 scripted cases", median(seconds_to_test(100) for _ in range(count)), ""),
    ]


if __name__ == "__main__":
    print(table(["Command", "Seconds", "Target"], asyncio.run(run(1 if is_quick(__doc__) else 7))))
