"""The CPU that each shipped middleware adds to a turn."""

from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat
from typing import Any

import uvloop

from benchmarks.in_process import DETAILS, model_apart, own_cpu_ms
from benchmarks.report import Row, is_quick, table
from benchmarks.servers import project, registry
from benchmarks.workloads import BenchmarkError
from neuro_net import Network
from neuro_net.context import Caller
from neuro_net.events import Final
from neuro_net.middleware import RedactionMiddleware
from neuro_net.testing import Reply

AGENT = """
agents = [
  { name = desk, description = "Answers questions.", instructions = desk, tools = [lookup, other] }
  { name = lookup, function = ${takes_a_key}, class = "workload_code.Lookup" }
  { name = other, function = ${takes_a_key}, class = "workload_code.Lookup" }
]
"""
FILES = {
    "skills/refunds/SKILL.md": "---\nname: refunds\ndescription: Handles refunds.\n---\nAsk for the receipt.",
    "handbook/returns.md": "A kettle can be returned within thirty days.",
}
SHORT = "Where is my order?"
PROSE = "The customer ordered 3 items on 2024-01-15, at $12.50 each, and they have not arrived yet. "
TWO_KB = (DETAILS + PROSE * 22)[:2000]


def listed(name: str, args: str = "") -> str:
    return f"middleware = [{{ class = neuro_net.middleware.{name}Middleware, args {{ {args} }} }}]"


SHIPPED = {
    "Policy": listed("Policy", 'note = "Be brief."'),
    "Budget": listed("Budget", "max_model_calls = 10"),
    "Logging": listed("Logging"),
    "RateLimit": listed("RateLimit", "turns = 1000000"),
    "Summarization": listed("Summarization"),
    "ToolSelector": listed("ToolSelector", "max_tools = 1"),
    "Skills": listed("Skills", "skill_sources = [skills]"),
    "Knowledge": 'knowledge_bases = [{ name = handbook, path = handbook, description = "Returns." }]',
    "Memory": "memory_config { single_user = true, modules = [{ name = tastes, scope = user,"
    ' relevance_prompt = "Likes and dislikes." }] }',
    "Redaction": listed("Redaction"),
}


async def streamed(network: Network, name: str, text: str) -> None:
    *_, last = [event async for event in network.stream(text, network=name)]
    if not isinstance(last, Final):
        raise BenchmarkError(f"a turn with {name} ended with {last}")


async def added(network: Network, name: str, text: str, count: int, rounds: int) -> Row:
    """To a whole answer, and to a streamed one."""
    turns = [partial(network.chat, text, network=each) for each in ("plain", name)]
    streams = [partial(streamed, network, each, text) for each in ("plain", name)]
    plain, whole, plain_stream, stream = await own_cpu_ms([*turns, *streams], count, rounds)
    return whole - plain, stream - plain_stream


async def run(root: Path, count: int, rounds: int) -> list[Row]:
    async with Network.load(root / "registries") as network:
        rows: list[Row] = [[name, *await added(network, name, SHORT, count, rounds)] for name in SHIPPED]
        for size in (4, 40):  # Half is the question, and half the answer.
            text = TWO_KB * (size // 4)
            figures = await added(network, "Redaction", text, max(1, count * 4 // size), rounds)
            rows.append([f"Redaction, {size} KB", *figures])
    return rows


def microseconds_a_token(rounds: int) -> float:
    """In Redaction's filter, when each word arrives alone."""
    unused: Any = None
    redaction = RedactionMiddleware(activation_capsule=unused, caller=Caller(), chat_history=[])
    words = Reply(TWO_KB).pieces
    seconds = repeat(lambda: list(map(redaction.output_filter().feed, words)), number=1, repeat=rounds)
    return median(seconds) * 1e6 / len(words)


def main() -> None:
    count, rounds = (1, 1) if is_quick(__doc__) else (10, 21)
    networks = {name: AGENT + text for name, text in {"plain": "", **SHIPPED}.items()}
    with project(registry(networks) | FILES) as root, model_apart():
        rows = uvloop.run(run(root, count, rounds))
    print(table(["Middleware", "CPU added, ms", "Streamed, ms"], rows))
    print(f"\nA token that arrives alone takes {microseconds_a_token(rounds):.1f} µs in Redaction.")


if __name__ == "__main__":
    main()
