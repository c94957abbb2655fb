"""A flow on a model with a list price."""

import asyncio
from dataclasses import dataclass

from flowbus import Client
from flowbus.messages.budgets import GetBudgetStatus, PutBudget
from flowbus.messages.usage import GetUsage
from flowbus.testing import Reply, ScriptedProvider
from tests.support import add_instance, eventually, publish_flow

ANSWER = Reply("Hello.", input_tokens=100, output_tokens=1000)
PRICED = {"catalog": "openai", "max_retries": 0}


@dataclass
class Shop:
    bus: Client
    provider: ScriptedProvider

    async def open(self):
        self.provider.script = ANSWER
        for name in ("main", "spare"):
            await add_instance(self.bus, self.provider, name, options=PRICED)
        await publish_flow(self.bus, "greet", model="gpt-4o", max_output_tokens=1000)
        return self

    async def limit(self, **limits):
        return await self.bus.call(PutBudget(**limits))

    async def run(self, instance="main", **options):
        return await self.bus.run("greet", {}, provider_instance=instance, timeout=90, **options)

    def start(self, count, **options):
        return asyncio.gather(*(self.run(**options) for _ in range(count)))

    async def status(self, **wanted):
        """The first budget's use, once it has these values."""

        async def look():
            use = (await self.bus.call(GetBudgetStatus())).items[0]
            assert use.model_dump(include=set(wanted)) == wanted
            return use

        return await eventually(look)

    async def usage(self, calls, **request):
        """The report, once it has so many calls."""

        async def look():
            report = await self.bus.call(GetUsage(**request))
            assert report.total.calls == calls
            return report

        return await eventually(look)
