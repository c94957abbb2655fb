"""Show the live replicas, their config revisions, and how deep the queues are."""

from typing import Annotated

import typer

from flowbus import Client
from flowbus.messages.status import GetOperatorStatus, GetStatus
from flowbus_cli.client import client_command
from flowbus_cli.output import Output


@client_command
async def command(
    bus: Client,
    out: Output,
    operator: Annotated[
        bool, typer.Option("--operator", help="Every tenant's queues, not only this one's.")
    ] = False,
) -> None:
    status = await bus.call(GetOperatorStatus() if operator else GetStatus())
    out.data(status)
    out.line(f"Config is at revision {status.revision}.\n")
    out.table(
        ["replica", "service", "revision", "started"],
        [
            (it.id, it.service, _revision(it.revision, status.revision), it.started_at)
            for it in status.replicas
        ],
    )
    out.line()
    out.table(
        ["tenant", "queue", "queued", "in flight"],
        [(it.tenant, it.queue, it.queued, it.in_flight) for it in status.queues],
    )


def _revision(applied: int | None, newest: int) -> object:
    return f"{applied} (behind)" if applied is not None and applied < newest else applied
