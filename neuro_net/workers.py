"""`serve --workers N`: a supervisor, and N forked servers on its ports.

The supervisor starts no thread and imports no server, which makes it small and safe to fork.
"""

import atexit
import ctypes
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from neuro_net.config.settings import Settings, spell
from neuro_net.errors import Code, ConfigError, NeuroNetError, TurnError
from neuro_net.stores.location import locate
from neuro_net.transports import ports

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
FIRST_DELAY_SECONDS = 0.25
LONGEST_DELAY_SECONDS = 10.0
STEADY_SECONDS = 30.0
"""A worker that has lived this long is replaced after the first delay again."""
# A second more than a server gives itself after the grace.
_CLEAN_UP_SECONDS = 6.0
_STOPS = (signal.SIGTERM, signal.SIGINT)
_PR_SET_PDEATHSIG = 1
_METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


def supervise(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. What keeps the first workers from starting is raised, once."""
    if sys.platform != "linux":
        raise ConfigError(f"{spell('workers')} needs Linux, which spreads connections over processes")
    if locate(settings.store, Path()).system == "memory":
        raise ConfigError(f"workers cannot share a store in memory; change {spell('store')}")
    signals: list[int] = []
    for each in _STOPS:
        signal.signal(each, lambda number, _: signals.append(number))
    with ExitStack() as stack:
        ips, taken = ports.resolve(settings.host), dict[str, Any]()
        for name in ("grpc_port", "http_port"):
            with ports.explained(settings, name):
                taken[name] = stack.enter_context(ports.hold(ips, getattr(settings, name)))
        if not os.environ.get(_METRICS_FOLDER):  # So that any worker reports the metrics of all.
            # The first worker to exit would remove a TemporaryDirectory.
            folder = os.environ[_METRICS_FOLDER] = mkdtemp(prefix="neuro-net-")
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        workers = [_Worker(replace(settings, **taken)) for _ in range(settings.workers)]
        stack.callback(_drain, workers, settings.grace_seconds, signals)
        _keep(workers, signals)


def _keep(workers: list["_Worker"], signals: list[int]) -> None:
    serving = False
    while not signals:
        for worker in workers:
            if (failure := worker.poll()) and not signals:
                if not serving:
                    raise failure
                log.error("%s; another starts in %g s", failure, worker.delay)
        if not serving and all(each.ready_line for each in workers):
            serving = True
            print(workers[0].ready_line, flush=True)
        time.sleep(TICK_SECONDS)


def _drain(workers: list["_Worker"], grace: float, signals: list[int]) -> None:
    # A terminal or systemd signals the workers too. Theirs must come first, or it would count as a second.
    time.sleep(TICK_SECONDS)
    living = [each.process for each in workers if each.process and each.process.is_alive()]
    for process in living:
        os.kill(process.pid, signal.SIGUSR1)
    deadline = time.monotonic() + grace + _CLEAN_UP_SECONDS
    while any(each.is_alive() for each in living) and len(signals) < 2 and time.monotonic() < deadline:
        time.sleep(TICK_SECONDS / 5)
    for process in living:
        process.kill()
        process.join()
    if signals[1:]:
        raise SystemExit(128 + signals[1])


class _Worker:
    """One place among the workers, and the process that fills it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._start_at = 0.0
        self.process: Any = None
        self.ready_line = ""
        self.delay = 0.0

    def poll(self) -> NeuroNetError | None:
        """Start the process if it is time to. If it has just ended, return why."""
        if self.process is None:
            if time.monotonic() >= self._start_at:
                self._start()
            return None
        exit_code = self.process.exitcode  # First, since it reports before it exits.
        with suppress(EOFError):
            while self._reports.poll():
                self._read(*self._reports.recv())
        if exit_code is None:
            return None
        how = f"signal {-exit_code}" if exit_code < 0 else f"code {exit_code}"
        failure = self._failure or TurnError(Code.INTERNAL, f"the worker {self.process.pid} ended with {how}")
        _forget_gauges(self.process.pid)
        self._reports.close()
        self.process.close()
        self.process, now = None, time.monotonic()
        longer = 0 if now - self._start_at > STEADY_SECONDS else 2 * self.delay
        self.delay = min(max(longer, FIRST_DELAY_SECONDS), LONGEST_DELAY_SECONDS)
        self._start_at = now + self.delay
        return failure

    def _start(self) -> None:
        forking = multiprocessing.get_context("fork")
        self._failure: NeuroNetError | None = None
        self._reports, report = forking.Pipe(duplex=False)
        self._start_at = time.monotonic()
        with report:
            process = forking.Process(target=_work, args=(self._settings, report, os.getpid()))
            process.start()
        self.process = process

    def _read(self, kind: type, *details: Any) -> None:
        if kind is str:
            (self.ready_line,) = details
        else:
            self._failure = kind(*details)


def _forget_gauges(pid: int) -> None:
    from prometheus_client.multiprocess import mark_process_dead  # Late: on import it looks for the folder.

    mark_process_dead(pid)  # type: ignore[no-untyped-call]


def _work(settings: Settings, report: Connection, supervisor: int) -> None:
    for each in _STOPS:
        signal.signal(each, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != supervisor:  # It died before that took effect.
        return

    def announce(line: str) -> None:
        signal.signal(signal.SIGUSR1, _stop_unless_stopping)  # Until now, it ends the process.
        report.send((str, line))

    from neuro_net import server

    try:
        server.serve(settings, announce)
    except ConfigError as error:
        report.send((ConfigError, *error.problems))
    except TurnError as error:
        report.send((TurnError, error.code, error.message))
    finally:
        atexit._run_exitfuncs()  # A fork would skip them, and exporters flush there.


def _stop_unless_stopping(*details: Any) -> None:
    if callable(stop := signal.getsignal(signal.SIGTERM)):
        stop(*details)
