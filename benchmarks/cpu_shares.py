"""Which package a turn's CPU goes to. A sample counts for the innermost one that is running."""

import re
import signal
import time
from collections import Counter
from types import FrameType

import uvloop

from benchmarks.in_process import model_apart
from benchmarks.report import Row, is_quick, table
from benchmarks.servers import PROJECT
from benchmarks.workloads import WORKLOADS, Workload
from neuro_net import Network

PACKAGES = {
    "LangGraph": "langgraph",
    "LangChain": "langchain|langchain_core|langsmith",
    "neuro_net": "neuro_net|workload_code",
    "aiohttp": "aiohttp",
}
OTHER = "The event loop"
SAMPLE_SECONDS = 0.001


def package_of(frame: FrameType | None) -> str:
    while frame:
        top = frame.f_globals.get("__name__", "").partition(".")[0]
        if found := next((name for name, pattern in PACKAGES.items() if re.fullmatch(pattern, top)), None):
            return found
        frame = frame.f_back
    return OTHER


async def sampled(network: Network, workload: Workload, seconds: float) -> Counter[str]:
    async def turn() -> None:
        await network.chat("key1", network=workload.name, sly_data={"user": "kim"}, chat_context=context)

    context = {"messages": [{"role": role, "text": text} for role, text in workload.history]}
    await turn()
    samples, end = Counter[str](), time.process_time() + seconds
    signal.signal(signal.SIGPROF, lambda _, frame: samples.update([package_of(frame)]))
    signal.setitimer(signal.ITIMER_PROF, SAMPLE_SECONDS, SAMPLE_SECONDS)
    while time.process_time() < end:
        await turn()
    signal.setitimer(signal.ITIMER_PROF, 0)
    return samples


async def run(seconds: float) -> list[Row]:
    async with Network.load(PROJECT / "registries", store="memory://") as network:
        columns = [await sampled(network, workload, seconds) for workload in WORKLOADS]
    return [[name, *(f"{each[name] / each.total():.0%}" for each in columns)] for name in (*PACKAGES, OTHER)]


if __name__ == "__main__":
    with model_apart("workloads"):
        rows = uvloop.run(run(0.2 if is_quick(__doc__) else 5))
    print(table(["Package", *(each.name for each in WORKLOADS)], rows))
