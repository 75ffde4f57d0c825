"""The Prometheus metrics. They are in the default registry, beside any that users' code declares."""

import os
import re
from functools import lru_cache
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from neuro_net.events import Usage

NO_NETWORK = "(none)"
RESERVED = "(reservation)"
OTHER = "(other)"
MAX_SERIES = 10_000

_RESERVATION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 600)


class _Series(dict[tuple[str, ...], Any]):
    """A metric's children by their labels, which is several times quicker than `labels()`."""

    def __init__(self, kind: Any, name: str, help: str, *labels: str, **options: Any) -> None:
        self._metric = kind(f"neuro_net_{name}", help, labels, **options)

    def __missing__(self, labels: tuple[str, ...]) -> Any:
        if len(self) >= MAX_SERIES:  # Outside servers and middleware can make up tools' and models' names.
            return self._metric.labels(*[OTHER] * len(labels))
        return self.setdefault(labels, self._metric.labels(*labels))


IN_FLIGHT = Gauge("neuro_net_turns_in_flight", "Turns that are running.", multiprocess_mode="livesum")
_TURNS = _Series(Counter, "turns", "Turns that have ended.", "network", "outcome")
OVERLOADS = Counter("neuro_net_overloads", "Turns refused because too many were running.")
_TURN_SECONDS = _Series(Histogram, "turn_seconds", "How long turns took.", "network", buckets=_SECONDS)
_MODEL_CALLS = _Series(Counter, "model_calls", "Requests to models.", "network", "model", "outcome")
_MODEL_SECONDS = _Series(Histogram, "model_seconds", "How long models took.", "model", buckets=_SECONDS)
_TOKENS = _Series(Counter, "tokens", "Tokens that models read and wrote.", "network", "model", "type")
_COST = _Series(Counter, "cost_dollars", "What models of a known price cost.", "network", "model")
_TOOL_CALLS = _Series(Counter, "tool_calls", "Calls of tools.", "network", "tool", "outcome")


@lru_cache(maxsize=4096)
def network_label(name: str) -> str:
    """Of a network that was found. No name in a reservation is a label, since a model may have chosen it."""
    return RESERVED if _RESERVATION_ID.search(name) else name


def count_turn(network: str, outcome: str, seconds: float) -> None:
    _TURNS[network, outcome].inc()
    _TURN_SECONDS[network,].observe(seconds)


def count_model_call(network: str, model: str, outcome: str, seconds: float, usage: Usage | None) -> None:
    model = RESERVED if network == RESERVED else model
    _MODEL_CALLS[network, model, outcome].inc()
    _MODEL_SECONDS[model,].observe(seconds)
    if usage:  # A counter refuses a negative number, and these come from the provider.
        _TOKENS[network, model, "input"].inc(max(usage.input_tokens, 0))
        _TOKENS[network, model, "output"].inc(max(usage.output_tokens, 0))
        _COST[network, model].inc(max(usage.cost, 0))


def count_tool_call(network: str, tool: str, outcome: str) -> None:
    _TOOL_CALLS[network, RESERVED if network == RESERVED else tool, outcome].inc()


def exposition() -> bytes:
    """The text that Prometheus reads: of all workers, if they share a folder. It blocks."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(registry)
