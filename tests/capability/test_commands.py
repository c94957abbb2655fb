import json

from flowbus.testing import Fault
from tests.capability.servers import Model


async def test_the_matrix_shows_each_facts_source(quick_cli, provider, instance):
    assert "No models" in (await quick_cli("models")).stdout
    assert "untested" in (await quick_cli("models", "discover", instance)).stdout
    provider.script = Model(ignores=["thinking"], max_tools=9)
    probed = (await quick_cli("probe", instance, "scripted", "--deep")).stdout.splitlines()
    assert {("thinking", "no", "probed"), ("max_tools", "9", "probed")} <= {
        tuple(line.split()[:3]) for line in probed
    }
    await quick_cli("models", "set", instance, "scripted", "context_window=128K", "thinking=yes")
    _, row = (await quick_cli("models")).stdout.splitlines()
    assert " ".join(row.split()) == (
        "scripted/scripted 128,000 (manual) at least 8,192 (probed) yes (probed) yes (manual) "
        "yes (probed) yes (probed)"
    )
    assert len((await quick_cli("models", "--json")).json()["items"]) == 1
    assert "(documented)" in (await quick_cli("models", "catalog", "anthropic")).stdout


async def test_mistakes_are_named(quick_cli, provider, instance):
    stating = ("models", "set", instance, "scripted")
    assert "FACT=VALUE" in (await quick_cli(*stating, "vision", status=2)).stderr
    assert "visoin" in (await quick_cli(*stating, "visoin=yes", status=1)).stderr
    assert "128K" in (await quick_cli(*stating, "max_output=lots", status=1)).stderr
    provider.script = Fault(401)
    unsaved = ("--type", "openai_compatible", "--base-url", provider.url)
    assert "401" in (await quick_cli("probe", "new", "scripted", *unsaved, status=1)).stderr


async def test_call_succeeds_on_a_finding_that_changed_no_config(quick_cli, provider):
    unsaved = {"type": "openai_compatible", "base_url": provider.url}
    body = json.dumps({"instance": "new", "unsaved": unsaved})
    assert (await quick_cli("call", "capabilities.discover", body)).json()["revision"] is None
