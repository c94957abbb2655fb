"""Keeping a list within one message."""

import base64
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TypeVar

from flowbus._internal import wire
from flowbus.errors import BadRequest
from flowbus.messages.base import Page

T = TypeVar("T")

_ROOM = wire.MAX_MESSAGE_BYTES - 32 * 1024


def fitting(items: Sequence[T]) -> list[T]:
    sizes = accumulate(len(wire.dump(item)) + 1 for item in items)
    return [item for item, size in zip(items, sizes, strict=True) if size <= _ROOM]


def page(items: Sequence[T], limit: int, start_of: Callable[[int], object]) -> Page[T]:
    """Make a page from up to `limit + 1` items. `start_of` says where the nth of them is."""
    shown = fitting(items[:limit])
    if len(shown) == len(items):
        return Page(items=shown)
    return Page(
        items=shown, next=base64.urlsafe_b64encode(wire.dump(start_of(len(shown)))).decode()
    )


def start(cursor: str | None, default: T) -> T:
    """Where the page that a cursor asks for starts."""
    if cursor is None:
        return default
    try:
        found = wire.parse(base64.urlsafe_b64decode(cursor))
    except (ValueError, BadRequest):
        found = None
    if not isinstance(found, type(default)):
        raise BadRequest("cursor must be the `next` of the last page")
    return found
