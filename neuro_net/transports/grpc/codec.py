"""Translates between our dataclasses and the contract's messages, by the names of their fields.

A message's field `x` is the attribute `x`, and `x_json` is the attribute `x` as JSON text. An event travels
in the member of ChatEvent's oneof that has its `type` as name. So a new field or event needs no code here.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar, get_args

from google.protobuf.message import Message

from neuro_net import jsonish
from neuro_net.descriptions import NetworkInfo, NodeInfo, Session, SessionInfo, SessionPage
from neuro_net.errors import Code, TurnError
from neuro_net.events import Attachment, Decision, Event, Json, Turn, Usage
from neuro_net.v1 import agents_pb2 as pb

M = TypeVar("M", bound=Message)
Descriptor = Any  # Each of protobuf's back ends has its own classes.

_CLASSES: dict[str, Any] = {
    "ChatRequest": Turn,
    **{each.__name__: each for each in (NetworkInfo, NodeInfo, Session, SessionInfo, SessionPage)},
    **{each.__name__: each for each in (Attachment, Decision, Usage, *get_args(Event))},
}
_EVENT_BODIES = {
    each.name: each.message_type for each in pb.ChatEvent.DESCRIPTOR.oneofs_by_name["event"].fields
}


def encode(value: Any, kind: type[M]) -> M:
    return kind(**_to_fields(kind.DESCRIPTOR, value))


def decode(message: Message, **others: Any) -> Any:
    """Make the dataclass that a message stands for, given the attributes that travel outside it."""
    for name, attribute, optional, _, read in _plan(message.DESCRIPTOR):
        if not optional or message.HasField(name):
            value = read(getattr(message, name))
            if value is not None:
                others[attribute] = value
    return _CLASSES[message.DESCRIPTOR.name](**others)


def encode_event(event: Event) -> pb.ChatEvent:
    body: Json = {event.type: _to_fields(_EVENT_BODIES[event.type], event)}
    return pb.ChatEvent(origin=event.origin, instances=event.instances, cursor=event.cursor, **body)


def decode_event(message: pb.ChatEvent) -> Event | None:
    """Return None for a kind of event that only a newer server knows."""
    if (kind := message.WhichOneof("event")) is None:
        return None
    event: Event = decode(
        getattr(message, kind),
        origin=tuple(message.origin),
        instances=tuple(message.instances),
        cursor=message.cursor or None,
    )
    return event


def read_code(text: str) -> Code:
    try:
        return Code(text)
    except ValueError:
        return Code.INTERNAL  # A newer server's.


def utf8(text: str) -> bytes:
    """Protobuf refuses half a surrogate pair, which models and terminals both produce."""
    return text.encode(errors="replace")


class _Field(NamedTuple):
    name: str
    attribute: str
    optional: bool
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _to_fields(descriptor: Descriptor, value: Any) -> Json:
    return {
        name: write(held)
        for name, attribute, _, write, _ in _plan(descriptor)
        if (held := getattr(value, attribute)) is not None
    }


@cache
def _plan(descriptor: Descriptor) -> tuple[_Field, ...]:
    return tuple(
        _Field(each.name, each.name.removesuffix("_json"), each.has_presence, *_converters(each))
        for each in descriptor.fields
    )


def _converters(field: Descriptor) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """Return the functions that write a field and read it."""
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]
    inner = field.message_type
    if inner and inner.GetOptions().map_entry:
        write, read = _converters(inner.fields_by_name["value"])
        return (
            lambda held: {key: write(value) for key, value in held.items()},
            lambda sent: {key: read(sent[key]) for key in sorted(sent)},
        )
    if field.name.endswith("_json"):
        write, read = partial(_write_object, field.name), partial(_read_object, field.name)
    elif inner:
        write, read = partial(_to_fields, inner), decode
    elif field.type == field.TYPE_STRING:
        write, read = utf8, read_code if field.full_name == "neuro_net.v1.Error.code" else _same
    else:
        write, read = _same, _same
    if field.is_repeated:
        return lambda held: list(map(write, held)), lambda sent: tuple(map(read, sent))
    return write, read


def _same(value: Any) -> Any:
    return value


# Neither message quotes the data or the parser, since sly_data is private.
def _write_object(name: str, value: Json) -> bytes:
    try:
        return jsonish.dumps(value)
    except ValueError:
        message = f"{name.removesuffix('_json')} contains itself, or is nested too deeply"
        raise TurnError(Code.INVALID_REQUEST, message) from None


def _read_object(name: str, text: str) -> Json | None:
    if not text:
        return None
    try:
        value = jsonish.loads(text)
    except ValueError:
        raise TurnError(Code.INVALID_REQUEST, f"{name} is not valid JSON, or is nested too deeply") from None
    if not isinstance(value, dict):
        raise TurnError(Code.INVALID_REQUEST, f"{name} must be a JSON object")
    return value
