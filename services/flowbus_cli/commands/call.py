"""Carry out any operation by name, and print its JSON reply.

For example: flowbus call runs.list '{"verdict": "failed"}'. With no name, list the operations.
"""

import difflib
import inspect
from typing import Annotated

import typer

from flowbus import BadRequest, Client, Unavailable, messages
from flowbus.messages.base import Confirmation
from flowbus_cli.arguments import JSON_HELP, json_object
from flowbus_cli.client import client_command
from flowbus_cli.output import Output, print_json


@client_command
async def command(
    bus: Client,
    out: Output,
    operation: Annotated[str | None, typer.Argument(help="Such as `prompts.list`.")] = None,
    body: Annotated[str, typer.Argument(help=JSON_HELP)] = "{}",
    timeout: Annotated[float | None, typer.Option(min=0, help="Seconds to wait.")] = None,
) -> None:
    if operation is None:
        return _list_operations(out)
    try:
        reply = await bus.request(operation, json_object(body, "the body"), timeout=timeout)
    except Unavailable as error:
        # The name is tried first, since the deployment may be newer than this command.
        known = messages.operations()
        if operation not in known and (near := difflib.get_close_matches(operation, known, n=1)):
            raise BadRequest(f"no operation {operation}; did you mean {near[0]}?") from error
        raise
    print_json(reply)
    if reply.get("pending"):
        Output(json=True).confirmation(Confirmation.model_validate(reply))
    return None


def _list_operations(out: Output) -> None:
    summaries = {
        name: inspect.cleandoc(request.__doc__ or "").partition("\n")[0]
        for name, request in messages.operations().items()
    }
    out.data(summaries)
    out.table(["operation", "what it does"], summaries.items())
