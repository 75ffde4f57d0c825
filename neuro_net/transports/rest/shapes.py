"""The bodies of requests and replies. They check the requests, and make the OpenAPI document."""

from dataclasses import dataclass, field, make_dataclass
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal, NotRequired, get_args

import pydantic
from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from neuro_net.descriptions import NetworkInfo, NodeInfo
from neuro_net.errors import Code, Problem, TurnError
from neuro_net.events import Decision, Event, Final, Json, Overlap, Turn
from neuro_net.transports.http.files import File, read_file

_exact = with_config(ConfigDict(extra="forbid", strict=True))


@_exact
class Verdict(TypedDict):
    approve: bool
    args: NotRequired[Annotated[Json | None, Field(description="Approve with these arguments instead.")]]
    text: NotRequired[
        Annotated[str, Field(description="The reason for a rejection, or a question's answer.")]
    ]


@_exact
class DecisionRequest(Verdict):
    id: str


@_exact
class ApprovalRequest(Verdict):
    sly_data: NotRequired[Json]


@_exact
class TurnRequest(TypedDict, total=False):
    text: Annotated[str, Field(description="The user's message. Required, unless there are decisions.")]
    message: Annotated[str, Field(description="Another name for `text`.")]
    attachments: list[File]
    sly_data: Annotated[Json, Field(description="Private data for tools and middleware.")]
    chat_context: Annotated[Json | None, Field(description="That of the last answer, to go on from it.")]
    session_id: Annotated[str | None, Field(description="Continue this session, which is made if it is new.")]
    decisions: Annotated[list[DecisionRequest], Field(description="Answers to the approvals that wait.")]
    request_id: Annotated[
        str | None, Field(description="Run once, go on after a hang-up, and keep the events.")
    ]
    overlap: Annotated[Overlap | None, Field(description="What to do if the session is running a turn.")]
    timeout: Annotated[float | None, Field(gt=0, description="In seconds.")]
    tokens: Annotated[bool, Field(description="Send the answer as it is written. True by default.")]
    activity: Annotated[bool, Field(description="Send progress as each agent and tool starts and finishes.")]
    trace: Annotated[bool, Field(description="Send messages, tool calls and middleware's effects.")]


class AgentList(TypedDict):
    agents: list[NetworkInfo]


class ProblemList(TypedDict):
    problems: list[Problem]


class Started(TypedDict):
    request_id: str


class Cancelled(TypedDict):
    cancelled: str


class Deleted(TypedDict):
    deleted: str


@dataclass(frozen=True, kw_only=True)
class Agent(NetworkInfo):
    """A network."""

    connectivity: list[NodeInfo]


def _tagged(kind: Any) -> Any:
    """An event's class has `type` as a class variable, which a schema would leave out."""
    tag: Any = Literal[kind.type]
    namespace = {"__doc__": f"The `{kind.type}` event."}
    return make_dataclass(
        f"{kind.__name__}Event", [("type", tag, field())], bases=(kind,), namespace=namespace, frozen=True
    )


_TAGGED = {kind: _tagged(kind) for kind in get_args(Event)}
FINAL_EVENT = _TAGGED[Final]
_ANY_EVENT = reduce(or_, _TAGGED.values())


class ServerSentEvent(TypedDict):
    data: Annotated[_ANY_EVENT, pydantic.Json]  # type: ignore[valid-type]
    id: NotRequired[Annotated[str, Field(description="The event's cursor, in a recorded turn.")]]


def read_turn(network: str, body: TurnRequest) -> Turn:
    fields: Json = {**body}
    if "message" in fields:
        if "text" in fields:
            raise TurnError(Code.INVALID_REQUEST, "message: it is another name for `text`, so send only one")
        fields["text"] = fields.pop("message")
    fields["decisions"] = [Decision(**each) for each in body.get("decisions", ())]
    fields["attachments"] = [read_file(each) for each in body.get("attachments", ())]
    return Turn(network, **fields)
