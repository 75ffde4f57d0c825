"""Log lines as JSON, each with the turn that it belongs to."""

import json
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


@dataclass(slots=True)
class TurnMark:
    fields: dict[str, str]
    is_over: bool = False


current_mark: ContextVar[TurnMark | None] = ContextVar("current_mark")


class JsonFormatter(logging.Formatter):
    """Its lines are printable ASCII, whatever a message holds."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
        }
        if mark := _mark():
            line |= mark.fields
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        if record.stack_info:
            line["stack"] = record.stack_info
        extra = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        try:
            return json.dumps(line | {"extra": extra} if extra else line, default=str, allow_nan=False)
        except (TypeError, ValueError):
            return json.dumps(line | {"extra": {str(key): str(value) for key, value in extra.items()}})


def log_as_json() -> None:
    """For a process of our own: it changes how threads start, which inherit no context until Python 3.14."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def marked_start(thread: Any) -> None:
        thread.neuro_net_mark = _mark()
        start(thread)

    def marked_submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, _run_marked, _mark(), partial(function, *args, **kwargs))

    threading.Thread.start = marked_start  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = marked_submit  # type: ignore[method-assign]


def _mark() -> TurnMark | None:
    # A thread that outlives the turn that started it may be working for any other.
    mark = getattr(threading.current_thread(), "neuro_net_mark", None)
    return current_mark.get(None if mark is None or mark.is_over else mark)


def _run_marked(mark: TurnMark | None, job: Callable[[], Any]) -> Any:
    token = current_mark.set(mark)
    try:
        return job()
    finally:
        current_mark.reset(token)
