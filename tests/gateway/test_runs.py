import asyncio
import time

import pytest

from flowbus.messages.usage import GetUsage
from flowbus.testing import Fault, Reply
from tests.gateway.clients import api_client, make_key, ok, problem, publish, start_gateway
from tests.support import add_instance, eventually, publish_flow

pytestmark = pytest.mark.services("executor")


async def test_a_run_answers_with_its_result(run, provider):
    provider.queue({"label": "greeting"})
    result = ok(await run(metadata={"ticket": 7}))
    assert (result["verdict"], result["output"]) == ("ok", {"label": "greeting"})
    assert (result["metadata"], result["idempotency_key"]) == ({"ticket": 7}, None)


async def test_the_callers_trace_goes_on_through_the_run(run, provider):
    provider.queue({"label": "greeting"})
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    result = ok(await run(headers={"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}))
    assert result["trace_id"] == trace_id


async def test_invalid_output_is_an_answer_too(run, provider):
    provider.script = {"colour": "red"}
    assert ok(await run())["verdict"] == "invalid_output"


@pytest.mark.parametrize(
    ("fields", "status", "code", "says"),
    [
        ({"flow": "nothing"}, 404, "unknown_flow", "nothing"),
        ({"input": {"text": 1}}, 400, "invalid_input", "text"),
        ({"provider_instance": "x"}, 400, "unknown_instance", "PUT /api/v1/config/instances/"),
        ({"modle": "m"}, 400, "bad_request", "did you mean model"),
        ({"deadline": "2020-01-01T00:00:00Z"}, 504, "deadline_exceeded", "deadline"),
        ({"input": {"text": "x" * 3 * 2**20}}, 413, "bad_request", "3,145,728"),
        ({"run_id": "a", "idempotency_key": "b"}, 400, "bad_request", "either"),
        ({"idempotency_key": "a", "headers": {"Idempotency-Key": "b"}}, 400, "bad_request", "diff"),
    ],
)
async def test_each_refusal_has_its_status(run, provider, fields, status, code, says):
    error = problem(await run(**fields), status)
    assert error["code"] == code
    assert says in error["message"]
    assert not provider.requests


async def test_a_missing_instance_or_model_names_the_route_that_helps(api, run):
    missing = await api.post("/flows/label/run", json={"input": {}})
    assert "PUT /api/v1/config/instances/{name}" in problem(missing, 400)["message"]
    await publish(api, "modelless", model=None)
    assert "/discover" in problem(await run(flow="modelless"), 400)["message"]


async def test_a_provider_failure_is_a_502_with_the_result(run, provider):
    provider.script = Fault(401)
    result = ok(await run(), 502)
    assert (result["verdict"], result["error"]["code"]) == ("failed", "provider_error")


@pytest.mark.parametrize("key", ["order/17 *.> 订单", "_", "k" * 4096])
async def test_any_text_is_an_idempotency_key_in_the_body_or_the_header(run, provider, key):
    provider.queue({"label": "once"})
    first = ok(await run(idempotency_key=key))
    again = ok(await run(headers={"Idempotency-Key": key.encode()}))
    assert first["idempotency_key"] == again["idempotency_key"] == key
    assert (again["run_id"], again["output"]) == (first["run_id"], {"label": "once"})
    assert len(provider.requests) == 1

    reused = ok(await run(idempotency_key=key, input={"text": "other"}), 409)
    assert (reused["error"]["code"], reused["idempotency_key"]) == ("run_id_conflict", key)


@pytest.mark.parametrize(
    "asking",
    [{"params": {"wait": 0}}, {"params": {"wait": 0.05}}, {"headers": {"Prefer": "respond-async"}}],
)
async def test_202_when_asked_or_when_the_wait_runs_out(api, run, provider, gateway_url, asking):
    held = provider.hold({"label": "late"})
    response = await run(**asking)
    accepted = ok(response, 202)
    assert response.headers["location"] == f"/api/v1/runs/{accepted['run_id']}"
    await held.arrived()
    ok(await api.get(f"{gateway_url}{accepted['result_url']}&wait=0"), 202)

    held.release()
    assert ok(await api.get(gateway_url + accepted["result_url"]))["output"] == {"label": "late"}
    assert ok(await api.get(gateway_url + accepted["location"]))["status"] == "done"


async def test_the_links_of_a_202_lead_to_this_requests_result(api, run, provider, gateway_url):
    provider.queue(Fault(401))
    ok(await run(idempotency_key="k"), 502)
    provider.queue({"label": "second"})
    retried = ok(await run(idempotency_key="k", params={"wait": 0}), 202)
    assert ok(await api.get(gateway_url + retried["result_url"]))["execution"] == 2

    reused = ok(await run(idempotency_key="k", input={}, params={"wait": 0}), 202)
    assert problem(await api.get(gateway_url + reused["result_url"]), 409)


async def test_an_unknown_run_has_no_result_or_events(api):
    assert problem(await api.get("/runs/nothing/result?wait=0"), 404)
    assert problem(await api.get("/runs/nothing/events"), 404)


async def test_input_and_output_larger_than_a_message(api, run, provider):
    text = "长" * 400_000
    provider.queue({"label": text})
    await publish(api, "large", user_prompt_template="{{ text | length }}")
    result = ok(await run(flow="large", input={"text": text}))
    assert (provider.requests[0].user, result["output"]) == ("400000", {"label": text})


async def test_a_full_queue_is_a_429(deployment, bus, api, run, provider):
    await deployment.operator.request(
        "tenants.put", {"name": bus.tenant, "max_queued_bytes": 2**20}
    )
    await publish(api, "large", user_prompt_template="Hello")
    large = {"flow": "large", "input": {"text": "x" * 600_000}, "params": {"wait": 0}}
    held = provider.hold({"label": "first"})
    ok(await run(**large), 202)
    refused = await run(**large)
    held.release()
    assert problem(refused, 429)["reason"] == "queue_full"
    assert refused.headers["retry-after"] == "1"


async def test_a_spent_budget_is_a_429_until_it_renews(api, bus, run, provider):
    await add_instance(bus, provider, options={"catalog": "openai"})
    provider.queue(Reply('{"label": "dear"}', input_tokens=10, output_tokens=100_000))
    ok(await run(model="gpt-4o"))

    async def is_booked():
        return (await bus.call(GetUsage())).total.calls == 1

    await eventually(is_booked)
    ok(await api.put("/budgets", json={"usd_per_day": 1}))
    refused = await run(model="gpt-4o")
    assert problem(refused, 429)["code"] == "budget_exceeded"
    assert int(refused.headers["retry-after"]) == pytest.approx(-time.time() % 86_400, abs=30)

    ok(await api.put("/budgets", json={"usd_per_day": 0.000001}))
    never_fits = await run(model="gpt-4o")
    assert problem(never_fits, 429)["retry_after"] is None
    assert never_fits.headers["retry-after"] == "60"


async def test_a_run_that_its_flow_stopped_is_no_server_error(api, bus, run):
    step = {"id": "ask", "kind": "approval", "message": "May I?", "timeout_seconds": 0.01}
    await publish_flow(bus, "careful", steps=[step])
    assert problem(await run(flow="careful"), 422)["code"] == "approval_timed_out"


async def test_a_draining_replica_answers_its_waiting_callers(deployment, bus, run, provider):
    service, url = await start_gateway(deployment, drain_seconds=0.5)
    held = provider.hold({"label": "late"})
    async with api_client(url, await make_key(bus)) as api:
        body = {"input": {}, "provider_instance": "scripted"}
        waiting = asyncio.create_task(api.post("/flows/label/run", json=body))
        await held.arrived()
        await deployment.stop(service)
        accepted = ok(await waiting, 202)
    held.release()
    assert (await bus.result(accepted["run_id"])).output == {"label": "late"}
