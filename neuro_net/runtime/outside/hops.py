"""What all calls of another server have in common."""

import re
import secrets
from copy import copy

from neuro_net.config.settings import spell
from neuro_net.errors import Code
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.tools.base import ToolFailure

DEPTH_HEADER = "neuro-net-depth"
REQUEST_ID = "request_id"
MAX_AMOUNT = 2**40
"""Of another server's calls, tokens or dollars. A sum of such amounts still fits in an event."""


def onward_headers(frame: Frame) -> dict[str, str]:
    """The caller's forwarded headers, with this frame's span and depth. Fails the turn if that is too deep.

    The depth ends a cycle between servers. It travels twice, because each way has a gap: neuro-san passes on
    `request_id` and no header of ours, and many proxies drop a header whose name has an underscore.
    """
    headers = dict(frame.run.caller.headers)
    request_id, _, marked = headers.get(REQUEST_ID, "").partition("~depth-")
    claims = (marked, headers.get(DEPTH_HEADER, ""))
    depth = len(frame.origin) + max(int(each) if re.fullmatch("[0-9]{1,9}", each) else 0 for each in claims)
    if depth >= (limit := frame.run.resources.settings.max_depth):
        message = f"calls between servers are nested {depth} deep, and {spell('max_depth')} is {limit}"
        raise frame.run.fail(Code.LIMIT_EXCEEDED, message)
    if frame.run.resources.tracer:  # Only then is the extra there.
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    request_id = request_id or secrets.token_hex(8)
    return headers | {REQUEST_ID: f"{request_id}~depth-{depth}", DEPTH_HEADER: str(depth)}


def late(who: object, seconds: float) -> ToolFailure:
    return ToolFailure(f"{who} gave no answer within {seconds:g} s. The call may have run.")


def speaker_at(frame: Frame, origin: tuple[str, ...] = (), instances: tuple[int, ...] = ()) -> Frame:
    """The other server's agent: one without middleware, whose words the guards above it have not seen."""
    speaker = copy(frame)
    speaker.parent, speaker.layers, speaker.memo = frame, (), {}
    speaker.origin += origin
    speaker.instances += instances
    return speaker
