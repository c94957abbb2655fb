import sys

import pytest

from tests.examples.programs import EXAMPLES, ROUTE, started
from tests.support import eventually


@pytest.mark.services("executor")
async def test_a_refund_is_paid_once_and_a_large_one_waits(bus, quick_cli, provider, instance):
    async def claim(order_id, *, eligible=True, approve=None):
        provider.queue({"reason": "It came dented.", "eligible": eligible})
        complaint = {"order_id": order_id, "complaint": "Dented."}
        run_id = await bus.submit("orders.refund", complaint, **ROUTE)
        if approve is not None:
            [approval] = await eventually(pending)
            assert approval["message"] == "Refund $240 for order A-1002? It came dented."
            decision = {"approve": approve, "note": None if approve else "Send a photo."}
            await bus.request(
                "approvals.decide", {"approval_id": approval["approval_id"]} | decision
            )
        return await bus.result(run_id)

    async def pending():
        return (await bus.request("approvals.list"))["items"]

    await quick_cli("apply", EXAMPLES / "refund")
    command = sys.executable, EXAMPLES / "refund/orders.py"
    async with started(*command, env=quick_cli.variables) as shop:
        assert (await shop.stdout.readline()).startswith(b"Serving")

        assert (await claim("A-1001", eligible=False)).output["refunded"] == 0
        assert (await claim("A-1001")).output == {"refunded": 35, "reason": "It came dented."}
        rejected = await claim("A-1002", approve=False)
        assert rejected.output == {"refunded": 0, "reason": "Send a photo."}
        assert (await claim("A-1002", approve=True)).output["refunded"] == 240
        assert "has been refunded already" in (await claim("A-1001")).error.message
        assert "there is no order B-1" in (await claim("B-1")).error.message

        shop.terminate()
        paid = (await shop.stdout.read()).decode().splitlines()
    assert paid == ["Paid back $35 for A-1001.", "Paid back $240 for A-1002."]
