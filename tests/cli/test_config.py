import re

import pytest

from tests.capability.servers import Model
from tests.support import add_instance

FLOW = """\ufeffname: greet\r
input_schema: {type: object}\r
system_prompt_template: '{% include "hello" %}'\r
"""


@pytest.mark.services("gateway")
async def test_a_prompt_is_stored_swapped_and_rolled_back(bus, quick_cli, tmp_path):
    file = tmp_path / "my prompt.md"
    file.write_bytes("\ufeff你好 [bold]\r\n".encode())
    assert (
        "confirmed by " in (await quick_cli("prompts", "put", "hello", file, "--activate")).stdout
    )
    await bus.request("prompts.put", {"key": "hello", "content": "Hello\n"})
    assert "-你好 [bold]\n+Hello\n" in (await quick_cli("prompts", "diff", "hello")).stdout

    stale = await quick_cli(
        "prompts", "activate", "hello", 2, "--expected-version", 0, "--json", status=1
    )
    assert stale.json()["error"]["code"] == "conflict"
    await bus.request("prompts.activate", {"key": "hello", "version": 2})
    assert (await quick_cli("prompts", "rollback", "hello", "--json")).json()["version"] == 1
    assert (await quick_cli("prompts", "get", "hello")).stdout == "你好 [bold]\n"
    assert "prompts.rollback" in (await quick_cli("audit", "--target", "hello")).stdout


async def test_a_flow_file_is_checked_published_and_printed(bus, quick_cli, tmp_path):
    file = tmp_path / "my flow.yaml"
    file.write_bytes(FLOW.encode())
    assert "hello" in (await quick_cli("flows", "check", file, status=1)).stdout
    await bus.request("prompts.put", {"key": "hello", "content": "Hello"})
    await bus.request("prompts.activate", {"key": "hello", "version": 1})
    assert (
        "Published greet version 1" in (await quick_cli("flows", "put", file, "--publish")).stdout
    )
    assert "name: greet\n" in (await quick_cli("flows", "get", "greet")).stdout


async def test_an_instances_key_comes_from_a_variable_and_is_kept(bus, quick_cli, provider):
    put = ("instances", "put", "mine", "--type", "openai", "--base-url", provider.url)
    first = await quick_cli(*put, "--api-key-env", "MY_KEY", env={"MY_KEY": "sk-secret"})
    assert "sk-secret" not in first.stdout + first.stderr
    await quick_cli(*put, "--options", '{"max_retries": 0}')
    assert (await bus.request("instances.get", {"name": "mine"}))["has_key"]
    assert "is empty" in (await quick_cli(*put, "--api-key-file", "-", status=1)).stderr


async def test_a_new_type_inherits_no_address_options_or_key(bus, quick_cli, provider):
    options = {"protocol": "openai_responses"}
    await add_instance(bus, provider, "mine", type="openai", api_key="sk-old", options=options)
    put = ("instances", "put", "mine", "--type")
    assert "api_key again" in (await quick_cli(*put, "anthropic", status=1)).stderr

    done = await quick_cli(*put, "anthropic", "--api-key-env", "KEY", env={"KEY": "sk-new"})
    saved = await bus.request("instances.get", {"name": "mine"})
    assert (saved["base_url"], saved["options"]) == (None, {})
    assert "--base-url and --options" in done.stderr

    done = await quick_cli(*put, "ollama", "--base-url", provider.url, "--no-api-key")
    assert (await bus.request("instances.get", {"name": "mine"}))["base_url"] == provider.url
    assert done.stderr == ""


async def test_put_keeps_what_is_not_given_until_it_is_unset(bus, quick_cli, provider):
    put = ("instances", "put", "mine")
    assert "type is required" in (await quick_cli(*put, status=1)).stderr
    options = ("--options", '{"max_retries": 0}')
    await quick_cli(*put, "--type", "openai", "--base-url", provider.url, *options)
    await quick_cli(*put, "--api-key-env", "MY_KEY", env={"MY_KEY": "sk-new"})
    kept = await bus.request("instances.get", {"name": "mine"})
    assert (kept["base_url"], kept["options"]) == (provider.url, {"max_retries": 0})
    await quick_cli(*put, "--unset", "options")
    assert (await bus.request("instances.get", {"name": "mine"}))["options"] == {}
    assert "base-url" in (await quick_cli(*put, "--unset", "url", status=2)).stderr
    await quick_cli(*put, "--expected-version", 1, status=1)

    put = ("tools", "put", "save", "--description")
    guards = ("--permission-class", "write", "--path-argument", "path", "--timeout-seconds", 5)
    schema = '{"type": "object", "properties": {"path": {"type": "string"}}}'
    await quick_cli(*put, "Saves.", "--input-schema", schema, *guards)
    await quick_cli(*put, "Saves a file.", "--unset", "permission-class")
    tool = await bus.request("tools.get", {"name": "save"})
    assert (tool["description"], tool["permission_class"]) == ("Saves a file.", None)
    assert (tool["path_arguments"], tool["timeout_seconds"]) == (["path"], 5)
    await quick_cli(*put, "Saves a file.", "--unset", "path-argument")
    assert (await bus.request("tools.get", {"name": "save"}))["path_arguments"] == []


@pytest.mark.services("ingest")
@pytest.mark.parametrize("put", [("budgets", "put", "--usd-per-day", 1), ("kbs", "put", "notes")])
async def test_a_put_is_refused_unless_the_version_is_as_expected(quick_cli, put):
    await quick_cli(*put, "--expected-version", 0)
    stale = await quick_cli(*put, "--expected-version", 0, "--json", status=1)
    assert stale.json()["error"]["code"] == "conflict"


async def test_an_export_over_an_earlier_one_leaves_each_prompt_once(bus, quick_cli, tmp_path):
    for content, file in [("a\n", "hello.md"), ("a\r\n", "hello.yaml"), ("b\n", "hello.md")]:
        saved = await bus.request("prompts.put", {"key": "hello", "content": content})
        await bus.request("prompts.activate", {"key": "hello", "version": saved["version"]})
        await quick_cli("export", tmp_path)
        assert [it.name for it in (tmp_path / "prompts").iterdir()] == [file]


async def test_an_export_names_the_files_that_are_not_in_force(bus, quick_cli, tmp_path):
    for key in ("kept", "gone"):
        await bus.request("prompts.put", {"key": key, "content": "Hello"})
        await bus.request("prompts.activate", {"key": key, "version": 1})
    assert (await quick_cli("export", tmp_path)).stderr == ""
    await bus.request("prompts.delete", {"key": "gone"})
    gone, mine = tmp_path / "prompts/gone.md", tmp_path / "prompts/kept.yaml"
    mine.write_text("{kind: prompt, key: another, content: Mine}")

    said = (await quick_cli("export", tmp_path)).stderr

    assert said.split()[-2:] == [str(gone), str(mine)]
    assert (gone.exists(), mine.exists(), "kept.md" in said) == (True, True, False)


async def test_a_blank_prompt_is_stored_only_on_request(bus, quick_cli, tmp_path):
    (file := tmp_path / "blank.md").write_text("\ufeff \r\n")
    assert "--allow-empty" in (await quick_cli("prompts", "put", "tone", file, status=1)).stderr
    assert "version 1" in (await quick_cli("prompts", "put", "tone", file, "--allow-empty")).stdout


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (("mcp-servers", "get", "tools"), "add it with `flowbus mcp-servers put`"),
        (("tools", "get", "none"), "see `flowbus tools list`, or add it with `flowbus tools put`"),
        (("rollout", "get", "none"), "see `flowbus rollout list`"),
        (("prompts", "get", "tools.list"), " tools.list"),
    ],
)
async def test_an_error_advises_commands_rather_than_operations(quick_cli, command, advice):
    assert advice in (await quick_cli(*command, status=1)).stderr


async def test_a_tenant_is_deleted_only_on_confirmation(bus, quick_cli):
    assert "--yes" in (await quick_cli("tenants", "delete", bus.tenant, status=2)).stderr
    assert f"{bus.tenant}  run" in (await quick_cli("status")).stdout


async def test_a_replica_that_does_not_confirm_gives_the_pending_status(own_deployment, provider):
    await own_deployment.start("config", confirm_seconds=0.2)
    await own_deployment.start("capability")
    instance = await add_instance(own_deployment.operator, provider)
    provider.script = Model()
    silent = await own_deployment.spawn("gateway", lease_seconds=600)
    silent.pause()
    cli = own_deployment.cli(in_thread=True)
    for change in [
        ("tenants", "put", "acme"),
        ("call", "tenants.put", '{"name": "other"}'),
        ("models", "discover", instance),
        ("probe", instance, "scripted"),
    ]:
        # On a busy machine, other replicas may miss so short a wait too.
        assert re.search(f"pending on .*{silent.id}", (await cli(*change, status=3)).stderr)
