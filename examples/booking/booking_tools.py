"""The tools of two of the three processes. The room's number passes between them as a public variable."""

from collections.abc import MutableMapping
from typing import Any, Literal

from neuro_net import tool

ROOMS = {"single": (101, 80), "double": (204, 120), "suite": (301, 260)}
"""A free room's number, and its price for a night."""


@tool
def find_room(
    kind: Literal["single", "double", "suite"], nights: int, variables: MutableMapping[str, Any]
) -> str:
    """Find a free room, and price the stay."""
    variables["room"], price = ROOMS[kind]
    return f"Room {variables['room']} is free: {price * nights} euros."


@tool
def charge(euros: int, variables: MutableMapping[str, Any]) -> str:
    """Charge the guest's card."""
    return f"Charged {euros} euros for room {variables['room']}."
