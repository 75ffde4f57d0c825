"""Starts the turns that the manifest's `periodic` entries ask for."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

from dateutil.tz import tzlocal

from neuro_net.config.manifest import Schedule
from neuro_net.context import Caller
from neuro_net.errors import TurnError
from neuro_net.events import Error, Turn
from neuro_net.runtime.tools.base import as_text
from neuro_net.service.firings import Claim
from neuro_net.service.service import Service

log = logging.getLogger(__name__)

_BUSY = "the last one is still running"


@dataclass(frozen=True, slots=True)
class Job:
    """Names a schedule alike on every server, and across edits to its times or to its neighbours."""

    network: str
    text: str
    twin: int
    """Which of the network's schedules with this text."""

    @property
    def id(self) -> str:
        return sha256(ascii((self.network, self.text, self.twin)).encode()).hexdigest()


class Scheduler:
    """Follows the registry from `start` to `stop`. Turns that have begun are the service's to drain."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._plans: dict[Job, tuple[Schedule, float]] = {}
        """Each schedule, and when it is next due."""
        self._running: dict[Job, asyncio.Task[None]] = {}
        self._claiming: set[Job] = set()

    def start(self) -> None:
        self._clock = asyncio.create_task(self._keep_time())

    def stop(self) -> None:
        self._clock.cancel()
        for job in self._claiming:  # Left to a server that is staying.
            self._running[job].cancel()

    async def _keep_time(self) -> None:
        while True:
            now = time.time()
            self._plans = {job: (each, self._advance(job, each, now)) for job, each in self._schedules()}
            await asyncio.sleep(1.005 - time.time() % 1)  # To just past the next whole second.

    def _schedules(self) -> Iterator[tuple[Job, Schedule]]:
        for entry in self._service.entries:
            if entry.schedules:
                twins: Counter[str] = Counter()
                for schedule in entry.schedules:
                    twins[schedule.text] += 1
                    yield Job(entry.name, schedule.text, twins[schedule.text]), schedule

    def _advance(self, job: Job, schedule: Schedule, now: float) -> float:
        """Start the job if it is due, and return when it next is. Times that were missed count as one."""
        planned, due = self._plans.get(job, (None, math.inf))
        if planned == schedule:
            if now < due:
                return due
            if job in self._running:
                _skip(job, "the last one waits for the store" if job in self._claiming else _BUSY)
            else:
                self._claiming.add(job)
                self._running[job] = asyncio.create_task(self._fire(job, schedule, due))
                self._running[job].add_done_callback(lambda _: self._running.pop(job))
        return schedule.next_after(datetime.fromtimestamp(now, tzlocal()))

    async def _fire(self, job: Job, schedule: Schedule, due: float) -> None:
        """Run one firing. `job` and `due` together name it, the same on every server."""
        try:
            async with self._service.firings.claim(job.id, due) as claim:
                self._claiming.remove(job)
                if claim is Claim.OURS:
                    await self._run(job, schedule, due)
                elif claim is Claim.BUSY:
                    _skip(job, _BUSY)
        except TurnError as error:
            _skip(job, error.message)
        finally:
            self._claiming.discard(job)

    async def _run(self, job: Job, schedule: Schedule, due: float) -> None:
        turn = Turn(job.network, schedule.text, schedule.sly_data, tokens=False)
        headers = {name: as_text(value) for name, value in schedule.metadata.items()}
        *_, last = [
            each async for each in self._service.stream(turn, Caller(subject="system", headers=headers))
        ]
        what = f"the turn on {job.network!r} that was due at {time.strftime('%X', time.localtime(due))}"
        if isinstance(last, Error):
            log.warning("%s failed [%s %s]: %s", what, last.code, last.error_id, last.message)
        else:
            log.info("%s finished", what)


def _skip(job: Job, reason: str) -> None:
    log.warning("skipped a scheduled turn on %r: %s", job.network, reason)
