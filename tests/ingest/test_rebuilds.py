"""Extraction by a model, swapping its prompt, and rebuilding from the stored text."""

import re

import pytest

from flowbus import BadRequest, Conflict, NotFound
from flowbus.testing import Fault, Reply, ScriptedProvider
from tests.ingest.samples import numbered
from tests.ingest.shelf import Gate, embedded
from tests.support import add_instance, eventually


def relation(source, words, target):
    return {"relations": [{"source": source, "relation": words, "target": target}]}


@pytest.fixture
def model(instance):
    return {"instance": instance, "model": "scripted"}


async def test_a_swapped_prompt_changes_the_graph_and_rolls_back(shelf, bus, provider, model):
    provider.script = lambda request: relation("Ada", request.system.split()[0], "Babbage")
    first = await bus.request("prompts.put", {"key": "ingest.extract", "content": "met"})
    await bus.request("prompts.activate", {"key": "ingest.extract", "version": first["version"]})
    await shelf.put(graph=model)
    await shelf.add("a.md", "Ada and Babbage.")
    assert await shelf.relations() == {("Ada", "met", "Babbage")}

    second = await bus.request("prompts.put", {"key": "ingest.extract", "content": "knew"})
    swap = await bus.request(
        "prompts.activate", {"key": "ingest.extract", "version": second["version"]}
    )
    assert shelf.deployment.services["ingest"].identity.id in swap["applied"]
    assert (await shelf.get())["needs_rebuild"]
    await shelf.add("a.md", "Ada and Babbage.")
    assert await shelf.relations() == {("Ada", "knew", "Babbage")}

    await bus.request("prompts.activate", {"key": "ingest.extract", "version": first["version"]})
    assert not (await shelf.rebuild())["needs_rebuild"]
    assert await shelf.relations() == {("Ada", "met", "Babbage")}
    assert len(embedded(provider)) == 1


async def test_a_swapped_instance_takes_the_next_document(shelf, bus, provider):
    async with ScriptedProvider() as other:
        await add_instance(bus, other)
        await shelf.add("a.md", "Otters swim.")
        assert (embedded(provider), embedded(other)) == ([], ["Otters swim."])


async def test_windows_cover_the_document_three_at_a_time_up_to_the_cap(shelf, provider, model):
    peak = 0

    def read(request):
        nonlocal peak
        peak = max(peak, provider.in_flight)
        return relation("Text", "reaches", re.findall(r"Sentence \d+", request.user)[-1])

    gate = provider.script = Gate("", then=read)
    await shelf.put(graph=model | {"max_windows": 4})
    sent = await shelf.send("a.md", numbered(50))
    await provider.wait_for_requests(3)
    gate.open()

    (warning,) = (await shelf.ending(sent))["warnings"]
    assert "only the first 4 of 5 windows" in warning
    assert (await shelf.ask("documents.get", name="a.md"))["warnings"] == [warning]
    assert peak == 3
    assert all(3500 < len(request.user) <= 4000 for request in provider.requests)

    await shelf.put(graph=model)
    await shelf.rebuild()
    assert ("Text", "reaches", "Sentence 49") in await shelf.relations()
    assert len(provider.requests) == 5
    assert (await shelf.ask("documents.get", name="a.md"))["warnings"] == []


async def test_an_unusable_reply_is_repaired_or_else_shown(shelf, provider, model):
    await shelf.put(graph=model)
    provider.queue(
        "no JSON", relation("Ada", "met", "Babbage"), "none", Reply("{", finish="truncated")
    )

    assert (await shelf.add("a.md", "Ada and Babbage."))["warnings"] == []
    (warning,) = (await shelf.add("b.md", "Otters swim."))["warnings"]

    assert "lacks 1 of 1 windows" in warning
    assert await shelf.relations() == {("Ada", "met", "Babbage")}


async def test_a_rebuild_works_beside_the_live_index_and_then_switches(shelf, bus, provider):
    await shelf.add("a.md", numbered(2).encode(), metadata={"kept": True})
    await shelf.add("gone.md", "Deleted meanwhile.")
    gate = Gate("Sentence")
    async with ScriptedProvider(embed=lambda text: [1, len(text), 2], intercept=gate) as other:
        embedding = {"instance": await add_instance(bus, other, "other"), "model": "small"}
        assert (await shelf.put(embedding=embedding, chunking={"size": 200}))["needs_rebuild"]

        await bus.request("kbs.rebuild", {"name": "docs"})
        await gate.reached()
        assert len((await shelf.search("sentence", mode="vector"))["hits"]) == 3
        await shelf.add("new.md", "Added meanwhile.")
        await shelf.ask("documents.delete", name="gone.md")
        gate.open()

        kb = await shelf.drained()
        assert (kb["live"]["embedding"], kb["rebuild"]) == (embedding, None)
        assert set(await shelf.found("any", mode="vector")) == {"a.md", "new.md"}
        assert await shelf.found("any", filter={"kept": True}) == ["a.md"]
    assert all(len(chunk["text"]) <= 200 for chunk in await shelf.chunks("a.md"))

    async def swept():
        return (await shelf.stored())["vectors"] == kb["chunks"]

    await eventually(swept)


async def test_a_failed_rebuild_leaves_the_old_index_and_resumes(shelf, provider, model):
    await shelf.add("a.md", "Otters swim.")
    await shelf.put(embedding=model | {"model": "another"})
    provider.intercept = Fault(401, "bad key")

    failed = (await shelf.rebuild())["rebuild"]
    assert (failed["status"], "bad key" in failed["error"]) == ("failed", True)
    assert await shelf.found("otters") == ["a.md"]

    provider.intercept = None
    assert (await shelf.rebuild())["live"]["embedding"]["model"] == "another"


async def test_a_rebuild_pays_again_only_when_told_to(shelf, provider):
    await shelf.add("a.md", "Otters swim.")
    await shelf.rebuild()
    assert len(embedded(provider)) == 1
    await shelf.rebuild(fresh=True)
    assert len(embedded(provider)) == 2


async def test_settings_that_would_fail_every_document_are_refused(shelf, bus, provider, model):
    await bus.request("instances.put", {"name": "local", "type": "local"})
    await add_instance(bus, provider, "claude", type="anthropic")
    for settings, cause in [
        ({"embedding": model | {"instance": "claude"}}, "offers no embeddings"),
        ({"embedding": {"instance": "local", "model": "any/other"}}, "FLOWBUS_LOCAL_MODELS"),
        ({"graph": model | {"instance": "local"}}, "name a chat model"),
        ({"graph": model | {"prompt": "nope"}}, "no active version"),
        ({"chunking": {"size": 100}}, "at most half"),
    ]:
        with pytest.raises(BadRequest, match=cause):
            await shelf.put(**settings)
    with pytest.raises(NotFound, match="no provider instance 'nope'"):
        await shelf.put(embedding=model | {"instance": "nope"})
    with pytest.raises(Conflict, match="tester changed it"):
        await shelf.put(expected_version=7)
