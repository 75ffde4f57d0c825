"""Log lines as JSON, each with the turn that it belongs to."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


turn_fields: ContextVar[dict[str, str]] = ContextVar("turn_fields")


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
        line |= turn_fields.get({})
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
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
