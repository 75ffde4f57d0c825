"""What OpenAI's two APIs have in common."""

import json
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.messages.ai import UsageMetadata

from neuro_net.events import Json
from neuro_net.runtime.models.calls import calls_to_resend
from neuro_net.runtime.models.failures import ProviderError

_to_text = json.JSONEncoder(ensure_ascii=False).encode


class UnusualRequestError(Exception):
    """The request holds something, such as an image, that only LangChain's class can put on the wire."""


def calls_of(message: AIMessage) -> list[tuple[str | None, str, str]]:
    """The id, name and arguments of each call that a message made."""
    return [(call["id"], call["name"], _to_text(call["args"])) for call in calls_to_resend(message)]


def usage_of(usage: Json | None, inputs: str, outputs: str) -> UsageMetadata | None:
    if not usage:
        return None
    read, written = usage.get(inputs) or 0, usage.get(outputs) or 0
    return UsageMetadata(
        input_tokens=read,
        output_tokens=written,
        total_tokens=usage.get("total_tokens") or read + written,
        input_token_details=_details(usage.get(f"{inputs}_details")),
        output_token_details=_details(usage.get(f"{outputs}_details")),
    )


_DETAILS = {
    "audio_tokens": "audio",
    "cached_tokens": "cache_read",
    "cache_write_tokens": "cache_creation",
    "reasoning_tokens": "reasoning",
}


def _details(counts: Json | None) -> Any:
    return (
        {_DETAILS[key]: n for key, n in counts.items() if key in _DETAILS and n is not None} if counts else {}
    )


def error_text(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error)
    message, code = error.get("message") or error.get("detail") or "", error.get("code")
    return f"{code}: {message}" if isinstance(code, str) else str(message)


def reported(error: Any) -> ProviderError:
    """An error that came inside a reply with status 200."""
    facts = error if isinstance(error, dict) else {}
    code = facts.get("code") or facts.get("type")
    transient = code in ("server_error", "rate_limit_exceeded", "overloaded_error")
    return ProviderError(
        error_text(error), transient=transient, status=code if isinstance(code, int) else None
    )
