"""`neuro-net test`."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from neuro_net.cli.exits import Exit
from neuro_net.cli.project import load_settings, log_to_stderr
from neuro_net.console.printable import printable
from neuro_net.errors import ConfigError

if TYPE_CHECKING:
    from neuro_net.console.terminal import Terminal
    from neuro_net.testing.cases.runner import Mode, Result

_STYLES = {"passed": "green", "failed": "bold red", "broken": "bold yellow"}


def run_tests(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATHS]...", help="Case files, or folders of them. Default: the project's tests."
        ),
    ] = None,
    registry: Annotated[
        str | None, typer.Option(metavar="PATH", help="A manifest, a folder or one network file.")
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Call real models, and save their replies.")
    ] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Call real models, and leave recordings alone.")
    ] = False,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The model for gist checks. Default: the front man's.")
    ] = None,
    jobs: Annotated[int, typer.Option("--jobs", "-j", metavar="N", min=1, help="Runs to make at once.")] = 8,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML here.")] = None,
) -> None:
    """Run test cases.

    Models' replies come from each case's recording or script, so no key is needed. Tools really run.
    """
    if record and live:
        raise ConfigError("give --record or --live, not both")
    mode: Mode = "record" if record else "live" if live else "replay"
    started = time.perf_counter()
    settings = load_settings(registry, store="memory://", reload=False)
    log_to_stderr("error")

    import asyncio

    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from neuro_net.config.registry import Registry
    from neuro_net.console.terminal import claim_terminal
    from neuro_net.testing.cases.junit import junit_xml
    from neuro_net.testing.cases.reading import find_cases

    root = Registry.locate(settings.registry).root
    files = find_cases(paths or [root / "tests"], root)

    from neuro_net.service import reloading
    from neuro_net.testing.cases.runner import run_cases

    reloading.log.disabled = True  # A case reports its own network.
    with claim_terminal() as terminal:
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(
            *columns,
            console=terminal.out,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not terminal.is_screen,
        ) as progress:
            bar = progress.add_task("", total=len(files))

            def report(result: "Result") -> None:
                _show(result, terminal)
                progress.advance(bar)

            results = asyncio.run(
                run_cases(files, settings, mode=mode, jobs=jobs, judge=judge, report=report)
            )
        seconds, outcomes = time.perf_counter() - started, [result.outcome for result in results]
        counts = (f"{outcomes.count(each)} {each}" for each in _STYLES if each in outcomes)
        terminal.write(f"{', '.join(counts)} in {seconds:.1f} s")
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(junit_xml(results, seconds, _shorten))
    raise typer.Exit(
        Exit.BAD_CONFIG if "broken" in outcomes else Exit.FAILED if "failed" in outcomes else Exit.DONE
    )


def _show(result: "Result", terminal: "Terminal") -> None:
    from rich.text import Text

    details = "; ".join(filter(None, (f"{result.seconds:.2f} s", result.note)))
    text = Text.assemble(
        (result.outcome, _STYLES[result.outcome]), f" {_shorten(result.path)} ", (f"({details})", "dim")
    )
    for problem in result.problems:
        for line in _shorten(problem).split("\n"):
            text.append(f"\n  {line}", {"  - ": "red", "  + ": "green"}.get(line[:4]))
    terminal.out.print(text, soft_wrap=True)


def _shorten(located: object) -> str:
    return printable(str(located).removeprefix(f"{Path.cwd()}{os.sep}"))
