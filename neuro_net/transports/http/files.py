"""A file inside a JSON request."""

from base64 import b64decode
from typing import Annotated, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from neuro_net.errors import Code, TurnError
from neuro_net.events import Attachment


@with_config(ConfigDict(extra="forbid", strict=True))
class File(TypedDict):
    mime_type: str
    data: Annotated[str, Field(description="In base64.")]
    name: NotRequired[str]


def read_file(file: File) -> Attachment:
    try:  # The base64 command breaks its output into lines.
        data = b64decode(file["data"].replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        raise TurnError(Code.INVALID_REQUEST, "an attachment's data is not base64") from None
    return Attachment(file["mime_type"], data, file.get("name", ""))
