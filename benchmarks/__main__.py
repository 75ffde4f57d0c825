"""Run the same networks on neuro_net and on neuro-san, check every answer, and print a Markdown table."""

import argparse
import asyncio
import os
import platform
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from subprocess import CalledProcessError

from benchmarks import peer
from benchmarks.measure import Figures, trial
from benchmarks.report import Trials, table
from benchmarks.servers import OURS, Server, neuro_san
from benchmarks.workloads import WORKLOADS, BenchmarkError


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    names = [workload.name for workload in WORKLOADS]
    add = parser.add_argument
    add("--workloads", nargs="+", choices=names, default=names, help="the workloads to run")
    add("--interfaces", nargs="+", choices=list(OURS), default=list(OURS), help="those of neuro_net to run")
    add("--rounds", type=count, default=3, help="trials of each server on each workload")
    add("--seconds", type=float, default=3.0, help="how long a trial measures CPU")
    add("--conversations", type=count, default=200, help="how many start at once")
    add("--no-peer", action="store_true", help="leave neuro-san out")
    add("--peer-python", default="python3.12", help="the Python that builds neuro-san's environment")
    add("--cache", type=Path, default=peer.CACHE, help="where that environment is kept")
    return parser.parse_args()


async def run(servers: Sequence[Server], options: argparse.Namespace) -> Trials:
    """Servers take turns, and swap places each round, so that a busy spell on the machine hits them alike."""
    trials: dict[str, dict[str, list[Figures]]] = {server.name: defaultdict(list) for server in servers}
    for number in range(1, options.rounds + 1):
        for workload in (each for each in WORKLOADS if each.name in options.workloads):
            for server in servers if number % 2 else reversed(servers):
                figures = await trial(server, workload, options.seconds, options.conversations)
                trials[server.name][workload.name].append(figures)
                progress = f"round {number}, {workload.name}, {server.name}: {figures.cpu_ms:.2f} ms a turn"
                print(progress, file=sys.stderr)
    return trials


def main() -> None:
    options = parse()
    try:
        peers = [] if options.no_peer else [neuro_san(peer.install(options.cache, options.peer_python))]
    except (FileNotFoundError, CalledProcessError) as error:
        sys.exit(f"neuro-san did not install; check --peer-python: {error}")
    try:
        trials = asyncio.run(run([*(OURS[name] for name in options.interfaces), *peers], options))
    except BenchmarkError as error:
        sys.exit(str(error))
    print(table(trials, peers[0].name if peers else None, options.conversations))
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"\nMedians; rounds: {options.rounds}. {machine}; neuro_net on Python {platform.python_version()}.")


if __name__ == "__main__":
    main()
