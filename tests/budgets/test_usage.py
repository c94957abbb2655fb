import asyncio
import csv
import math
from datetime import UTC, datetime, timedelta

import asyncpg
import pytest

from flowbus.messages.usage import GetUsage
from flowbus.testing import Raw
from tests.budgets.shop import Shop
from tests.support import eventually, publish_flow

pytestmark = pytest.mark.services("executor")


async def test_usage_is_reported_by_day_flow_version_and_instance(bus, shop, quick_cli, tmp_path):
    results = [*await shop.start(2), await shop.run("spare")]
    await publish_flow(bus, "greet", model="gpt-4o", temperature=0)
    results.append(await shop.run())

    report = await shop.usage(4)
    shown = await quick_cli("usage", "--by", "instance", "--csv", tmp_path / "usage.csv")

    rows = [(row.flow, row.version, row.instance, row.calls) for row in report.items]
    assert rows == [("greet", 1, "main", 2), ("greet", 1, "spare", 1), ("greet", 2, "main", 1)]
    assert (report.total.input_tokens, report.total.output_tokens) == (400, 4000)
    assert report.total.cost_usd == pytest.approx(sum(it.usage.cost_usd for it in results))
    assert [row async for row in bus.pages(GetUsage(limit=1))] == report.items
    assert shown.stdout.splitlines()[-1].split()[:4] == ["total", "4", "400", "4,000"]
    saved = csv.DictReader((tmp_path / "usage.csv").read_text("utf-8-sig").splitlines())
    assert [(row["instance"], row["calls"]) for row in saved] == [("main", "3"), ("spare", "1")]
    await shop.usage(1, instance="spare")
    await shop.usage(0, until=datetime.now(UTC).date() - timedelta(days=2))


async def test_figures_that_cannot_be_true_are_unknown(shop, provider):
    choices = [{"message": {"content": "Hello."}}]
    for figure in (math.nan, math.inf, -1, 1e308, 10**400):
        usage = {"prompt_tokens": 7, "completion_tokens": figure, "cost": figure}
        provider.queue(Raw({"choices": choices, "usage": usage}))

    for result in await shop.start(5):
        assert result.output == "Hello."
        assert result.usage.model_dump(exclude_none=True) == {"input_tokens": 7}
    total = (await shop.usage(5)).total
    assert (total.input_tokens, total.cost_usd, total.unreported_calls) == (35, None, 5)


async def test_usage_that_cannot_be_stored_costs_no_other_its_record(deployment, shop, provider):
    other = await Shop(await deployment.tenant(), provider).open()
    await shop.limit(concurrent_calls=9)
    unstorable = f"tenant <> '{shop.bus.tenant}' OR instance <> 'main' OR 1 / (calls * 0) = 0"
    database = await asyncpg.connect(deployment.database_url)
    await database.execute(f"ALTER TABLE spend.usage ADD CONSTRAINT bad CHECK ({unstorable})")
    try:
        await asyncio.gather(shop.run(), shop.run("spare"), other.start(3))

        await other.usage(3)
        await shop.status(calls_under_way=0)
        assert [row.instance for row in (await shop.usage(1)).items] == ["spare"]
    finally:
        await database.execute("ALTER TABLE spend.usage DROP CONSTRAINT bad")
        await database.close()


async def test_a_replica_that_stops_writes_its_last_usage(own_deployment, provider):
    await own_deployment.need("executor")
    shop = await Shop(await own_deployment.tenant(), provider).open()

    await shop.start(3)
    await own_deployment.stop(own_deployment.services["executor"])
    await own_deployment.start("executor")

    assert (await shop.bus.call(GetUsage())).total.calls == 3


@pytest.mark.services("ingest")
async def test_ingest_and_search_are_counted_and_held_to_the_budget(bus, shop):
    embedding = {"instance": "main", "model": "text-embedding-3-small"}
    await bus.request("kbs.put", {"name": "help", "embedding": embedding})

    async def ingested(name):
        async def settled():
            return (await bus.request("kbs.get", {"name": "help"}))["documents"]["queued"] == 0

        await bus.ingest("help", name, f"All about {name}.")
        await eventually(settled)
        return await bus.request("documents.get", {"kb": "help", "name": name})

    async def costs():
        report = await bus.call(GetUsage(by=["purpose"]))
        return {row.purpose for row in report.items if row.cost_usd} == {"ingest", "search"}

    assert (await ingested("refunds"))["status"] == "ready"
    await bus.request("kbs.search", {"kb": "help", "query": "refunds"})
    await eventually(costs)
    await shop.limit(usd_per_day=0)
    assert "budget allows $0 a day" in str((await ingested("logins"))["error"])


async def test_the_commands_set_show_and_lift_limits(shop, quick_cli):
    await quick_cli("budgets", "put", "--usd-per-day", "5", "--requests-per-minute", "60")
    await quick_cli("budgets", "put", "--concurrent-calls", "2", "--unset", "usd-per-day")
    await shop.run()

    status = (await quick_cli("budgets", "status")).stdout
    [budget] = (await quick_cli("budgets", "list", "--json")).json()["items"]

    assert "the tenant requests_per_minute 60 1" in " ".join(status.split())
    assert (budget["usd_per_day"], budget["concurrent_calls"]) == (None, 2)
    await quick_cli("budgets", "delete")
    assert "No budgets." in (await quick_cli("budgets", "list")).stdout
