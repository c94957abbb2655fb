"""What holds for every route: how a request is read, and how a failure is told."""

import re

import pytest

from flowbus import messages
from flowbus.messages.base import Done, Name, Page, Request
from flowbus_cli.stack.process import free_port
from flowbus_gateway.operations import operation_routes
from flowbus_gateway.routes import all_routes
from tests.gateway.clients import api_client, make_key, ok, problem, publish, start_gateway


async def test_prompts_and_flows_are_managed_at_their_routes(api):
    for content in ("Be brief.", "Be kind."):
        ok(await api.put("/prompts/tone.rules", json={"content": content}))
    versions = ok(await api.get("/prompts/tone.rules/versions"))["items"]
    assert sorted((it["version"], it["author"]) for it in versions) == [(1, "ada"), (2, "ada")]
    activated = ok(await api.post("/prompts/tone.rules/activate", json={"version": 1}))
    assert activated["pending"] == []
    assert any("gateway" in replica for replica in activated["applied"])
    stale = await api.put("/prompts/tone.rules", json={"content": "x", "expected_version": 1})
    assert problem(stale, 409)["code"] == "conflict"
    ok(await api.post("/prompts/tone.rules/deactivate"))

    await publish(api)
    ok(await api.delete("/flows/label"))
    assert problem(await api.get("/flows/label"), 404)["code"] == "not_found"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "says"),
    [
        ("PUT", "/prompts/p", b"content=x", 400, "not valid JSON"),
        ("PUT", "/prompts/p", b"[]", 400, "JSON object"),
        ("PUT", "/prompts/p", b'{"content": "\\u0000"}', 400, "NUL"),
        ("PUT", "/prompts/p", b'{"content": "\xff"}', 400, "UTF-8"),
        ("PUT", "/prompts/p", b"[" * 100_000, 400, "nested"),
        ("PUT", "/prompts/p", b'{"contnet": "x"}', 400, "did you mean content"),
        ("PUT", "/prompts/p", b'{"key": "q", "content": "x"}', 400, "URL"),
        ("PUT", "/prompts/p", b" " * 2**20, 413, "921,600"),
        ("PUT", "/prompts/p?content=x", b"", 400, "unknown query parameter"),
        ("GET", "/prompts/a%2Fb", b"", 400, "key"),
        ("GET", "/prompts/%ff", b"", 400, "UTF-8"),
        ("GET", "/prompts?limit=many", b"", 400, "limit"),
        ("GET", "/prompts?limit=1&limit=2", b"", 400, "twice"),
        ("GET", "/promts", b"", 404, "openapi.json"),
        ("PATCH", "/prompts/p", b"", 405, "DELETE, GET, HEAD, PUT"),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_bad_input_names_its_cause(api, method, path, body, status, says):
    assert says in problem(await api.request(method, path, content=body), status)["message"]


async def test_a_body_saved_on_windows_reads_the_same(api):
    body = '\ufeff{\r\n"key": "p", "content": "你好"\r\n}\r\n'.encode()
    assert ok(await api.put("/prompts/p", content=body))["version"] == 1


async def test_no_key_reaches_an_error_or_a_log(own_deployment):
    await own_deployment.need()
    key, secret = await make_key(await own_deployment.tenant()), "sk-planted-0123456789"
    gateway = await own_deployment.spawn(
        "gateway", http_port=(port := free_port()), log_level="debug"
    )
    instance = {"type": "openai_compatible", "base_url": "http://127.0.0.1:1", "api_key": secret}
    async with api_client(f"http://127.0.0.1:{port}", key) as api:
        path = "/config/instances/i"
        responses = [
            await api.put(path, json=instance),
            await api.get(path),
            await api.put(path, json=instance | {"type": None}),
            await api.put(path, json=instance | {"api_key": [secret]}),
            await api.put(path, json={"apikey": secret}),
            await api.put(path, content=f'{{"api_key": "{secret}" oops'),
            await api.put(path, params={"api_key": secret}),
            await api.get("/me", headers={"Authorization": f"Bearer {key}0"}),
            await api.get("/me", headers={"Authorization": key}),
            await api.get("/audit"),
        ]
    await gateway.stop()
    assert [it.status_code for it in responses] == [200, 200, *[400] * 5, 401, 401, 200]
    told = gateway.process.output() + "".join(f"{it.headers}{it.text}" for it in responses)
    assert secret not in told
    assert key[-64:] not in told


async def test_health_is_open_and_cors_is_off_unless_configured(deployment, api, gateway_url):
    origin = {"Origin": "https://app.example", "Access-Control-Request-Method": "POST"}
    allowed = "access-control-allow-origin"
    service, url = await start_gateway(deployment, cors_origins=[origin["Origin"]])
    async with api_client(gateway_url) as anyone:
        for path in ("/healthz", "/readyz"):
            assert (await anyone.get(gateway_url + path)).status_code == 200
        for path in ("/docs", "/openapi.json", "/metrics"):
            assert (await anyone.get(gateway_url + path)).status_code == 404
        assert allowed not in (await anyone.options("/me", headers=origin)).headers
        preflight = await anyone.options(f"{url}/api/v1/me", headers=origin)
        stranger = await anyone.options(preflight.url, headers=origin | {"Origin": "https://x.y"})
    await deployment.stop(service)
    assert preflight.headers[allowed] == origin["Origin"]
    assert allowed not in stranger.headers


def test_every_operation_has_a_route_of_its_own():
    routes = all_routes()
    assert {route.name for route in routes} >= messages.operations().keys()
    shapes = {(route.method, re.sub("{.*?}", "{}", route.path)) for route in routes}
    assert len(shapes) == len({route.name for route in routes}) == len(routes)


def test_a_new_resource_gets_its_routes_by_convention():
    def operation(verb, reply=Done, **fields):
        class New(Request[reply], operation=f"red_cars.{verb}", role="caller"):
            __annotations__ = fields

        return New.operation, New

    one = {"plate": Name}
    operations = [
        *(operation(verb, **one) for verb in ("get", "put", "delete", "top_up")),
        *(operation(verb, Page[str]) for verb in ("list", "count")),
        operation("create"),
        operation("trips", Page[str], **one),
    ]
    assert [f"{it.method} {it.path}" for it in operation_routes(dict(operations))] == [
        "GET /red-cars/{plate}",
        "PUT /red-cars/{plate}",
        "DELETE /red-cars/{plate}",
        "POST /red-cars/{plate}/top-up",
        "GET /red-cars",
        "POST /red-cars/count",
        "POST /red-cars",
        "GET /red-cars/{plate}/trips",
    ]
    with pytest.raises(ValueError, match=r"red_cars\.revoke.*red_cars\.delete"):
        operation_routes(dict([*operations, operation("revoke", **one)]))
