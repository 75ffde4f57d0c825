"""The classes that neuro-san gives to users' code and that have no counterpart in neuro_net."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from langchain_core.messages import BaseMessage

from neuro_net.context import ActivationCapsule, Reservation, Reservationist
from neuro_net.events import Json


class BranchActivation:
    """A second base class that lets a CodedTool call agents."""

    # A subclass's own constructor takes these five and hands them on, so the capsule travels as the first.
    def __init__(
        self,
        parent_run_context: ActivationCapsule,
        factory: None,
        args: Json,
        agent_tool_spec: Json,
        sly_data: Json,
    ) -> None:
        self.__capsule = parent_run_context

    @classmethod
    def for_call(cls, activation_capsule: ActivationCapsule, args: Json, sly_data: Json) -> Self:
        return cls(activation_capsule, None, args, {}, sly_data)

    async def use_tool(self, tool_name: str, tool_args: Json, sly_data: Json | None = None) -> str:
        return await self.__capsule.use_tool(tool_name, tool_args, sly_data)

    async def use_reservation(self, reservation_id: str, args: Json, sly_data: Json | None = None) -> str:
        return await self.__capsule.use_tool(f"/{reservation_id.removeprefix('/')}", args, sly_data)


class ReservationUtil:
    @staticmethod
    async def wait_for_one(
        args: Json,
        agent_spec: Json,
        lifetime_in_seconds: float,
        prefix: str = "",
        external_networks: Sequence[str] | None = None,
        mcp_servers: Sequence[str] | None = None,
    ) -> tuple[Reservation | None, str | None]:
        """Deploy one temporary network. Return its reservation, and the reason if it was refused."""
        reservationist: Reservationist | None = args.get("reservationist")
        if reservationist is None:
            return None, "this tool has no reservationist: give it `allow { reservations = true }`"
        reservation = await reservationist.reserve(lifetime_in_seconds=lifetime_in_seconds, prefix=prefix)
        try:
            async with reservationist.validate_with(external_networks, mcp_servers):
                deployed = await reservationist.deploy_one(reservation, agent_spec, confirmation=True)
        except ValueError as error:
            return reservation, str(error)
        if deployed:
            await deployed.wait()
        return reservation, None


class AgentMessage(BaseMessage):
    """A note for the `journal`."""

    type: Literal["agent"] = "agent"
    structure: Json | None = None

    def __init__(self, content: Any = "", structure: Json | None = None, **fields: Any) -> None:
        super().__init__(content=content or "", structure=structure, **fields)
