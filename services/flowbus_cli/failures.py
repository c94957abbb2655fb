"""How a command fails: with one line that names the cause, unless the fault is a bug of ours."""

from typing import NoReturn

import typer
from pydantic import BaseModel, ValidationError

from flowbus import FlowbusError
from flowbus._internal import wire
from flowbus_cli.output import FAILED, warn


def explain(error: BaseException) -> str | None:
    """What to tell the user, or None for an error that deserves its traceback."""
    match error:
        case FlowbusError():
            return error.message
        case ValidationError():
            return wire.explain(error, BaseModel)
        case OSError(filename=path) if path:
            return f"{path}: {error.strerror}"
        case BaseExceptionGroup():
            return explain(error.exceptions[0])
    return None


def report(error: Exception) -> NoReturn:
    if (message := explain(error)) is None:
        raise error
    warn(f"error: {message}")
    raise typer.Exit(FAILED)
