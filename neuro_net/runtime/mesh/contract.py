"""What the runtime and the mesh's transport say to each other."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

from neuro_net.config.settings import spell
from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Event, Json, Turn, Usage

if TYPE_CHECKING:
    from neuro_net.config.schema import MeshSpec


class Address(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        namespace, _, name = text.partition(".")
        return cls(namespace, name)

    def matches(self, pattern: str) -> bool:
        """The two parts are matched apart, so `*.analytics` is no match for `shop.fake.analytics`."""
        return all(map(fnmatchcase, self, Address.parse(pattern.replace("[", "[[]").replace("?", "[?]"))))

    def is_accepted_by(self, mesh: MeshSpec) -> bool:
        return any(map(self.matches, mesh.accepted_networks or (f"{mesh.namespace}.*",)))

    def __str__(self) -> str:
        return f"{self.namespace}.{self.name}"


@dataclass(frozen=True, slots=True)
class Offer:
    """What a network tells the peers that it accepts."""

    description: str
    parameters: Json | None = None
    capabilities: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Handover:
    """What a calling turn passes to a peer, and a client cannot."""

    variables: Json = field(default_factory=dict)
    budget: dict[str, float] = field(default_factory=dict)
    """What is left of each field of the turn's Budget that has a limit."""


@dataclass(frozen=True, slots=True)
class Handback:
    """What comes back just before the peer's Final or Error."""

    usage: Usage = field(default_factory=Usage)
    """Since the call began, across its pauses."""
    variables: Json = field(default_factory=dict)
    """Those that the peer set."""
    removed: tuple[str, ...] = ()
    ends_turn: bool = False
    """The error is a guard's or a limit's, which the calling agent may not work round."""


class NotReached(TurnError):  # noqa: N818
    """The request was never sent, so nothing has run."""


class Peers(Protocol):
    """The mesh, as the networks of one server see it. `network` is the caller's name in the registry."""

    async def find(self, network: str, pattern: str) -> dict[Address, Offer | TurnError]:
        """The live networks that match and that the caller accepts, in order. Raises TurnError."""

    def call(
        self, network: str, peer: Address, turn: Turn, caller: Caller, handover: Handover
    ) -> AsyncGenerator[Event | Handback, None]:
        """Ends in the peer's Final or Error, or raises TurnError. Closing it cancels the peer's turn."""


@dataclass(slots=True)
class Mesh:
    """Where a server's tools find its peers, once it has joined a mesh."""

    peers: Peers | None = None

    def joined(self) -> Peers:
        if self.peers is None:
            raise NotReached(Code.UNAVAILABLE, f"the server is on no mesh; see {spell('nats')}")
        return self.peers
