"""A flow whose scripted model does what its prompt tells it to."""

import asyncio
import re
from dataclasses import dataclass

from flowbus import Client
from flowbus.messages.rollouts import UNDER_WAY, GetRollout, StartRollout
from flowbus.testing import Reply, ScriptedProvider
from tests.support import add_instance, eventually, publish_flow

KEY = "triage.system"
FLOW = {
    "input_schema": {
        "type": "object",
        "properties": {"ticket": {"type": "string"}},
        "required": ["ticket"],
    },
    "output_schema": {
        "type": "object",
        "properties": {"team": {"enum": ["billing", "it"]}, "urgent": {"type": "boolean"}},
        "required": ["team", "urgent"],
    },
    "system_prompt_template": f'{{% include "{KEY}" %}}',
    "model": "scripted",
    "max_attempts": 2,
}
JUDGE = {"instance": "scripted", "model": "critic"}
WIDE_MARGINS = {"valid_rate": 0.5, "first_try_rate": 0.5, "judge_score": 0.5, "cost": 1}
"""For a promotion in a few dozen runs."""


def obedient(request):
    if request.model == "critic":
        return {"faults": [], "score": 1 if re.search("urgent.{0,5}true", request.user) else 5}
    asked_again = len(request.messages) > 1
    if "Ramble." in request.system or ("Stumble." in request.system and not asked_again):
        return Reply("Well, it depends.", input_tokens=80, output_tokens=20)
    team = "it" if "login" in request.messages[0].text else "billing"
    urgent = "true" if "Panic." in request.system else "false"
    tokens = 400 if "Ponder." in request.system else 20
    return Reply(f'{{"team": "{team}", "urgent": {urgent}}}', input_tokens=80, output_tokens=tokens)


@dataclass
class Triage:
    bus: Client
    provider: ScriptedProvider

    async def publish(self, **fields):
        self.provider.script = obedient
        await add_instance(self.bus, self.provider)
        await self.activate(await self.prompt("Sort it."))
        await publish_flow(self.bus, **FLOW | fields)
        return self

    async def prompt(self, content):
        return (await self.bus.request("prompts.put", {"key": KEY, "content": content}))["version"]

    async def draft(self, **fields):
        return (await self.bus.request("flows.put", {"name": "triage", **FLOW, **fields}))[
            "version"
        ]

    async def activate(self, version):
        await self.bus.request("prompts.activate", {"key": KEY, "version": version})

    async def active(self):
        return (await self.bus.request("prompts.get", {"key": KEY}))["version"]

    async def run(self, ticket="Billed twice", **options):
        return await self.bus.run(
            "triage", {"ticket": ticket}, provider_instance="scripted", timeout=60, **options
        )

    async def runs(self, count, **options):
        return await asyncio.gather(*(self.run(**options) for _ in range(count)))

    async def roll_out(self, content, **options):
        version = await self.prompt(content)
        return await self.bus.call(StartRollout(prompt=KEY, version=version, **options))

    async def get(self, rollout):
        return await self.bus.call(GetRollout(rollout_id=rollout.rollout_id))

    async def until(self, rollout, condition):
        async def look():
            return condition(now := await self.get(rollout)) and now

        return await eventually(look)

    async def weighed(self, rollout, runs):
        def enough(now):
            return now.evidence and now.evidence.control.runs + now.evidence.candidate.runs >= runs

        return await self.until(rollout, enough)

    async def see_out(self, rollout, *, at_once=10, most=3000):
        """Send traffic until the rollout has ended. Returns it, and the results."""
        results = []
        while (rollout := await self.get(rollout)).status in UNDER_WAY:
            assert len(results) < most, rollout
            results += await self.runs(at_once)
        await self._in_force()
        return rollout, results

    async def _in_force(self):
        """A decision can be read as soon as it is committed, a moment before replicas have it."""
        revision = (await self.bus.request("status.get"))["revision"]

        async def applied():
            replicas = (await self.bus.request("status.get"))["replicas"]
            return all(it["revision"] >= revision for it in replicas if it["service"] == "executor")

        await eventually(applied)
