"""Every subject of a call is `neuro_net.TO.FROM.PLACE.CALL`, so NATS permissions can say who talks to whom.

TO and FROM are addresses, of two tokens each. PLACE is `open` for the first message, which a queue group
gives to one replica, and after that the id of one connection.
"""

import re
from functools import lru_cache
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from neuro_net.runtime.mesh.contract import Address

OPEN = "open"
CLIENTS = "~client"
"""The namespace of senders that are not networks. No network can have it."""

_ADDRESS = r"[\w~-]{1,200}\.[\w~%/-]{1,1000}"
_ROUTE = re.compile(rf"neuro_net\.({_ADDRESS})\.({_ADDRESS})\.(\w{{1,32}})\.(\w{{1,32}})", re.ASCII)


@lru_cache(maxsize=4096)
def spelt(address: Address) -> str:
    """Dots, spaces and wildcards in a name stay text."""
    return ".".join(quote(part, errors="replace").replace(".", "%2E") for part in address)


@lru_cache(maxsize=4096)
def read_address(tokens: str) -> Address | None:
    """Only the one spelling counts, or a second could get round a permission that denies the first."""
    address = Address(*map(unquote, Address.parse(tokens)))
    return address if re.fullmatch(_ADDRESS, tokens, re.ASCII) and spelt(address) == tokens else None


def reaching(address: Address, place: str) -> str:
    return f"neuro_net.{spelt(address)}.*.*.{place}.*"


class Route(NamedTuple):
    to: Address
    sender: Address
    place: str
    call: str

    @classmethod
    def read(cls, subject: str) -> Self | None:
        if found := _ROUTE.fullmatch(subject):
            to, sender = read_address(found[1]), read_address(found[2])
            return cls(to, sender, found[3], found[4]) if to and sender else None
        return None

    def back(self, place: str) -> "Route":
        return Route(self.sender, self.to, place, self.call)

    def __str__(self) -> str:
        return f"neuro_net.{spelt(self.to)}.{spelt(self.sender)}.{self.place}.{self.call}"
