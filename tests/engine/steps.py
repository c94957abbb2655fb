"""Short ways to write steps, and to look at what a run did."""

from flowbus.messages.approvals import DecideApproval, ListApprovals
from flowbus.messages.runs import GetRun
from tests.support import eventually

ROUTE = {"provider_instance": "scripted", "model": "scripted"}


def model(id, user=None, **fields):
    """A model step whose system prompt is its id."""
    prompts = {"system_prompt_template": id, "user_prompt_template": user}
    return {"id": id, "kind": "model", **prompts, **fields}


def approval(id="ask", **fields):
    return {"id": id, "kind": "approval", "message": "May I?", **fields}


def echo(request):
    return f"{request.system}({request.user})"


async def trace_of(bus, run_id):
    return (await bus.call(GetRun(run_id=run_id))).steps


async def awaited(bus, count=1):
    """The approvals that wait, once there are so many."""

    async def enough():
        items = (await bus.call(ListApprovals())).items
        return len(items) >= count and items

    return await eventually(enough)


async def decide(bus, approve, note=None):
    [asked] = await awaited(bus)
    await bus.call(DecideApproval(approval_id=asked.approval_id, approve=approve, note=note))
    return asked
