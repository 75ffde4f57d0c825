"""Images and files in a user's message, as LangChain's content blocks."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from neuro_net.errors import Code, TurnError
from neuro_net.events import Attachment, Json

_FILE_START = "\n\n<attached_file>\n"
_TEXT_TYPES = ("json", "xml", "yaml", "toml", "javascript", "sql", "x-sh", "x-ndjson")


def content_of(text: str, attachments: Sequence[Attachment]) -> list[Any]:
    blocks = [_block(each) for each in attachments]
    return [{"type": "text", "text": text}, *blocks] if text else blocks


def _block(attachment: Attachment) -> Json:
    mime_type = attachment.mime_type.partition(";")[0].strip().lower()
    family = mime_type.partition("/")[0]
    if family != "text" and (family != "application" or not mime_type.endswith(_TEXT_TYPES)):
        return media_block(mime_type, b64encode(attachment.data).decode(), attachment.name)
    try:  # As text, every provider takes it and every guard reads it.
        text = attachment.data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise TurnError(Code.INVALID_REQUEST, f"attachments: a {mime_type} file is not UTF-8 text") from None
    return {"type": "text", "text": f"{_FILE_START}{attachment.name}\n{text}\n</attached_file>"}


def media_block(mime_type: str, base64: str, name: str) -> Json:
    family = mime_type.partition("/")[0]
    if family in ("image", "audio", "video"):
        return {"type": family, "mime_type": mime_type, "base64": base64}
    # Guards do not read inside media, and a name can be personal data, so only its ending goes on.
    ending = name.rpartition(".")[2] if "." in name else mime_type.rpartition("/")[2]
    filename = f"attachment.{ending}" if ending.isalnum() and len(ending) <= 8 else "attachment"
    return {"type": "file", "mime_type": mime_type, "base64": base64, "extras": {"filename": filename}}


def media_in(message: BaseMessage) -> list[Json]:
    """Each image or binary file, as a `chat_context` holds it."""
    blocks = (
        each for each in message.content if isinstance(each, dict) and {"base64", "mime_type"} <= each.keys()
    )
    return [
        {
            "mime_type": each["mime_type"],
            "data": each["base64"],
            "name": each.get("extras", {}).get("filename", ""),
        }
        for each in blocks
    ]


def without_media(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [each if type(each.content) is str or each.type != "human" else _bare(each) for each in messages]


def _bare(message: BaseMessage) -> HumanMessage:
    text = str(message.text).partition(_FILE_START)[0]
    return HumanMessage(text or "[attachment]", id=message.id)
