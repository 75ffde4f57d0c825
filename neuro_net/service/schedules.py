"""Starts the turns that the manifest's `periodic` entries ask for."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from croniter import CroniterError, croniter
from dateutil.tz import tzlocal

from neuro_net.config.manifest import Schedule
from neuro_net.context import Caller
from neuro_net.events import Error, Turn
from neuro_net.runtime.tools.base import as_text
from neuro_net.service.service import Service

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Job:
    """Names a schedule alike on every server, and across edits to its times or to its neighbours."""

    network: str
    text: str
    twin: int
    """Which of the network's schedules with this text."""


class Scheduler:
    """Follows the registry from `start` to `stop`. Turns that have begun are the service's to drain."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._plans: dict[Job, tuple[Schedule, float]] = {}
        """Each schedule, and when it is next due."""
        self._running: dict[Job, asyncio.Task[None]] = {}

    def start(self) -> None:
        self._clock = asyncio.create_task(self._keep_time())

    def stop(self) -> None:
        self._clock.cancel()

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
                log.warning("skipped a scheduled turn on %r: the last one is still running", job.network)
            else:
                self._running[job] = asyncio.create_task(self._fire(job, schedule, due))
                self._running[job].add_done_callback(lambda _: self._running.pop(job))
        return _next_time(job, schedule, now)

    async def _fire(self, job: Job, schedule: Schedule, due: float) -> None:
        """Run one firing. `job` and `due` together name it, the same on every server."""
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


def _next_time(job: Job, schedule: Schedule, now: float) -> float:
    start = datetime.fromtimestamp(now, tzlocal())
    try:
        return croniter(schedule.cron, start, second_at_beginning=schedule.second_at_beginning).get_next(
            float
        )
    except CroniterError as error:
        log.error("the schedule '%s' of the network %r will never run: %s", schedule.cron, job.network, error)
        return math.inf
