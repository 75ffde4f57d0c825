"""The two ways to fail: a configuration that does not load, and a request that does not finish."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path


class NeuroNetError(Exception):
    """The root of every error that neuro_net raises."""


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault in a configuration. A warning does not stop it from loading."""

    message: str
    file: Path | None = None
    line: int | None = None
    warning: bool = False

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return ": ".join(filter(None, (place, "warning" if self.warning else "", self.message)))


class ConfigError(NeuroNetError):
    """A registry or a setting is wrong. Holds every problem found."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = tuple(Problem(p) if isinstance(p, str) else p for p in problems)
        super().__init__("\n".join(map(str, self.problems)))


class Code(StrEnum):
    """Why a request failed."""

    INVALID_REQUEST = "invalid_request"
    UNAUTHENTICATED = "unauthenticated"
    NOT_FOUND = "not_found"
    BROKEN_NETWORK = "broken_network"
    MISSING_KEY = "missing_key"
    MODEL_ERROR = "model_error"
    BAD_TOOL_CALL = "bad_tool_call"
    MIDDLEWARE_ERROR = "middleware_error"
    BLOCKED = "blocked"
    TOO_LARGE = "too_large"
    LIMIT_EXCEEDED = "limit_exceeded"
    BUDGET_EXCEEDED = "budget_exceeded"
    RATE_LIMITED = "rate_limited"
    OVERLOADED = "overloaded"
    BUSY = "busy"
    INTERRUPTED = "interrupted"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    UNAVAILABLE = "unavailable"
    INTERNAL = "internal"


class TurnError(NeuroNetError):
    """A request failed. The message is for the client; the id finds the cause in the server's log."""

    def __init__(
        self, code: Code, message: str, *, error_id: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.error_id = error_id or secrets.token_hex(6)
        self.retry_after = retry_after
        self.origin: tuple[str, ...] = ()
        """The agent in which it arose."""

    def __str__(self) -> str:
        return self.message


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return the end of a message that suggests the closest known word, or nothing."""
    closest = get_close_matches(word, list(known), n=1)
    return f"; did you mean '{closest[0]}'?" if closest else ""
