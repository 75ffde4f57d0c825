from typing import Any

from neuro_net import tool

ORDERS = {
    1001: {"status": "shipped", "carrier": "Northline", "contact": "kim@example.com"},
    1002: {"status": "being packed", "carrier": "Parcelway", "contact": "ada@example.com"},
}


@tool
def find_order(number: int, sly_data: dict[str, Any]) -> str:
    """Tell where an order is.

    Args:
        number: The number on the receipt.
    """
    # The model is shown this docstring and `number`, but not `sly_data`.
    if (order := ORDERS.get(number)) is None:
        return f"There is no order {number}."
    sly_data["carrier"] = order["carrier"]
    return f"Order {number} is {order['status']}. Updates go to {order['contact']}."
