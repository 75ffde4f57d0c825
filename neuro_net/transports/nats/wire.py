"""The messages of a call, and the side that makes one.

    caller                      network
    knock               ->
                        <-      challenge
    signature + cover   ->
    request             ->
                        <-      replies, the last of which may be a refusal

The knock picks one replica, and until its challenge arrives nothing has been sent that could run. The
signature covers the challenge, so a request cannot be replayed, to that replica or to another.
"""

import hashlib
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from google.protobuf.message import DecodeError
from pydantic import TypeAdapter

from neuro_net import jsonish
from neuro_net.errors import Code, TurnError
from neuro_net.events import Error, Json
from neuro_net.runtime.mesh.contract import Address, NotReached
from neuro_net.transports.grpc.codec import decode_event, encode_event
from neuro_net.transports.nats.line import Line
from neuro_net.transports.nats.link import Link
from neuro_net.transports.nats.subjects import spelt
from neuro_net.v1 import agents_pb2 as pb

# The first byte of each message from a network.
REPLY, HANDBACK, REFUSAL = b"r", b"h", b"x"

MAX_COVER_BYTES = 2**17


@dataclass(frozen=True, slots=True)
class Identity:
    tenant: str
    subject: str
    address: str
    scopes: frozenset[str] | None
    claims: Json


@dataclass(frozen=True, slots=True)
class Cover:
    """What a network reads before it takes in the request."""

    method: str
    """A method of the gRPC contract, or `Offer`."""
    timeout: float | None = None
    credential: str | None = field(default=None, repr=False)
    """A client's."""
    identity: Identity | None = None
    """For whom a peer asks."""
    key: str = ""
    """The public key with which a peer has signed."""
    headers: dict[str, str] = field(default_factory=dict)
    digest: str = ""
    """Of the request."""


COVER = TypeAdapter(Cover)


def digest(request: bytes) -> str:
    return hashlib.sha256(request).hexdigest()


def statement(sender: Address, to: Address, challenge: bytes, cover: bytes) -> bytes:
    """What a peer signs."""
    return f"neuro_net mesh 1\n{spelt(sender)}\n{spelt(to)}\n{challenge.hex()}\n".encode() + cover


def refusal(error: TurnError) -> bytes:
    return REFUSAL + encode_event(Error.of(error)).SerializeToString()


@contextmanager
def reading(sender: Address, code: Code = Code.INTERNAL) -> Iterator[None]:
    """The parser's own words could quote sly_data."""
    try:
        yield
    except (DecodeError, ValueError, TypeError):
        raise TurnError(code, f"{sender} sent a message that makes no sense") from None


def dumps(value: Any) -> bytes:
    try:
        return jsonish.dumps(value)
    except ValueError:
        message = "a variable contains itself or is nested too deeply"
        raise TurnError(Code.INVALID_REQUEST, message) from None


class Refused(TurnError):  # noqa: N818
    """The network's own word, as opposed to a fault on the way."""


async def call(
    link: Link,
    sender: Address,
    to: Address,
    cover: Cover,
    request: bytes,
    limit: int,
    sign: Callable[[bytes], str] = lambda _: "",
) -> AsyncGenerator[tuple[bytes, bytes], None]:
    """Yield the kind and body of each reply, until closed. Raises NotReached, Refused or TurnError."""
    with closing(link.dial(sender, to)) as line:
        try:
            _, challenge = await _reply(line, MAX_COVER_BYTES)
        except Refused:
            raise
        except TurnError as error:
            raise NotReached(error.code, error.message) from None
        text = dumps(replace(cover, digest=digest(request)))
        with suppress(TurnError):  # A refusal may be waiting to be read.
            await line.send(sign(statement(sender, to, challenge, text)).encode() + b"\n" + text)
            await line.send(request)
        while True:
            yield await _reply(line, limit)


async def _reply(line: Line, limit: int) -> tuple[bytes, bytes]:
    message = await line.receive(limit)
    if message[:1] != REFUSAL:
        return message[:1], message[1:]
    with reading(line.peer):
        if not isinstance(error := decode_event(pb.ChatEvent.FromString(message[1:])), Error):
            raise ValueError
    raise Refused(error.code, error.message, error_id=error.error_id, retry_after=error.retry_after)
