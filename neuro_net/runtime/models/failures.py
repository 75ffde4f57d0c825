"""What went wrong in one attempt, whichever library made it."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core.exceptions import ContextOverflowError, ModelError, ModelTimeoutError

from neuro_net.errors import Code, NeuroNetError, TurnError

MAX_REPLY_BYTES = 64 * 2**20
MAX_DETAIL = 200
CUT_STREAM = "the reply was cut off before its end"
TOO_LARGE = f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB"
_OVERFLOW_SIGNS = (
    "context_length_exceeded",
    "context window",
    "context size",
    "context length",
    "is too long",
)
_NETWORK_ERRORS = {
    "ConnectionError",
    "ClientConnectionError",
    "ClientPayloadError",
    "TransportError",
    "HTTPClientError",
}


class ProviderError(NeuroNetError):
    """An endpoint refused a request, or its reply was not whole."""

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.status_code = status
        self.headers = headers


class OverflowTurnError(TurnError, ContextOverflowError):
    """LangChain's summariser answers this type by trying a shorter prompt."""


@dataclass(frozen=True, slots=True)
class Failure:
    message: str
    cause: Exception
    code: Code = Code.MODEL_ERROR
    transient: bool = False
    retry_after: float | None = None
    overflow: bool = False


def describe(label: str, error: Exception, timeout: float) -> Failure:
    chain = list(_causes(error))
    if isinstance(error, ModelTimeoutError) or type(error) is TimeoutError:
        return Failure(
            f"{label} did not answer within {timeout:g} seconds", error, Code.TIMEOUT, transient=True
        )
    if any(
        type(each).__name__ == "NoCredentialsError" or "resolve AWS credentials" in str(each)
        for each in chain
    ):
        message = (
            f"{label} needs AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
        )
        return Failure(message, error, Code.MISSING_KEY)
    status, headers = next(filter(None, map(_response, chain)), (None, {}))
    text = str(error)
    if status is None:
        transient = any(map(_is_transient, chain))
        detail = text if isinstance(error, ProviderError) else f"{type(error).__name__}: {text}"
        message = f"{label} failed: {_brief(detail)}"
    else:
        transient = (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in text
        # A refusal of a key often quotes a part of it, which masking would not recognise.
        detail = "the key was refused" if status == 401 else _brief(text)
        message = f"{label} failed with status {status}: {detail}".removesuffix(": ")
    overflow = isinstance(error, ContextOverflowError) or (
        not transient and any(sign in text for sign in _OVERFLOW_SIGNS)
    )
    return Failure(message, error, transient=transient, retry_after=_retry_after(headers), overflow=overflow)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(5):
        if error is not None:
            yield error
            error = error.__cause__


def _response(error: Any) -> tuple[int, Mapping[str, str]] | None:
    """Each SDK keeps the status and the headers in a place of its own."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        facts = response.get("ResponseMetadata", {})
        status, headers = facts.get("HTTPStatusCode"), facts.get("HTTPHeaders")
    else:
        status = getattr(error, "status_code", None)
        if status is None and response is not None:
            status = getattr(error, "code", None)
        headers = getattr(error if response is None else response, "headers", None)
    return (status, headers or {}) if isinstance(status, int) and 300 <= status < 600 else None


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, ProviderError):
        return error.transient
    if isinstance(error, ModelError):
        return error.is_retryable
    return any(cls.__name__ in _NETWORK_ERRORS for cls in type(error).__mro__)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif (text := headers.get("retry-after", "")).replace(".", "").isdigit():
            seconds = float(text)
        else:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(max(0.0, seconds), 86_400.0)


def _brief(text: str) -> str:
    """Shorten to whole words: a secret that was cut in two could no longer be masked."""
    text = text.strip().partition("\n")[0]
    return text if len(text) <= MAX_DETAIL else text[:MAX_DETAIL].rpartition(" ")[0] + " …"
