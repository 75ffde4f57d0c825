"""Makes a turn of a request for a completion."""

import re
from itertools import groupby
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from neuro_net.errors import Code, TurnError
from neuro_net.events import Decision, Json, Turn
from neuro_net.transports.http.files import File, read_file

_DECISION = re.compile(r"`?(approve|reject) +([0-9a-f]{16})`?(?:[:,.]? +(.*)|\.)?", re.IGNORECASE)


class ImageUrl(TypedDict):
    url: str


class InputAudio(TypedDict):
    data: str
    format: str


class InputFile(TypedDict):
    file_data: str
    filename: NotRequired[str]


class ContentPart(TypedDict):
    type: Literal["text", "refusal", "image_url", "input_audio", "file"]
    text: NotRequired[str]
    image_url: NotRequired[ImageUrl]
    input_audio: NotRequired[InputAudio]
    file: NotRequired[InputFile]


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class CompletionMessage(TypedDict):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: NotRequired[
        Annotated[list[ContentPart], BeforeValidator(_as_parts, str | list[ContentPart] | None)]
    ]


class StreamOptions(TypedDict, total=False):
    include_usage: bool | None


class ResponseFormat(TypedDict):
    type: Literal["text"]


class CompletionMetadata(TypedDict, total=False):
    session_id: Annotated[str, Field(description="Continue this session, which is made if it is new.")]


class CompletionRequest(TypedDict):
    """Other fields, such as `temperature` and `tools`, are ignored: the network decides those."""

    model: Annotated[str, Field(description="The network's name.")]
    messages: Annotated[list[CompletionMessage], Field(min_length=1)]
    stream: NotRequired[bool | None]
    stream_options: NotRequired[StreamOptions | None]
    metadata: NotRequired[CompletionMetadata | None]
    sly_data: NotRequired[Json | None]
    # A client that asks for more than these allow would misread a plain answer.
    n: NotRequired[Literal[1] | None]
    tool_choice: NotRequired[Literal["none", "auto"] | None]
    response_format: NotRequired[ResponseFormat | None]


def read_turn(body: CompletionRequest) -> Turn:
    """What follows the last assistant message is the turn's text, and the rest is its history."""
    last = body["messages"][-1]
    if last["role"] not in ("user", "system", "developer"):
        raise TurnError(Code.INVALID_REQUEST, "messages: the last one must be the user's")
    session_id, sly_data = (body.get("metadata") or {}).get("session_id"), body.get("sly_data") or {}
    if last["role"] == "user" and (decisions := _decisions(_text(last))):
        return Turn(body["model"], sly_data=sly_data, session_id=session_id, decisions=decisions)
    *earlier, asked = _alternating(body["messages"])
    history = [each for each in earlier if each["text"] or "attachments" in each]
    context = {"messages": history} if history else None
    attachments = [read_file(each) for each in asked.get("attachments", ())]
    return Turn(
        body["model"], asked["text"], sly_data, context, session_id=session_id, attachments=attachments
    )


def _alternating(messages: list[CompletionMessage]) -> list[Json]:
    """A client's system text counts as the user's words. Results of its own tools mean nothing here."""
    spoken = (each for each in messages if each["role"] not in ("tool", "function"))
    sides = groupby(spoken, lambda each: "assistant" if each["role"] == "assistant" else "user")
    return [_merged(role, [*run]) for role, run in sides]


def _merged(role: str, messages: list[CompletionMessage]) -> Json:
    files = [file for each in messages for part in each.get("content", ()) if (file := _file(part))]
    text = "\n\n".join(filter(None, map(_text, messages)))
    return {"role": role, "text": text, **({"attachments": files} if files and role == "user" else {})}


def _file(part: ContentPart) -> File | None:
    if audio := part.get("input_audio"):
        return {"mime_type": f"audio/{audio['format']}", "data": audio["data"]}
    if image := part.get("image_url"):
        return _inline(image["url"], "")
    if file := part.get("file"):
        return _inline(file["file_data"], file.get("filename", ""))
    return None


def _inline(url: str, name: str) -> File:
    head, found, data = url.partition(";base64,")
    if not (found and head.startswith("data:")):
        message = "messages: send an image or a file as data:TYPE;base64,DATA; the server fetches no address"
        raise TurnError(Code.INVALID_REQUEST, message)
    return {"mime_type": head.removeprefix("data:"), "data": data, "name": name}


def _text(message: CompletionMessage) -> str:
    return "\n".join(part["text"] for part in message.get("content", ()) if "text" in part)


def _decisions(text: str) -> list[Decision]:
    """Only a message that holds nothing else answers approvals, so a quotation of one does not."""
    decisions = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if not (found := _DECISION.fullmatch(line)):
            return []
        decisions.append(Decision(found[2].lower(), found[1].lower() == "approve", text=found[3] or ""))
    return decisions
