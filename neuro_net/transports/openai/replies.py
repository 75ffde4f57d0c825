"""Answers and failures in OpenAI's shapes."""

import json
import secrets
import time

from starlette.responses import Response
from typing_extensions import TypedDict

from neuro_net import jsonish
from neuro_net.errors import Code, TurnError
from neuro_net.events import Approval, Final, Json, Usage
from neuro_net.transports.common import summary
from neuro_net.transports.http.failures import STATUSES, failure_response

_PASSING = (Code.OVERLOADED, Code.UNAVAILABLE, Code.RATE_LIMITED, Code.BUSY, Code.MODEL_ERROR)
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class OpenAiFault(TypedDict):
    message: str
    type: str
    param: None
    code: Code
    error_id: str


class OpenAiFailure(TypedDict):
    error: OpenAiFault


class Completion:
    def __init__(self, model: str) -> None:
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}

    def whole(self, final: Final) -> Json:
        message = {"role": "assistant", "content": content_of(final), "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(final.usage)}
        return self._head | body | _extras(final)

    def piece(self, text: str, *, is_first: bool) -> Json:
        return self._chunk({"role": "assistant", "content": text} if is_first else {"content": text}, None)

    def stop(self, final: Final) -> Json:
        return self._chunk({}, "stop") | _extras(final)

    def usage(self, final: Final) -> Json:
        return self._chunk({}, None) | {"choices": [], "usage": _usage(final.usage)}

    def _chunk(self, delta: Json, finish_reason: str | None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}


def content_of(final: Final) -> str:
    """All that a person needs, since chat front ends show nothing else."""
    if final.approvals:
        return "\n\n".join([final.text, *map(_question, final.approvals)])
    if final.structure is None:
        return final.text
    if not final.text:
        return jsonish.dumps(final.structure).decode()
    return f"{final.text}\n\n{_fenced(final.structure)}"


def _question(approval: Approval) -> str:
    how = f"Reply `approve {approval.id}` or `reject {approval.id}`."
    return "\n\n".join(filter(None, (approval.prompt, f"`{approval.tool}`:", _fenced(approval.args), how)))


def _fenced(data: Json) -> str:
    """No line of JSON can start with a backtick, so none can close the fence."""
    return f"```json\n{json.dumps(data, ensure_ascii=False, indent=2)}\n```"


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
    }


def _extras(final: Final) -> Json:
    return {
        "session_id": final.session_id,
        "structure": final.structure,
        "sly_data": final.sly_data,
        "approvals": [*map(summary, final.approvals)],
    }


def failure(error: TurnError) -> OpenAiFailure:
    status = STATUSES[error.code]
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    fault = OpenAiFault(
        message=error.message, type=kind, param=None, code=error.code, error_id=error.error_id
    )
    return {"error": fault}


def refusal(error: TurnError, status: int | None = None) -> Response:
    response = failure_response(error, status, failure(error))
    if error.code not in _PASSING or response.status_code != STATUSES[error.code]:
        response.headers["x-should-retry"] = "false"
    return response
