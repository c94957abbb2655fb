import pytest

import flowbus
from flowbus.messages.gitops import Apply, Export
from flowbus_cli import definitions
from tests.runs.caller import activate

FLOW = """\
name: triage
input_schema: {type: object, properties: {text: {type: string}}}
system_prompt_template: '{% include "triage.system" %}'
"""
INSTANCE = """\
kind: instance
name: main
type: openai_compatible
base_url: http://127.0.0.1:9
api_key_env: MAIN_API_KEY
"""
KEYS = {"MAIN_API_KEY": "sk-planted-0123456789"}


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "我的 flows"
    (root / "prompts").mkdir(parents=True)
    (root / "prompts/triage.system.md").write_text("分类: {{ text }}\n")
    (root / "triage.yaml").write_text(FLOW)
    (root / "main.yml").write_text(INSTANCE)
    (root / "README.md").write_text("Not a prompt.")
    return root


async def apply(bus, folder, **options):
    found = definitions.read([folder], KEYS)
    report = await bus.call(Apply(**found.definitions, api_keys=found.api_keys, **options))
    return report, {item.name: item.action for item in report.changes if item.action != "unchanged"}


async def hashes(bus):
    return {item.name: item.hash async for item in bus.pages(Export(limit=2))}


async def test_a_folder_is_one_revision_and_applying_it_again_changes_nothing(bus, folder):
    before = (await bus.request("status.get"))["revision"]
    first, changes = await apply(bus, folder)
    assert changes == {"main": "create", "triage.system": "create", "triage": "create"}
    assert first.revision == before + 1

    for file in folder.rglob("*.*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    again, changes = await apply(bus, folder)
    assert (changes, again.revision) == ({}, first.revision)


async def test_one_fault_applies_nothing(bus, folder):
    (folder / "prompts/triage.system.md").write_text("{{ txet }}")
    for dry_run in (True, False):
        with pytest.raises(flowbus.BadRequest, match=r"triage.*txet"):
            await apply(bus, folder, dry_run=dry_run)
    assert await hashes(bus) == {}


async def test_a_change_by_hand_is_overwritten_only_by_force(bus, folder):
    await apply(bus, folder)
    await activate(bus, "triage.system", "A hot fix.")
    with pytest.raises(flowbus.Conflict, match=r"triage\.system \(prompts\.activate by tester"):
        await apply(bus, folder)
    assert (await apply(bus, folder, force=True))[1] == {"triage.system": "update"}


async def test_pruning_removes_only_what_apply_made(bus, folder):
    await apply(bus, folder)
    await activate(bus, "by.hand", "Mine.")
    (folder / "triage.yaml").unlink()
    (folder / "prompts/triage.system.md").unlink()
    assert (await apply(bus, folder))[1] == {}
    assert (await apply(bus, folder, prune=True))[1] == {
        "triage": "delete",
        "triage.system": "delete",
    }
    assert (await hashes(bus)).keys() == {"main", "by.hand"}


async def test_pruning_retires_an_earlier_version_that_a_prompt_has_outgrown(bus, folder):
    await apply(bus, folder)
    (folder / "triage.yaml").write_text(FLOW.replace("text:", "ticket:"))
    (folder / "prompts/triage.system.md").write_text("{{ ticket }}")
    with pytest.raises(flowbus.BadRequest, match="--prune"):
        await apply(bus, folder)
    assert (await apply(bus, folder, prune=True))[1] == {
        "triage": "update",
        "triage.system": "update",
    }


async def test_the_commands_preview_apply_and_export_to_another_tenant(
    bus, cli, folder, deployment, tmp_path
):
    preview = await cli("apply", str(folder), "--dry-run", env=KEYS)
    assert "+分类: {{ text }}" in preview.stdout
    assert KEYS["MAIN_API_KEY"] not in preview.stdout
    assert await hashes(bus) == {}

    await apply(bus, folder)
    await activate(bus, "awkward", "\ufeffline one\r\n  no: [1\n\n")
    await cli("export", str(tmp_path / "out"))
    other = await deployment.tenant()
    await deployment.cli(other.tenant)("apply", str(tmp_path / "out"), env=KEYS)

    assert await hashes(other) == await hashes(bus)
    assert (await other.request("instances.get", {"name": "main"}))["has_key"]


@pytest.mark.services("executor")
async def test_a_folder_larger_than_a_message_applies_and_exports(bus, cli, tmp_path):
    for number in range(5):
        (tmp_path / f"p{number}.md").write_text(f"{number}" * 250_000)
    await cli("apply", *map(str, tmp_path.glob("*.md")))
    assert len([item async for item in bus.pages(Export())]) == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FLOW.replace("input_schema", "input_shema"), "did you mean input_schema"),
        (FLOW + "name: again\n", 'line 4: found duplicate key "name"'),
        (FLOW + "user_prompt_template: {{ text }}\n", "in quotes"),
        (FLOW.replace("'", ""), "line 3.*in quotes"),
        (FLOW + "\tmodel: m\n", "line 4"),
        (FLOW.encode("utf-16"), "UTF-8"),
        (FLOW + "---\n" + FLOW, "defined twice"),
        ("just words", "expected fields"),
        ("name: what", "kind"),
        ("", "found no"),
        (INSTANCE + "api_key: sk-secret\n", "api_key_env"),
        (INSTANCE + "api_key: sk-secret\napi_key: sk-secret\n", "duplicate"),
        (INSTANCE.replace("MAIN", "UNSET"), "UNSET_API_KEY"),
        ("a: &a [*a]", "alias"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases",
        ),
        ("a: " + "[" * 5000, "nested"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    file = tmp_path / "bad.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(flowbus.BadRequest, match=cause) as refusal:
        definitions.read([file], KEYS)
    assert "sk-secret" not in refusal.value.message
    assert "bad.yaml" in refusal.value.message or not content


async def test_a_new_order_of_properties_is_a_change(bus, folder, deployment, provider, instance):
    await deployment.need("executor")
    provider.script = "Done."
    tool = "kind: tool\nname: note\ndescription: Notes.\npermission_class: read\n"
    (folder / "triage.yaml").write_text(f"{FLOW}tools: [note]\n")
    for order in (["verdict", "reason"], ["reason", "verdict"]):
        members = ", ".join(f"{name}: {{type: string}}" for name in order)
        schema = f"input_schema: {{type: object, properties: {{{members}}}}}\n"
        (folder / "note.yaml").write_text(tool + schema)
        (folder / "other.yaml").write_text(f"name: other\nsystem_prompt_template: Go.\n{schema}")

        assert (await apply(bus, folder))[1].keys() >= {"note", "other"}
        await bus.run("triage", {"text": "a"}, provider_instance=instance, model="scripted")
        [offered] = provider.requests[-1].body["tools"]
        assert list(offered["function"]["parameters"]["properties"]) == order
