"""Clones a network into a reservation."""

import re
from typing import Any

from langchain.agents.middleware import AgentMiddleware

from neuro_net.context import Reservationist

_NAME = re.compile(r"""["']agent_name["']\s*:\s*["']/?([^"']{1,200}?)(?:\.hocon)?["']""")


class NetworkCopyMiddleware(AgentMiddleware[Any, Any, Any]):
    """When the agent answers `{"agent_name": "..."}`, deploys a copy of that network and names it instead."""

    checked_at_load = True

    def __init__(
        self,
        reservationist: Reservationist,
        sly_data: dict[str, Any],
        lifetime_in_seconds: float = 300,
        prefix: str = "copy_cat",
    ) -> None:
        if lifetime_in_seconds <= 0:
            raise ValueError("lifetime_in_seconds must be more than 0")
        self.reservationist = reservationist
        self.sly_data = sly_data
        self.lifetime = lifetime_in_seconds
        self.prefix = prefix

    async def aafter_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        answer = state["messages"][-1]
        if answer.type != "ai" or not (asked := _NAME.search(answer.text)):
            return None
        return {"messages": [answer.model_copy(update={"content": await self._copy(asked[1])})]}

    async def _copy(self, network: str) -> str:
        reservation = await self.reservationist.reserve(self.lifetime, f"{self.prefix}-{network}")
        try:
            await self.reservationist.deploy_copy(reservation, network)
        except ValueError as error:
            return f"I cannot copy that: {error}"
        self.sly_data["agent_reservations"] = [
            *self.sly_data.get("agent_reservations", ()),
            reservation.handle(),
        ]
        return f"The copy of {network} is {reservation.id}. It lasts for {reservation.lifetime:g} seconds."
