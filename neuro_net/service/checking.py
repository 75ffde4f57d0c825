"""Refuses a turn that makes no sense, before any work is done for it."""

from typing import get_args

from neuro_net.config.settings import spell
from neuro_net.errors import Code, TurnError
from neuro_net.events import Attachment, Decision, Overlap, Turn
from neuro_net.runtime.history import read_context


def check_turn(turn: Turn, max_bytes: int) -> None:
    if fault := _fault_in(turn):
        raise TurnError(Code.INVALID_REQUEST, fault)
    if _size(turn) > max_bytes:  # A turn from this process has passed no transport.
        message = f"the message is larger than {max_bytes} bytes, the limit of {spell('max_message_bytes')}"
        raise TurnError(Code.TOO_LARGE, message)
    if turn.session_id is not None and turn.chat_context:  # Before the message rejects what is pending.
        read_context(turn.chat_context)


def _size(turn: Turn) -> int:
    texts = [turn.text or "", *(each.text for each in turn.decisions or ())]
    written = sum(len(text if text.isascii() else text.encode(errors="replace")) for text in texts)
    return written + sum(len(each.data) for each in turn.attachments)


def _fault_in(turn: Turn) -> str | None:
    if not isinstance(turn.sly_data, dict):
        return "sly_data: it must be an object"
    if turn.overlap is not None and turn.overlap not in get_args(Overlap):
        return f"overlap: it must be one of {', '.join(get_args(Overlap))}"
    if not all(isinstance(each, Attachment) and "/" in each.mime_type for each in turn.attachments):
        return "attachments: each must be an Attachment, with a mime_type such as image/png"
    if not turn.decisions:
        has_content = isinstance(turn.text, str) and (turn.text.strip() or turn.attachments)
        return None if has_content else "text: the message is empty"
    if turn.text or turn.attachments:
        return "text: a turn has a message or decisions, not both"
    if not (isinstance(turn.decisions, list | tuple) and all(map(_is_decision, turn.decisions))):
        return "decisions: each must be a Decision, with `approve` true or false and `args` an object"
    if len({each.id for each in turn.decisions}) < len(turn.decisions):
        return "decisions: an approval is answered twice"
    return None


def _is_decision(value: object) -> bool:
    return (
        isinstance(value, Decision)
        and isinstance(value.id, str)
        and isinstance(value.approve, bool)
        and isinstance(value.args, dict | None)
        and isinstance(value.text, str)
    )
