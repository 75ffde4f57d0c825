"""Who is on the mesh. Each server is a NATS micro service whose metadata lists its networks' addresses.

An answer does not prove who gave it, so it is only a hint: all else is asked of the network itself.
"""

import asyncio
from collections.abc import Iterable

from nats.aio.msg import Msg
from nats.micro import add_service
from nats.micro.service import Service, ServiceVerb, control_subject
from pydantic import BaseModel, Field, ValidationError

from neuro_net import jsonish
from neuro_net.runtime.mesh.contract import Address
from neuro_net.transports.nats.link import FAULTS, Link
from neuro_net.transports.nats.subjects import CLIENTS, read_address, spelt

SERVICE = "neuro_net"
ROLL_SECONDS = 1.0
MAX_MISSED = 3
MAX_ENTRIES = 100_000

_FIRST_WAIT = [0.01] * 20
"""In steps, so that a stall of this process cannot use up the time for the first answers."""
_PING = control_subject(ServiceVerb.PING, SERVICE)
_NEWS = "neuro_net_roll.news"


class _Answer(BaseModel):
    id: str = Field(max_length=64)
    metadata: dict[str, str]


async def announce(link: Link, addresses: Iterable[Address]) -> Service:
    """A server announces anew whenever a network changes, so the service's id is also their version."""
    metadata = {"networks": " ".join(map(spelt, addresses))}
    service = await add_service(link.nats, name=SERVICE, version="1.0.0", metadata=metadata)
    link.post(_NEWS, jsonish.dumps({"id": service.id, "metadata": metadata}))
    return service


class Roll:
    """Called every second, for as long as the link is open."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._servers: dict[str, list[Address]] = {}
        self._entries = 0
        self._missed: dict[str, int] = {}
        self._matching: dict[str, dict[Address, frozenset[str]]] = {}
        self._called = asyncio.Event()
        link.run(self._keep()).add_done_callback(lambda _: self._called.set())

    async def matching(self, pattern: str) -> dict[Address, frozenset[str]]:
        """The live networks that match, in order, each with the ids of the servers that have it."""
        await self._called.wait()
        if pattern not in self._matching:
            found: dict[Address, set[str]] = {}
            for id, addresses in self._servers.items():
                for address in addresses:
                    if address.matches(pattern):
                        found.setdefault(address, set()).add(id)
            self._matching[pattern] = {address: frozenset(found[address]) for address in sorted(found)}
        return self._matching[pattern]

    async def _keep(self) -> None:
        inbox = f"neuro_net_roll.{self._link.id}"
        try:
            for subject in (inbox, _NEWS):
                await self._link.nats.subscribe(subject, cb=self._hear)
            while not self._link.closed.is_set():
                self._link.post(_PING, b"", inbox)
                for step in [ROLL_SECONDS] if self._called.is_set() else _FIRST_WAIT:
                    await asyncio.sleep(step)
                self._called.set()
                self._forget_absent()
        except FAULTS:  # The link has closed.
            return

    async def _hear(self, message: Msg) -> None:
        try:
            answer = _Answer.model_validate_json(message.data)
        except ValidationError:
            return
        if answer.id not in self._servers:
            listed = answer.metadata.get("networks", "").split()
            if self._entries + 1 + len(listed) > MAX_ENTRIES:
                return
            addresses = (read_address(each) for each in listed if len(each) < 2000)
            self._servers[answer.id] = [each for each in addresses if each and each.namespace != CLIENTS]
            self._entries += 1 + len(self._servers[answer.id])
            self._matching = {}
        self._missed[answer.id] = 0

    def _forget_absent(self) -> None:
        self._missed = {id: count + 1 for id, count in self._missed.items() if count < MAX_MISSED}
        if len(self._missed) < len(self._servers):
            self._servers, self._matching = {id: self._servers[id] for id in self._missed}, {}
            self._entries = sum(1 + len(each) for each in self._servers.values())
