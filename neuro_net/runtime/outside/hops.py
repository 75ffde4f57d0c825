"""Carries a turn's depth from server to server, so that a cycle between them ends.

It travels twice, because each way has a gap: neuro-san passes on `request_id` and no header of ours, and
many proxies drop a header whose name has an underscore.
"""

import re
import secrets

from neuro_net.config.settings import spell
from neuro_net.errors import Code
from neuro_net.runtime.frame import Frame

DEPTH_HEADER = "neuro-net-depth"
REQUEST_ID = "request_id"


def onward_headers(frame: Frame) -> dict[str, str]:
    """The caller's forwarded headers, with this frame's depth. Fails the turn if that is too deep."""
    headers = dict(frame.run.caller.headers)
    request_id, _, marked = headers.get(REQUEST_ID, "").partition("~depth-")
    claims = (marked, headers.get(DEPTH_HEADER, ""))
    depth = len(frame.origin) + max(int(each) if re.fullmatch("[0-9]{1,9}", each) else 0 for each in claims)
    if depth >= (limit := frame.run.resources.settings.max_depth):
        message = f"calls between servers are nested {depth} deep, and {spell('max_depth')} is {limit}"
        raise frame.run.fail(Code.LIMIT_EXCEEDED, message)
    request_id = request_id or secrets.token_hex(8)
    return headers | {REQUEST_ID: f"{request_id}~depth-{depth}", DEPTH_HEADER: str(depth)}
