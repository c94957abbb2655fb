from datetime import UTC, datetime, timedelta

import asyncpg
import pytest

from flowbus import BadRequest, Conflict
from flowbus.messages.keys import CreateKey, CreateOperatorKey, ListOperatorKeys, RevokeOperatorKey
from tests.gateway.clients import api_client, bearer, make_key, ok, problem, publish, start_gateway
from tests.support import eventually


async def test_a_key_is_shown_once_and_stored_only_as_a_hash(api, bus, deployment):
    made = ok(await api.post("/keys", json={"owner": "李雷", "role": "editor"}))
    me = ok(await api.get("/me", headers=bearer(made["key"])))
    assert me == {"key_id": made["key_id"], "owner": "李雷", "role": "editor", "tenant": bus.tenant}

    first = ok(await api.get("/keys?limit=1"))
    second = ok(await api.get("/keys", params={"cursor": first["next"]}))
    assert [it["owner"] for it in first["items"] + second["items"]] == ["李雷", "ada"]
    database = await asyncpg.connect(deployment.database_url)
    stored = await database.fetchval("SELECT schema_to_xml('config', true, false, '')::text")
    await database.close()
    assert made["key_id"] in stored
    assert made["key"][-64:] not in f"{stored}{first}"


async def test_a_revocation_holds_at_once_on_every_replica(api, deployment, gateway_url):
    service, other_url = await start_gateway(deployment)
    urls = [f"{url}/api/v1/me" for url in (gateway_url, other_url)]
    for _ in range(5):
        made = ok(await api.post("/keys", json={"owner": "brief"}))
        for url in urls:
            ok(await api.get(url, headers=bearer(made["key"])))
        revoked = ok(await api.delete(f"/keys/{made['key_id']}"))
        assert (revoked["status"], revoked["pending"]) == ("revoked", [])
        for url in urls:
            assert problem(await api.get(url, headers=bearer(made["key"])), 401)
    await deployment.stop(service)
    assert ok(await api.delete(f"/keys/{made['key_id']}"))["revoked_at"] == revoked["revoked_at"]


async def test_a_key_ends_when_it_expires(api, bus):
    with pytest.raises(BadRequest, match="past"):
        await bus.call(CreateKey(owner="late", expires_at=datetime.now(UTC)))
    soon = datetime.now(UTC) + timedelta(seconds=1.5)
    made = await bus.call(CreateKey(owner="brief", expires_at=soon))

    async def refusal():
        return problem(await api.get("/me", headers=bearer(made.key)), 401)

    assert "expired" in (await eventually(refusal, interval=0.3))["message"]
    assert datetime.now(UTC) >= soon
    assert ok(await api.get(f"/keys/{made.key_id}"))["status"] == "expired"


async def test_a_tenants_keys_end_with_it_and_never_return(api, bus, deployment):
    await deployment.operator.request("tenants.delete", {"name": bus.tenant})
    assert problem(await api.get("/me"), 401)
    await eventually(lambda: deployment.tenant(bus.tenant), ignoring=(Conflict,))
    assert problem(await api.get("/me"), 401)
    assert (await bus.request("keys.list"))["items"] == []


async def test_an_operator_manages_tenants_and_acts_in_any(api, bus, deployment):
    api.headers.update(bearer((await deployment.operator.call(CreateOperatorKey(owner="op"))).key))
    assert ok(await api.get("/me"))["tenant"] == "default"
    name = f"{bus.tenant}-b"
    api.headers["Flowbus-Tenant"] = name
    assert "PUT /api/v1/tenants/{name}" in problem(await api.get("/flows"), 404)["message"]
    ok(await api.put(f"/tenants/{name}"))
    assert ok(await api.post("/keys", json={"owner": "first", "role": "admin"}))["tenant"] == name


async def test_the_audit_log_names_the_owner_whatever_the_caller_claims(api):
    ok(await api.put("/prompts/p", json={"content": "x"}, headers={"Flowbus-Actor": "eve"}))
    entry = ok(await api.get("/audit"))["items"][0]
    assert (entry["actor"], entry["verified"]) == ("ada", True)


async def test_runs_go_on_while_config_is_down(own_deployment, provider):
    await own_deployment.need("executor")
    _, url = await start_gateway(own_deployment)
    async with api_client(url, await make_key(await own_deployment.tenant())) as api:
        instance = {"type": "openai_compatible", "base_url": provider.url}
        ok(await api.put("/config/instances/i", json=instance))
        await publish(api)
        await own_deployment.stop(own_deployment.services["config"])
        provider.queue({"label": "fine"})
        ok(await api.post("/flows/label/run", json={"input": {}, "provider_instance": "i"}))
        refused = await api.get("/flows")
    assert problem(refused, 503)["code"] == "unavailable"
    assert refused.headers["retry-after"] == "1"


async def test_without_a_master_key_keys_work_but_secrets_are_a_503(own_deployment, provider):
    own_deployment.settings["master_key"] = None
    await own_deployment.need()
    _, url = await start_gateway(own_deployment)
    async with api_client(url, await make_key(await own_deployment.tenant())) as api:
        instance = {"type": "openai_compatible", "base_url": provider.url, "api_key": "sk-1"}
        refused = await api.put("/config/instances/i", json=instance)
    assert "FLOWBUS_MASTER_KEY" in problem(refused, 503)["message"]


async def test_the_keys_command(quick_cli, api):
    cli = quick_cli
    made = (await cli("keys", "create", "ci", "--role", "editor", "--days", 30, "--json")).json()
    assert ok(await api.get("/me", headers=bearer(made["key"])))["role"] == "editor"
    await cli("keys", "revoke", made["key_id"])
    [line] = [it for it in (await cli("keys", "list")).stdout.splitlines() if made["key_id"] in it]
    assert line.split()[1:4] == ["ci", "editor", "revoked"]


async def test_bootstrap_makes_a_key_of_the_secret_once(quick_cli, api, bus, deployment, tmp_path):
    cli, secret = quick_cli, f"a/supplied+secret=={bus.tenant}"
    first = (await cli("bootstrap", "--json", env={"FLOWBUS_API_KEY": secret})).json()
    assert first["created"]
    assert ok(await api.get("/me", headers=bearer(secret)))["role"] == "operator"

    await deployment.operator.call(RevokeOperatorKey(key_id=first["key_id"]))
    before = await deployment.operator.call(ListOperatorKeys())
    (file := tmp_path / "the key.txt").write_text(f"\ufeff{secret}\r\n", "utf-8")
    again = await cli("bootstrap", "--api-key-file", file)
    assert first["key_id"] in again.stdout
    assert "revoked" in again.stderr
    assert await deployment.operator.call(ListOperatorKeys()) == before
    assert problem(await api.get("/me", headers=bearer(secret)), 401)

    weak = await cli("bootstrap", env={"FLOWBUS_API_KEY": "hunter2"}, status=1)
    assert "openssl rand" in weak.stderr
    assert "hunter2" not in weak.stderr
