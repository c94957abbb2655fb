"""Everything that callers send and receive, one module per resource."""

import functools
import importlib
import pkgutil
from typing import Any, TypeVar

from flowbus.messages.base import Event, Request

__all__ = ["events", "operations"]

T = TypeVar("T")


def operations() -> dict[str, type[Request[Any]]]:
    """The request class of every public operation, by the operation's name."""
    return dict(_declared(Request, "operation"))


def events() -> dict[str, type[Event]]:
    """The class of every event, by its topic."""
    return dict(_declared(Event, "topic"))


@functools.cache
def _declared(base: type[T], attribute: str) -> dict[str, type[T]]:
    found = {
        vars(member)[attribute]: member
        for module in pkgutil.iter_modules(__path__, f"{__name__}.")
        for member in vars(importlib.import_module(module.name)).values()
        if isinstance(member, type) and issubclass(member, base) and attribute in vars(member)
    }
    return dict(sorted(found.items()))
