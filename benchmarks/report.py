"""The figures, as Markdown."""

from collections.abc import Mapping, Sequence
from statistics import median

from benchmarks.measure import MODEL_SECONDS, Figures

Trials = Mapping[str, Mapping[str, Sequence[Figures]]]
"""Each round's figures, by server and then by workload."""


def table(trials: Trials, peer: str | None, conversations: int) -> str:
    """One row for each measure and workload, with each server's median and its ratio to the peer's."""
    burst = f"{conversations} at once on a {MODEL_SECONDS * 1000:.0f} ms model"
    measures = {
        "cpu_ms": ("Server CPU per turn, ms", 2),
        "p50_seconds": (f"{burst}: p50, s", 2),
        "p99_seconds": (f"{burst}: p99, s", 2),
        "peak_mb": (f"{burst}: peak RSS, MB", 0),
        "start_seconds": ("Start to first answer, s", 2),
    }
    compared = [server for server in trials if peer and server != peer]
    header = ["Measure", "Workload", *trials, *(f"Times less: {server}" for server in compared)]
    rows = [header, ["---", "---", *["---:"] * (len(header) - 2)]]
    for measure, (title, digits) in measures.items():
        for workload in next(iter(trials.values())):
            medians = {name: median(getattr(f, measure) for f in trials[name][workload]) for name in trials}
            ratios = [f"{medians[peer] / medians[server]:.1f}" for server in compared if peer]
            rows.append([title, workload, *(f"{value:.{digits}f}" for value in medians.values()), *ratios])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
