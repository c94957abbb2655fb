"""The shop's own service, which answers the refund flow's tools.

Usage: python orders.py
"""

import asyncio
from contextlib import suppress

from pydantic import BaseModel

import flowbus


class Order(BaseModel):
    item: str
    total: int
    days_since_delivery: int


ORDERS = {
    "A-1001": Order(item="kettle", total=35, days_since_delivery=3),
    "A-1002": Order(item="coffee machine", total=240, days_since_delivery=12),
}
REFUNDED_BY: dict[str, str] = {}  # a real service keeps this in its database


@flowbus.tool("read")
async def get_order(order_id: str) -> Order:
    """Look up an order."""
    if order_id not in ORDERS:
        raise flowbus.ToolError(f"there is no order {order_id}")
    return ORDERS[order_id]


@flowbus.tool("write")
async def refund_order(order_id: str, request: flowbus.ToolRequest) -> dict[str, int]:
    """Pay an order's total back to the customer."""
    order = await get_order(order_id)
    if order_id not in REFUNDED_BY:
        REFUNDED_BY[order_id] = request.call_id
        print(f"Paid back ${order.total} for {order_id}.", flush=True)
    # After a crash the same call may come again. It gets the same reply, and pays nothing.
    if REFUNDED_BY[order_id] != request.call_id:
        raise flowbus.ToolError(f"{order_id} has been refunded already")
    return {"amount": order.total}


async def main() -> None:
    async with (
        flowbus.connect() as bus,
        bus.serving(get_order, refund_order, declare=False),  # tools.yaml declares them
    ):
        print("Serving get_order and refund_order.", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
