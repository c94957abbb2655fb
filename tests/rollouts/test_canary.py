"""Rollouts that end by themselves, on real runs."""

import asyncio

import pytest

from flowbus.messages.audit import ListAudit
from flowbus.messages.rollouts import AbortRollout, StartRollout
from flowbus.testing import Fault
from tests.rollouts.triage import FLOW, JUDGE, KEY, WIDE_MARGINS, Triage, obedient
from tests.support import add_instance, eventually, publish_flow

pytestmark = pytest.mark.services("executor")


def versions(results):
    return [result.prompt_versions[KEY] for result in results]


async def test_a_bad_prompt_is_undone_before_20_runs_have_used_it(bus, triage):
    async with bus.events("rollout.*.status") as events:
        rollout, results = await triage.see_out(await triage.roll_out("Ramble."))
        _, (_, announced) = [await asyncio.wait_for(anext(events), 30) for _ in range(2)]

    assert (rollout.status, await triage.active()) == ("rolled_back", 1)
    assert rollout.reason.startswith("worse: valid rate 0.0% over ")
    assert 0 < versions(results).count(2) < 20
    [audited] = (await bus.call(ListAudit(action="rollouts.rollback"))).items
    assert (audited.actor, audited.target) == ("flowbus-executor", KEY)
    for decision in (audited.details, announced):
        arms = decision["evidence"]
        assert (arms["control"]["valid_rate"], arms["candidate"]["valid_rate"]) == (1, 0)


async def test_a_valid_prompt_that_the_judge_marks_down_is_undone(bus, triage):
    await publish_flow(bus, **FLOW, judge=JUDGE)

    rollout, _ = await triage.see_out(await triage.roll_out("Panic."))

    assert (rollout.status, await triage.active()) == ("rolled_back", 1)
    assert rollout.evidence.candidate.valid_rate == 1
    assert rollout.evidence.candidate.judge_score < rollout.evidence.control.judge_score


async def test_a_good_prompt_is_stepped_up_and_promoted(bus, triage):
    started = await triage.roll_out("Sort it well.", margins=WIDE_MARGINS | {"valid_rate": 0.2})

    rollout, results = await triage.see_out(started, at_once=5)

    shares = [decision.percent for decision in rollout.decisions]
    assert (rollout.status, await triage.active()) == ("promoted", 2)
    assert shares == sorted(set(shares))
    assert (shares[0], shares[-1]) == (10, 100)
    assert {result.verdict for result in results} == {"ok"}
    assert set(versions(await triage.runs(5))) == {2}
    assert (await bus.call(ListAudit(action="rollouts.promote"))).items


@pytest.mark.parametrize(
    ("content", "figure"), [("Stumble.", "first try rate"), ("Ponder.", "tokens")]
)
async def test_a_candidate_that_is_valid_at_a_price_is_rolled_back(triage, content, figure):
    rollout, results = await triage.see_out(await triage.roll_out(content, percent=50))

    assert {result.verdict for result in results} == {"ok"}
    assert (rollout.status, rollout.reason.startswith(f"worse: {figure}")) == ("rolled_back", True)


async def test_a_flows_draft_is_published_by_its_rollout(bus, triage):
    version = await triage.draft(temperature=0)
    start = StartRollout(flow="triage", version=version, percent=50, margins=WIDE_MARGINS)
    started = await bus.call(start)
    pinned = await triage.runs(10, version=1)

    rollout, results = await triage.see_out(started)

    assert {result.flow_version for result in pinned} == {1}
    assert {result.flow_version for result in results} == {1, 2}
    assert (rollout.status, (await triage.run()).flow_version) == ("promoted", 2)


async def test_an_outage_on_both_arms_is_not_the_candidates_fault(bus, provider, triage):
    await add_instance(bus, provider, options={"max_retries": 0, "breaker_seconds": 0})
    started = await triage.roll_out("Sort it well.", percent=50, margins=WIDE_MARGINS)
    provider.script = Fault(503)

    results = await triage.runs(80)
    during = await triage.weighed(started, 80)
    provider.script = obedient

    assert {result.verdict for result in results} == {"failed"}
    assert (during.status, during.evidence.candidate.error_rate) == ("canary", 1)
    assert (await triage.see_out(started))[0].status == "promoted"


async def test_a_run_that_is_published_again_counts_once(triage):
    started = await triage.roll_out("Sort it well.", percent=50)
    await triage.runs(5, run_id="again")
    await triage.run(run_id="again")
    await triage.run(run_id="other")

    evidence = (await triage.weighed(started, 2)).evidence

    assert evidence.control.runs + evidence.candidate.runs == 2


async def test_an_activation_by_hand_ends_the_split_at_once(triage):
    started = await triage.roll_out("Sort it well.", percent=50)
    assert set(versions(await triage.runs(30))) == {1, 2}

    await triage.activate(await triage.prompt("Sort it my way."))

    assert set(versions(await triage.runs(20))) == {3}
    assert ((await triage.get(started)).status, await triage.active()) == ("aborted", 3)


async def test_an_aborted_candidate_gets_no_more_runs(bus, triage):
    started = await triage.roll_out("Sort it well.", percent=90)
    await bus.call(AbortRollout(rollout_id=started.rollout_id))
    assert set(versions(await triage.runs(10))) == {1}


async def test_a_rollout_without_traffic_is_aborted_in_the_end(triage):
    started = await triage.roll_out("Sort it well.", max_hours=1e-6)
    ended = await triage.until(started, lambda now: now.finished_at)
    assert (ended.status, "too little evidence" in ended.reason) == ("aborted", True)


async def test_watch_shows_the_decisions_and_its_status_tells_how_it_ended(triage, cli):
    started = await triage.roll_out("Ramble.", percent=50)

    watched, _ = await asyncio.gather(cli("rollout", "watch", status=4), triage.see_out(started))

    assert "canary at 50%" in watched.stdout
    assert "rolled_back: worse: valid rate 0.0%" in watched.stdout


async def test_evidence_outlasts_every_replica_and_several_make_one_decision(
    own_deployment, provider
):
    config, executor = [await own_deployment.start(name) for name in ("config", "executor")]
    triage = await Triage(await own_deployment.tenant(), provider).publish()
    started = await triage.roll_out("Sort it well.", percent=50, margins=WIDE_MARGINS)
    await triage.runs(6)

    for replica in (executor, config):
        await own_deployment.stop(replica)
    for name in ("config", "executor", "executor", "executor"):
        await own_deployment.start(name)
    await triage.runs(2)
    evidence = (await triage.weighed(started, 8)).evidence
    rollout, _ = await triage.see_out(started)

    assert evidence.control.runs + evidence.candidate.runs == 8
    assert [decision.status for decision in rollout.decisions] == ["canary", "promoted"]


async def test_a_harmful_candidate_gets_no_more_runs_while_config_is_away(own_deployment, provider):
    config, _ = [await own_deployment.start(name) for name in ("config", "executor")]
    triage = await Triage(await own_deployment.tenant(), provider).publish()
    started = await triage.roll_out("Ramble.", percent=50)
    await own_deployment.stop(config)

    async def spared():
        return set(versions(await triage.runs(25))) == {1}

    await eventually(spared)
    await own_deployment.start("config")

    assert (await triage.until(started, lambda now: now.finished_at)).status == "rolled_back"
