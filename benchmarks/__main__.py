"""Run the sections of the benchmark, and write their tables into docs/performance.md."""

import argparse
import os
import platform
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.workloads import BenchmarkError

ROOT = Path(__file__).parents[1]
STOP_SECONDS = 10


@dataclass(frozen=True)
class Section:
    """A module of this package that prints its figures."""

    limit_seconds: int = 150
    arguments: tuple[str, ...] = ()
    quick: tuple[str, ...] | None = ("--quick",)
    """The arguments that only check that it runs."""
    python: tuple[int, int] = (3, 11)
    exit_codes: tuple[int, ...] = (0,)


SECTIONS = {
    "beside_peers": Section(600),  # The first run installs the peers.
    "cpu_shares": Section(),
    "protocols": Section(),
    "shipped": Section(),
    "sessions": Section(),
    "stores": Section(),
    "sizing": Section(),
    "growth": Section(240),
    "commands": Section(),
    "workflow": Section(quick=None),
    "retrieval": Section(quick=("200",)),
    "workers": Section(arguments=("--seconds", "2"), quick=None),
    "mesh": Section(arguments=("--turns", "500"), quick=None),
    "credentials": Section(quick=None),
    "studio_load": Section(600, quick=None, python=(3, 12), exit_codes=(0, 1)),  # 1 is a missed target.
}


def output_of(name: str, section: Section, quick: bool) -> str:
    """In a process of its own, so that one section cannot slow, stop or outlast another."""
    arguments = section.quick if quick and section.quick else section.arguments
    command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
    # The caller's settings, stores, proxies and tracing must not reach the networks that are measured.
    unwanted = ("NEURO_NET_", "AGENT_", "LANGSMITH_", "LANGCHAIN_", "OTEL_", "OPENAI_")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(unwanted)}
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            output = process.communicate(timeout=section.limit_seconds)[0].strip()
        except subprocess.TimeoutExpired:
            raise BenchmarkError(f"it took more than {section.limit_seconds} s") from None
        finally:
            process.send_signal(signal.SIGINT)  # If it still runs, so that it stops its servers in order.
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # With any server that it left.
    if process.returncode not in section.exit_codes or not output:
        raise BenchmarkError(f"it exited with code {process.returncode}")
    return output if "|---" in output.replace(" ", "") else f"```text\n{output}\n```"


def conditions() -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    machine = f"{processor}, {os.cpu_count()} cores, {platform.system()}"
    return f"<sub>{time.strftime('%Y-%m-%d')}, {machine}, Python {platform.python_version()}</sub>"


def write(page: Path, name: str, figures: str) -> None:
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = page.read_text(encoding="utf-8").partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchmarkError(f"{page} has no {start} and {end}")
    page.write_text(f"{before}{start}\n\n{figures}\n\n{conditions()}\n{end}{after}", encoding="utf-8")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=SECTIONS, metavar="SECTION", help=f"of {', '.join(SECTIONS)}")
    add("--page", type=Path, help="write into this copy of the page")
    add("--quick", action="store_true", help="only check that sections run; needs --page to write anything")
    return parser.parse_args()


def main() -> None:
    options, failed = parse(), []
    page = options.page or (None if options.quick else ROOT / "docs" / "performance.md")
    for name in options.only or [name for name, each in SECTIONS.items() if each.quick or not options.quick]:
        section, began = SECTIONS[name], time.monotonic()
        if sys.version_info < section.python:
            print(f"{name} keeps its figures: it needs Python {'.'.join(map(str, section.python))}.")
            continue
        try:
            figures = output_of(name, section, options.quick)
            print(f"## {name}, in {time.monotonic() - began:.0f} s\n\n{figures}\n", flush=True)
            if page:
                write(page, name, figures)
        except BenchmarkError as error:
            failed.append(f"{name} failed, and keeps its figures: {error}")
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()
