"""What the servers are asked to do, the model that they call, and what they must answer."""

import re
from collections import Counter
from dataclasses import dataclass

from neuro_net.testing import Call, Reply, Request

FRONT_MAN = "desk"


class BenchmarkError(Exception):
    """The run cannot give honest figures."""


@dataclass(frozen=True)
class Workload:
    name: str
    """Also the name of its network in project/registries."""
    model_calls: int
    answer: str
    """The one right answer, with `{key}` for the turn's key."""
    earlier_messages: int = 0

    @property
    def history(self) -> list[tuple[str, str]]:
        roles = ("user", "assistant")
        return [(roles[n % 2], f"This is message {n} of a long talk.") for n in range(self.earlier_messages)]


BRANCHES = ", ".join(
    f"{agent} read 1 and found {{key}} for user-{{key}} after 0 hooks" for agent in ("blue", "green", "red")
)
WORKLOADS = (
    Workload("single", 1, "desk read 1 and found {key}"),
    Workload("tree", 8, f"desk read 1 and found {BRANCHES}"),
    Workload("stack", 2, "desk read 21 and found {key} for user-{key} after 15 hooks", earlier_messages=20),
)


class Model:
    """The script. An answer repeats what its agent was given, so work that a server skips or mixes shows."""

    def __init__(self) -> None:
        self.delay = 0.0
        self.calls: Counter[str] = Counter()

    def __call__(self, request: Request) -> Reply:
        key = re.findall(r"key\d+", request.last)[0]
        self.calls[key] += 1
        results = request.results
        if request.tools and not results:
            return Reply(calls=[Call(tool, {"key": key}) for tool in sorted(request.tools)], delay=self.delay)
        read = sum(m["role"] in ("user", "assistant") and "tool_calls" not in m for m in request.messages)
        return Reply(f"{request.system} read {read} and found {', '.join(results) or key}", delay=self.delay)

    def verify(self, workload: Workload, key: str, answer: str) -> None:
        if answer != (expected := workload.answer.format(key=key)):
            raise BenchmarkError(f"the answer was {answer!r}, not {expected!r}")
        if (calls := self.calls.pop(key, 0)) != workload.model_calls:
            raise BenchmarkError(f"a turn made {calls} model calls, not {workload.model_calls}")
