"""Runs that wait for a person."""

import asyncio

import pytest

import flowbus
from flowbus.messages.approvals import DecideApproval, GetApproval
from flowbus.testing import ToolUse
from tests.engine.steps import ROUTE, approval, awaited, decide, echo, model
from tests.runs.caller import Caller, activate
from tests.support import add_instance, eventually, publish_flow

pytestmark = pytest.mark.usefixtures("instance")
ARMS = [model(name, "-", next="end") for name in ("go", "halt", "late")]
BRANCHING = [approval(on_reject="halt", on_timeout="late"), *ARMS]


@pytest.mark.parametrize(
    ("approve", "output"), [(True, "go(-)"), (False, "halt(-)"), (None, "late(-)")]
)
async def test_each_decision_has_its_branch(bus, provider, approve, output):
    provider.script = echo
    await publish_flow(
        bus, steps=BRANCHING, approval_timeout_seconds=0.2 if approve is None else 60
    )
    run_id = await bus.submit("triage", {}, **ROUTE)
    if approve is not None:
        await decide(bus, approve)
    assert (await bus.result(run_id)).output == output


async def test_a_rejection_without_a_branch_fails_the_run(bus, quick_cli):
    await publish_flow(bus, steps=[approval(), model("go")])
    run_id = await bus.submit("triage", {}, **ROUTE)
    [asked] = await awaited(bus)
    assert "May I?" in (await quick_cli("approvals", "list")).stdout
    await quick_cli("approvals", "reject", asked.approval_id, "--note", "Too dear.")
    error = (await bus.result(run_id)).error
    assert (error.code, error.message.endswith("Too dear.")) == ("approval_rejected", True)
    assert (
        "rejected" in (await quick_cli("approvals", "approve", asked.approval_id, status=1)).stderr
    )


async def test_racing_decisions_give_one_outcome_which_is_audited(bus, provider):
    provider.script = echo
    await publish_flow(bus, steps=BRANCHING)
    run_id = await bus.submit("triage", {}, **ROUTE)
    [asked] = await awaited(bus)
    decisions = [DecideApproval(approval_id=asked.approval_id, approve=it) for it in (True, False)]
    replies = await asyncio.gather(*map(bus.call, decisions), return_exceptions=True)
    [won] = [reply for reply in replies if not isinstance(reply, flowbus.Conflict)]
    assert (await bus.result(run_id)).output == {"approved": "go(-)", "rejected": "halt(-)"}[
        won.status
    ]

    async def audited():
        return (await bus.request("audit.list", {"action": "approvals"}))["items"]

    [entry] = await eventually(audited)
    assert (entry["actor"], entry["verified"]) == ("tester", False)


@pytest.mark.parametrize("approve", [True, False])
async def test_a_tool_that_writes_is_called_only_if_approved(bus, provider, approve):
    paid = []

    @flowbus.tool("write")
    async def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    provider.queue(ToolUse("pay", {"amount": 5}), lambda request: request.tool_results[0])
    async with bus.serving(pay):
        await publish_flow(bus, tools=["pay"])
        run_id = await bus.submit("triage", {}, **ROUTE)
        asked = await decide(bus, approve, "Not today.")
        result = await bus.result(run_id)
    assert (asked.tool, asked.arguments) == ("pay", {"amount": 5})
    assert paid == [5] * approve
    assert ("Paid." if approve else "Not today.") in result.output
    assert len(provider.requests) == 2


async def test_cancelling_a_waiting_run_withdraws_its_question(bus):
    await publish_flow(bus, steps=[approval()])
    run_id = await bus.submit("triage", {}, **ROUTE)
    [asked] = await awaited(bus)
    await bus.request("runs.cancel", {"run_id": run_id})
    assert (await bus.result(run_id)).error.code == "cancelled"

    async def withdrawn():
        return (await bus.call(GetApproval(approval_id=asked.approval_id))).status == "cancelled"

    await eventually(withdrawn)


async def test_a_waiting_run_holds_nothing_and_resumes_elsewhere_as_it_began(
    own_deployment, provider
):
    await own_deployment.need("executor")
    bus = await own_deployment.tenant(max_in_flight=1)
    await add_instance(bus, provider)
    provider.script = echo
    await activate(bus, "tone", "old")
    last = model("last", "-", system_prompt_template='{% include "tone" %}')
    await publish_flow(bus, steps=[model("first"), approval(), last])
    runs = [await bus.submit("triage", {}, **ROUTE) for _ in range(3)]
    questions = await awaited(bus, 3)
    await Caller(bus).queue_empties()

    await own_deployment.stop(own_deployment.services["executor"])
    await activate(bus, "tone", "new")
    await publish_flow(bus, steps=[model("other")])
    await own_deployment.start("executor")
    for asked in questions:
        await bus.call(DecideApproval(approval_id=asked.approval_id, approve=True))
    for run_id in runs:
        result = await bus.result(run_id)
        assert (result.output, result.flow_version, result.prompt_versions["tone"]) == (
            "old(-)",
            1,
            1,
        )
    assert len(provider.requests) == 6
