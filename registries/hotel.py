"""A hotel's front desk, written in Python. A person approves each booking."""

from collections.abc import MutableMapping
from datetime import date
from typing import Any, Literal

from neuro_net import NetworkBuilder, Use
from neuro_net.middleware import RedactionMiddleware
from neuro_net.stores.scoped import ScopedStore

Room = Literal["single", "double", "suite"]

EUROS_A_NIGHT: dict[Room, int] = {"single": 80, "double": 120, "suite": 260}


def quote(room: Room, nights: int) -> dict[str, int]:
    """Price a stay."""
    if nights < 1:
        raise ValueError("a stay lasts at least one night")
    return {"euros": EUROS_A_NIGHT[room] * nights}


async def book(room: Room, arrival: date, store: ScopedStore, variables: MutableMapping[str, Any]) -> str:
    """Book a room. The hotel has one of each kind, and takes one arrival a day for it."""

    def take(taken: bool | None) -> bool:
        if taken:
            raise ValueError(f"the {room} is taken on {arrival}")
        return True

    await store.update(f"{room} {arrival}", take)
    variables["booking"] = f"{room.upper()}-{arrival:%Y%m%d}"
    return "Booked."


def add_reference(answer: str, variables: MutableMapping[str, Any]) -> str:
    """The reference comes from the booking itself, so that no model can get it wrong."""
    return f"{answer}\n\nYour reference: {variables['booking']}" if "booking" in variables else answer


network = (
    NetworkBuilder("hotel", model="gpt-5.2", middleware=[Use(RedactionMiddleware, types=["card"])])
    .tool(book, approval="Book this room?")
    .agent(
        "reception",
        "You work at a hotel's reception. Ask pricing for prices, and bookings to book a room.",
        description="I price and book rooms: single, double or suite.",
        tools=["pricing", "bookings"],
        on_response=add_reference,
    )
    .agent("pricing", "Price the stay with your tool.", description="Prices a stay.", tools=[quote])
    .agent("bookings", "Book the room with your tool.", description="Books a room.", tools=[book])
)
