"""Keeps a server on the mesh, through reloads of its registry and restarts of NATS."""

import asyncio
import logging
from contextlib import suppress

from nats.aio.subscription import Subscription
from nats.micro.service import Service as Announcement

from neuro_net.config.schema import NetworkSpec
from neuro_net.config.settings import Settings, spell
from neuro_net.errors import ConfigError, TurnError
from neuro_net.runtime.mesh.contract import Address, Mesh, NotReached
from neuro_net.service import Service
from neuro_net.transports.nats.answering import Answering
from neuro_net.transports.nats.calling import NatsPeers
from neuro_net.transports.nats.link import FAULTS, Link
from neuro_net.transports.nats.location import Location
from neuro_net.transports.nats.roll import SERVICE, announce
from neuro_net.transports.nats.subjects import OPEN, reaching
from neuro_net.transports.nats.trust import Trust

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


class Member:
    def __init__(self, service: Service, mesh: Mesh, trust: Trust, *, serves: bool) -> None:
        """Unless it `serves`, it only calls. Raises ConfigError."""
        settings = service.settings
        self._location = Location.parse(settings.nats or "")
        if serves and not self._location.is_local:
            _check_closed(settings, self._location)
        self._service = service
        self._mesh = mesh
        self._serves = serves
        self._trust = trust
        self._seat: _Seat | None = None
        self._complaint = ""
        self._busy = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Raises ConfigError. A NATS that is not up yet is no error."""
        await self._tend()
        self._task = asyncio.create_task(self._keep())

    async def withdraw(self) -> None:
        """Take no more calls, so that other replicas get them. Those under way go on."""
        self._serves = False
        with suppress(ConfigError):
            if self._seat:
                await self._tend()

    async def stop(self) -> None:
        self._stopping.set()
        if self._task:
            await self._task
        if self._seat:
            await self._seat.aclose()

    async def _keep(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), POLL_SECONDS)
                return
            try:
                await self._tend()
            except ConfigError as error:
                self._complain(str(error))
            except Exception:
                log.exception("the mesh could not be brought up to date")

    async def _tend(self) -> None:
        async with self._busy:
            if self._seat and self._seat.link.closed.is_set():
                self._complain(f"lost the connection to {self._location.label}")
                await self._seat.aclose()
                self._seat = None
            try:
                seat = self._seat = self._seat or _Seat(self._service, await self._connect(), self._trust)
                await seat.follow(await self._specs(), serves=self._serves)
                self._mesh.peers = seat.peers
            except NotReached as error:
                self._complain(str(error))
            except FAULTS:  # Half of a change is made, so begin again.
                if self._seat:
                    await self._seat.link.close()

    async def _connect(self) -> Link:
        link, self._complaint = await Link.connect(self._location), ""
        log.info("joined the mesh at %s", self._location.label)
        return link

    async def _specs(self) -> dict[str, NetworkSpec]:
        specs = {}
        for entry in self._service.entries:
            with suppress(TurnError):
                if (spec := await self._service.spec(entry.name)).mesh:
                    specs[entry.name] = spec
        return specs

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            log.warning("%s; trying again", complaint)
        self._complaint = complaint


def _check_closed(settings: Settings, location: Location) -> None:
    if settings.auth is None:
        raise ConfigError(
            f"other machines could reach this server through {location.label}, "
            f"so {spell('auth')} must be set; `--auth none` lets in anyone whom NATS does"
        )
    if settings.auth != "none" and not location.has_login:
        raise ConfigError(
            f"anyone who reaches {location.label} could read callers' keys and sly_data there, so it must "
            f"ask for a login: put a password, a token, creds, an nkey or a cert in {spell('nats')}"
        )


class _Seat:
    """All that a server has on one link."""

    def __init__(self, service: Service, link: Link, trust: Trust) -> None:
        self.link = link
        self._specs: dict[str, NetworkSpec] = {}
        self.peers = NatsPeers(link, self._specs, trust, service.settings.max_message_bytes)
        self._answering = Answering(service, link, trust)
        self._doors: dict[Address, Subscription] = {}
        self._announcement: Announcement | None = None

    async def follow(self, specs: dict[str, NetworkSpec], *, serves: bool) -> None:
        addresses = [Address(spec.mesh.namespace, name) for name, spec in specs.items() if spec.mesh]
        served = set(addresses if serves else ())
        if served == self._doors.keys() and _same(specs, self._specs):
            return
        for address in addresses:
            await self.link.attend(address)
        self._specs.clear()
        self._specs.update(specs)
        for address in served - self._doors.keys():
            self._doors[address] = await self.link.nats.subscribe(
                reaching(address, OPEN), SERVICE, self._answering.on_knock
            )
        old, self._announcement = self._announcement, await announce(self.link, served) if served else None
        # Draining, unlike unsubscribing, answers the knocks that are already on their way.
        closing = [self._doors.pop(each) for each in self._doors.keys() - served]
        await asyncio.gather(*(each.drain() for each in closing))  # type: ignore[no-untyped-call]
        if old:
            await old.stop()

    async def aclose(self) -> None:
        if tasks := self._answering.tasks:  # Their turns are over, and the last events are on their way.
            await asyncio.wait(tasks, timeout=1)
        for task in tasks:
            task.cancel()
        await self.link.close()
        await asyncio.gather(*tasks, return_exceptions=True)


def _same(new: dict[str, NetworkSpec], old: dict[str, NetworkSpec]) -> bool:
    return len(new) == len(old) and all(old.get(name) is spec for name, spec in new.items())
