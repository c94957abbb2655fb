"""Replaying a candidate beside the current version."""

import csv

import pytest

import flowbus
from flowbus.messages.replays import GetReplay, StartReplay
from flowbus.testing import ToolUse
from tests.rollouts.triage import FLOW, JUDGE, KEY
from tests.runs.caller import Caller
from tests.support import eventually, publish_flow

pytestmark = pytest.mark.services("executor")


async def replayed(bus, **fields):
    started = await bus.call(StartReplay(**fields))

    async def finished():
        replay = await bus.call(GetReplay(replay_id=started.replay_id))
        return replay.status != "running" and replay

    return await eventually(finished)


async def test_recent_inputs_are_compared_and_no_caller_sees_it(bus, triage):
    await triage.runs(4)
    await triage.run(conversation_id="chat")
    caller = await Caller(bus).listen()
    replay = await replayed(bus, prompt=KEY, version=await triage.prompt("Panic. Stumble."))
    assert (replay.status, replay.cases, replay.passed) == ("done", 5, True)
    assert (replay.control.first_try_rate, replay.candidate.first_try_rate) == (1, 0)
    assert (replay.control.tokens, replay.candidate.tokens) == (100, 200)
    assert (replay.changed_rate, replay.changed_fields) == (1, {"urgent": 5})
    await bus.nats.flush()
    assert not caller.results
    assert len((await bus.request("runs.list"))["items"]) == 5
    assert (await bus.request("conversations.get", {"conversation_id": "chat"}))["turns"] == 1


async def test_a_judges_scores_are_compared(bus, triage):
    await publish_flow(bus, **FLOW, judge=JUDGE)
    await triage.runs(2)
    gate = {"thresholds": {"max_judge_drop": 0.1}}
    same = await replayed(bus, prompt=KEY, version=await triage.prompt("Sort it well."), **gate)
    worse = await replayed(bus, prompt=KEY, version=await triage.prompt("Panic."), **gate)
    assert (same.passed, same.control.judge_score, same.candidate.judge_score) == (True, 1, 1)
    assert worse.passed is False
    assert worse.candidate.judge_score < 0.5


async def test_tools_answer_from_the_record(bus, provider, triage):
    sent = []

    @flowbus.tool("write")
    async def page(team: str) -> str:
        sent.append(team)
        return f"Paged {team}."

    def answer(request):
        if request.tool_results:
            return {"team": "it", "urgent": "Paged it." in request.tool_results[0]}
        return ToolUse("page", {"team": "billing" if "Stray." in request.system else "it"})

    provider.script = answer
    async with bus.serving(page):
        await publish_flow(bus, **FLOW, tools=["page"], permissions={"write": "allow"})
        await triage.run()
        same = await replayed(bus, prompt=KEY, version=await triage.prompt("Sort it well."))
        stray = await replayed(
            bus, prompt=KEY, version=await triage.prompt("Stray.")
        )  # other arguments
    assert (same.candidate.valid_rate, same.changed_fields) == (1, {})
    assert (stray.candidate.valid_rate, stray.changed_fields) == (1, {})
    assert sent == ["it"]


async def test_a_file_of_cases_sets_the_exit_status(triage, quick_cli, tmp_path):
    cases, report = tmp_path / "my cases.csv", tmp_path / "report.csv"
    rows = "ticket,expected.team\r\n无法 login,it\r\nBilled twice,it\r\n"
    cases.write_bytes(rows.encode("utf-8-sig"))
    version = await triage.prompt("Sort it well.")
    command = ("replay", "--prompt", KEY, "--version", version, "--flow", "triage")
    command += ("--cases", cases, "--instance", "scripted", "--json")
    passed = await quick_cli(*command, "--min-match-rate", 0.5, "--csv", report)
    assert passed.json()["candidate"]["match_rate"] == 0.5
    assert len(list(csv.DictReader(report.read_text("utf-8-sig").splitlines()))) == 2
    missed = await quick_cli(*command, "--min-match-rate", 0.9, status=4)
    assert len(missed.json()["faults"]) == 1


@pytest.mark.parametrize(("content", "status"), [("Ramble.", "refused"), ("Be brief.", "canary")])
async def test_a_replay_gates_a_rollout(triage, content, status):
    await triage.runs(5)
    rollout = await triage.roll_out(content, replay={"last": 5})
    assert rollout.status == "replaying"
    gated = await triage.until(rollout, lambda now: now.status != "replaying")
    assert gated.status == status
