"""A web service of your own that has each ticket sorted by the flow in ../triage.

Usage: python tickets.py INSTANCE MODEL [PORT]
"""

import sys
from collections.abc import AsyncIterator

from aiohttp import web

import flowbus

BUS = web.AppKey("bus", flowbus.Client)
INSTANCE, MODEL, *PORT = sys.argv[1:]


async def put_ticket(request: web.Request) -> web.Response:
    try:
        result = await request.app[BUS].run(
            "support.triage",
            {"ticket": await request.text()},
            provider_instance=INSTANCE,
            model=MODEL,
            # A client that sends the ticket again gets the same answer, and no model is called.
            run_id=f"ticket-{request.match_info['number']}",
        )
    except flowbus.Unavailable as error:
        raise web.HTTPServiceUnavailable(text=error.message) from error
    except flowbus.BadRequest as error:
        raise web.HTTPBadRequest(text=error.message) from error
    if result.error:
        status = 400 if result.verdict == "rejected" else 502
        return web.json_response({"error": result.error.message}, status=status)
    return web.json_response(result.output)


async def connected(app: web.Application) -> AsyncIterator[None]:
    async with flowbus.connect() as app[BUS]:
        yield


app = web.Application()
app.cleanup_ctx.append(connected)
app.router.add_put(r"/tickets/{number:\d+}", put_ticket)
web.run_app(app, host="127.0.0.1", port=int(PORT[0]) if PORT else 8000)
