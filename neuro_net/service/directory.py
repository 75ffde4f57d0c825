"""What one caller's turn can reach."""

from dataclasses import dataclass

from neuro_net.context import Caller
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.run import Overrides
from neuro_net.service.catalog import Catalog
from neuro_net.service.reservations import Reservationist, Reservations


@dataclass(frozen=True, slots=True)
class CallerDirectory:
    catalog: Catalog
    reservations: Reservations
    caller: Caller

    async def find(self, name: str) -> CompiledNetwork:
        reserved = (
            None
            if name in self.catalog.served
            else await self.reservations.find(name, self.caller, self.catalog)
        )
        return reserved or await self.catalog.find(name)

    def overrides(self, network: str) -> Overrides | None:
        return None

    def reservationist(self) -> Reservationist:
        return Reservationist(self.reservations, self.caller, self.catalog, self.catalog.find)
