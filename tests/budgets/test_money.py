from collections import Counter
from dataclasses import replace

import pytest

from flowbus import BadRequest, Conflict, NotFound
from flowbus.messages.audit import ListAudit
from flowbus.messages.budgets import DeleteBudget, GetBudget, ListBudgets
from flowbus.testing import Fault
from tests.budgets.shop import ANSWER, Shop
from tests.support import eventually

pytestmark = pytest.mark.services("executor")


async def test_200_concurrent_runs_on_three_executors_dont_overspend(own_deployment, provider):
    await own_deployment.need()
    executors = [
        await own_deployment.start("executor", run_slots=70, tenant_share=1) for _ in "abc"
    ]
    shop = await Shop(await own_deployment.tenant(max_in_flight=200), provider).open()
    await shop.limit(usd_per_day=0.5)
    held = [provider.hold(ANSWER) for _ in range(200)]

    running = shop.start(200)
    await eventually(lambda: all_have_claimed(shop, 200))
    for answer in held:
        answer.release()
    results = await running

    endings = Counter((result.verdict, result.error and result.error.code) for result in results)
    costs = [result.usage.cost_usd for result in results if result.verdict == "ok"]
    assert set(endings) == {("ok", None), ("rejected", "budget_exceeded")}
    assert 0.5 - 2 * costs[0] < sum(costs) <= 0.5
    assert len(provider.requests) == len(costs)
    assert (await shop.status(calls_under_way=0)).usd_today == pytest.approx(sum(costs))
    assert all(each.metrics.get_sample_value("flowbus_run_seconds_count") for each in executors)


async def all_have_claimed(shop, count):
    use = await shop.status()
    return use.calls_under_way + use.calls_waiting == count


@pytest.mark.parametrize("period", ["day", "month"])
async def test_a_spent_budget_rejects_until_it_is_raised(shop, provider, period):
    cost = (await shop.run()).usage.cost_usd
    await shop.usage(1)
    await shop.limit(**{f"usd_per_{period}": cost})

    refused = await shop.run(run_id="r1")
    await shop.limit(**{f"usd_per_{period}": 1})
    again = await shop.run(run_id="r1")

    assert (refused.verdict, refused.error.code) == ("rejected", "budget_exceeded")
    assert f"the tenant's budget allows ${cost:g} a {period}" in refused.error.message
    assert (again.verdict, again.execution, len(provider.requests)) == ("ok", 2, 2)


async def test_a_new_day_brings_a_new_allowance(deployment, bus, shop):
    await shop.limit(usd_per_day=0.02)
    assert [(await shop.run()).verdict for _ in range(2)] == ["ok", "rejected"]

    yesterday = "UPDATE spend.usage SET day = day - 1 WHERE tenant = $1"
    await deployment.services["executor"].database.execute(yesterday, bus.tenant)

    assert (await shop.run()).verdict == "ok"


async def test_an_instances_budget_binds_that_instance_of_that_tenant(deployment, shop, provider):
    other = await Shop(await deployment.tenant(), provider).open()
    await shop.limit(instance="main", usd_per_month=0)

    refused = await shop.run("main")

    assert "the budget of instance main" in refused.error.message
    assert [(await run).verdict for run in (shop.run("spare"), other.run("main"))] == ["ok", "ok"]


async def test_a_fallback_is_held_to_its_own_budget(shop, provider):
    await shop.limit(instance="spare", usd_per_day=0)
    provider.queue(Fault(503))

    result = await shop.run(fallback_instance="spare", fallback_model="gpt-4o")

    assert (result.error.code, len(provider.requests)) == ("budget_exceeded", 1)


async def test_a_model_without_a_price_cant_slip_past_unnoticed(shop, provider):
    await shop.limit(usd_per_day=100)
    refused = await shop.run(model="homemade")
    await shop.limit(usd_per_day=100, allow_unpriced=True)
    allowed = await shop.run(model="homemade")

    assert refused.error.code == "budget_exceeded"
    assert "main/homemade has no price" in refused.error.message
    total = (await shop.usage(1)).total
    assert (allowed.verdict, total.unpriced_calls, total.cost_usd) == ("ok", 1, None)


async def test_a_refusal_costs_nothing_and_an_unreported_call_is_estimated(shop, provider):
    await shop.limit(usd_per_day=1)
    provider.queue(Fault(429), replace(ANSWER, report_usage=False))

    await shop.run()
    await shop.status(calls_under_way=0, usd_today=0)
    await shop.run()

    total = (await shop.usage(2)).total
    assert (total.unreported_calls, total.cost_usd) == (1, 0)
    assert (await shop.status(usd_reserved=0)).usd_today == pytest.approx(total.estimated_usd)
    assert total.estimated_usd > 0


async def test_a_killed_replicas_reservation_expires_and_is_charged(own_deployment, provider):
    await own_deployment.need()
    doomed = await own_deployment.spawn("executor", lease_seconds=1)
    shop = await Shop(await own_deployment.tenant(), provider).open()
    await shop.limit(usd_per_day=1, concurrent_calls=1)
    held, lost = provider.hold(ANSWER), shop.start(1)
    await held.arrived()

    doomed.kill()
    await own_deployment.start("executor")

    result = await shop.run()
    lost.cancel()
    assert result.verdict == "ok"
    assert (await shop.status(calls_under_way=0)).usd_today > 1.5 * result.usage.cost_usd


async def test_budgets_are_versioned_audited_and_go_with_their_instance(bus, shop):
    first = await shop.limit(usd_per_day=5)
    same = await shop.limit(usd_per_day=5)
    await shop.limit(instance="spare", concurrent_calls=2)
    with pytest.raises(Conflict, match=r"version 1, not 0 \(budgets.put by tester"):
        await shop.limit(usd_per_day=6, expected_version=0)
    with pytest.raises(NotFound, match="no instance typo"):
        await shop.limit(instance="typo", usd_per_day=1)
    with pytest.raises(BadRequest, match="at least one limit"):
        await bus.request("budgets.put", {})

    assert (first.version, same.version, first.pending) == (1, 1, [])
    assert [it.instance async for it in bus.pages(ListBudgets(limit=1))] == [None, "spare"]
    assert len((await bus.call(ListAudit(action="budgets"))).items) == 2
    await bus.request("instances.delete", {"name": "spare"})
    await bus.call(DeleteBudget())
    assert (await bus.call(ListBudgets())).items == []
    with pytest.raises(NotFound, match="the tenant has no budget"):
        await bus.call(GetBudget())
