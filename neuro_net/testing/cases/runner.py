"""Runs cases side by side on one service."""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal

from neuro_net.config.settings import Settings
from neuro_net.config.source import Source
from neuro_net.context import Caller
from neuro_net.errors import ConfigError, Problem, did_you_mean
from neuro_net.neuro_san import imports
from neuro_net.runtime.models.choices import secrets_in
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.service import Service
from neuro_net.service.catalog import Catalog, errors_in
from neuro_net.testing.cases.attempt import Attempt
from neuro_net.testing.cases.placeholders import KEY, Placeholders
from neuro_net.testing.cases.players import AGAIN, Player, Recorder, Replayer, Scripted
from neuro_net.testing.cases.reading import Case, CaseFile
from neuro_net.testing.cases.recording import read_recording, write_recording

Mode = Literal["replay", "record", "live"]
Outcome = Literal["passed", "failed", "broken"]

_SHORTEST_KEY = 8  # Below that it is a stand-in, such as the "none" of a local server.


@dataclass(frozen=True)
class Result:
    path: Path
    outcome: Outcome
    """A broken case could not start: its file, its recording or its network does not load."""
    problems: Sequence[Problem] = ()
    seconds: float = 0.0
    note: str = ""


async def run_cases(
    files: Sequence[CaseFile],
    settings: Settings,
    *,
    mode: Mode,
    jobs: int,
    judge: str | None,
    report: Callable[[Result], None],
) -> list[Result]:
    """`report` gets each result as it comes. Raises ConfigError if the registry cannot be read."""
    imports.install()
    catalog = Catalog.load(settings)
    slots = asyncio.Semaphore(jobs)
    async with Service.open(settings, catalog) as service:
        runner = _Runner(service, catalog, mode, judge, jobs)

        async def run(file: CaseFile) -> Result:
            async with slots:
                try:
                    result = await runner.run(file)
                except ConfigError as error:
                    result = Result(file.path, "broken", error.problems)
            report(result)
            return result

        return await asyncio.gather(*map(run, files))


class _Runner:
    def __init__(self, service: Service, catalog: Catalog, mode: Mode, judge: str | None, jobs: int) -> None:
        self._service = service
        self._catalog = catalog
        self._mode = mode
        self._judge = judge
        self._runs = asyncio.Semaphore(jobs)
        keys = {*catalog.project.models.secrets(), *secrets_in(dict(os.environ))}
        self._keys = sorted(key for key in keys if len(key) >= _SHORTEST_KEY)

    async def run(self, file: CaseFile) -> Result:
        if (case := file.case) is None:
            raise ConfigError(*file.problems)
        started, (needed, runs) = time.perf_counter(), case.success_ratio
        network = self._network(case)
        try:
            players = self._players(file, case, network)
        except LookupError as error:
            return Result(file.path, "failed", [Source(file.path).problem(str(error))])
        config = {"model_name": self._judge} if self._judge else network.spec.front_man.llm_config
        judge = network.models.get(config)
        attempts = [
            Attempt(case, self._service, player, judge, self._caller(file, case, run))
            for run, player in enumerate(players, 1)
        ]
        await asyncio.gather(*map(self._in_turn, attempts))

        passed = sum(not each.problems for each in attempts)
        notes = [f"{passed} of {runs} runs passed, {needed} needed"] * (runs > 1)
        if recorded := [each.exchanges for each in players if isinstance(each, Recorder)]:
            # Failed checks can be mended offline. A missing key must not cost a good recording.
            if is_whole := sum(each.finished for each in attempts) >= needed:
                write_recording(file.recording, recorded)
            notes.append("recorded" if is_whole else "not recorded")
        problems = dict.fromkeys(problem for each in attempts for problem in each.problems if passed < needed)
        seconds = time.perf_counter() - started
        return Result(file.path, "failed" if problems else "passed", [*problems], seconds, "; ".join(notes))

    async def _in_turn(self, attempt: Attempt) -> None:
        async with self._runs:
            await attempt.run()

    def _network(self, case: Case) -> CompiledNetwork:
        if (served := self._catalog.served.get(case.agent)) is None:
            message = f"there is no network '{case.agent}'{did_you_mean(case.agent, self._catalog.served)}"
            raise ConfigError(case.source.at("agent").problem(message), *errors_in(self._catalog.problems))
        if served.network is None:
            raise ConfigError(*errors_in(served.problems))
        return served.network

    def _players(self, file: CaseFile, case: Case, network: CompiledNetwork) -> list[Player]:
        """One for each run. Raises LookupError if there is nothing to replay."""
        runs = [self._placeholders(case) for _ in range(case.success_ratio[1])]
        if case.script is not None:
            return [Scripted(each, case.script, network.models) for each in runs]
        if self._mode != "replay":
            return [(Recorder if self._mode == "record" else Player)(each) for each in runs]
        if not file.recording.exists():
            raise LookupError("the case has no recording yet. Make one with --record, or run it with --live.")
        if len(recorded := read_recording(file.recording)) != len(runs):
            raise LookupError(f"success_ratio has changed since the case was recorded. {AGAIN}")
        return list(map(Replayer, runs, recorded))

    def _placeholders(self, case: Case) -> Placeholders:
        placeholders = Placeholders(case.varies)
        placeholders.learn("sly_data", [each.sly_data for each in case.interactions], given=True)
        placeholders.learn(KEY, self._keys, given=True)
        return placeholders

    def _caller(self, file: CaseFile, case: Case, run: int) -> Caller:
        """Each run is a tenant of its own, so that none finds what another has stored."""
        headers = {name.lower(): value for name, value in case.metadata.items()}
        place = Path(os.path.relpath(file.path, self._catalog.project.root)).as_posix()
        return Caller(tenant=f"test-{sha256(os.fsencode(place)).hexdigest()[:12]}-{run}", headers=headers)
