"""Measures this process, whose CPU clock is fine enough for small differences."""

import asyncio
import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from benchmarks.workloads import Model
from neuro_net.testing import Reply, Request, ScriptedEndpoint
from neuro_net.testing.script import Step, improvise

SETTLE_SECONDS = 0.02
DETAILS = "Write to kim@example.org or call +44 20 7946 0958 today. "
REDACTED = "Write to [REDACTED_EMAIL] or call [REDACTED_PHONE] today. "


def repeat(request: Request) -> Step:
    """Say the last message again, unless middleware asks for a structure. It gets back what was redacted."""
    if "response_format" in request.body:
        return improvise(request)
    return Reply(request.last.replace(REDACTED, DETAILS.upper()))


@contextmanager
def model_apart(script: Literal["repeat", "workloads"] = "repeat") -> Iterator[None]:
    """Point OpenAI's clients at a scripted model whose CPU is another process's."""
    command = [sys.executable, "-m", __name__, script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as model:
        assert model.stdout
        url = model.stdout.readline().strip()
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_BASE=url, OPENAI_API_KEY="benchmark")
        yield


async def own_cpu_ms(
    turns: Sequence[Callable[[], Awaitable[object]]], count: int, rounds: int
) -> list[float]:
    """The median CPU of each kind of turn. They alternate, so that a busy spell hits them alike."""
    for turn in turns:
        await turn()
    gc.collect()
    gc.freeze()  # As a server does once it has loaded.
    batches = [[await _batch(turn, count) for turn in turns] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*batches, strict=True)]


async def _batch(turn: Callable[[], Awaitable[object]], count: int) -> float:
    began = time.process_time()
    for _ in range(count):
        await turn()
    await _idle()
    return (time.process_time() - began) * 1000 / count


async def _idle() -> None:
    """Work that follows an answer, such as saving memories, must not be counted in the next batch."""
    while True:
        before = time.process_time()
        await asyncio.sleep(SETTLE_SECONDS)
        if time.process_time() - before < SETTLE_SECONDS / 20:
            return


if __name__ == "__main__":
    with ScriptedEndpoint(repeat if sys.argv[1] == "repeat" else Model(), record=False) as endpoint:
        print(endpoint.url, flush=True)
        sys.stdin.read()
