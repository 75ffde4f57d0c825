"""What one caller's turn can reach. Every network that runs is found here, so scopes are checked here."""

from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError, did_you_mean
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.run import Overrides
from neuro_net.service.access.tenants import overrides_of
from neuro_net.service.catalog import Catalog
from neuro_net.service.reservations import Reservationist, Reservations


class CallerDirectory:
    def __init__(self, catalog: Catalog, reservations: Reservations, caller: Caller) -> None:
        self._catalog = catalog
        self._reservations = reservations
        self._caller = caller
        self._found: dict[str, CompiledNetwork] = {}

    def listed(self) -> dict[str, CompiledNetwork]:
        served = self._catalog.served.items()
        return {
            name: each.network
            for name, each in served
            if each.network and each.entry.public and self._may_run(name)
        }

    async def find(self, name: str) -> CompiledNetwork:
        served = self._catalog.served.get(name)
        if served is None and (reserved := await self._reservations.find(name, self._caller, self._catalog)):
            network = reserved
        else:
            network = self._in_registry(
                name, as_part=bool(served and not served.entry.public and self._is_part(name))
            )
        self._found[name] = network
        return network

    def overrides(self, network: str) -> Overrides | None:
        tenant = self._catalog.access.spec.tenants.get(self._caller.tenant)
        return overrides_of(tenant, self._found[network], self._catalog.networks) if tenant else None

    def reservationist(self) -> Reservationist:
        return Reservationist(self._reservations, self._caller, self._catalog, self._in_registry)

    def _in_registry(self, name: str, *, as_part: bool = False) -> CompiledNetwork:
        if name not in self._catalog.served or not (as_part or self._may_run(name)):
            name = name[:200]
            raise TurnError(
                Code.NOT_FOUND, f"there is no network '{name}'{did_you_mean(name, self.listed())}"
            )
        return self._catalog.find(name)

    def _may_run(self, name: str) -> bool:
        return self._caller.may(f"agents:{name}:run")

    def _is_part(self, name: str) -> bool:
        """Whether the file of a network in this turn names it. What a model wrote does not count."""
        if self._caller.scopes is None:
            return False
        nodes = (node for each in self._found.values() for node in each.spec.nodes if node.source.file)
        return any(f"/{name}" in node.callees for node in nodes)
