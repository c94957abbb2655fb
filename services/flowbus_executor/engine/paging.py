"""Pages of rows that are ordered by their `number`."""

from typing import TypeVar

from flowbus._internal import wire
from flowbus.errors import BadRequest
from flowbus.messages.base import Page, Reply
from flowbus_runtime.database import Row

R = TypeVar("R", bound=Reply)

_MAX_BYTES = wire.MAX_MESSAGE_BYTES - 4096


def item_of(kind: type[R], row: Row) -> R:
    return kind.model_validate({name: row[name] for name in kind.model_fields})


def page_of(kind: type[R], rows: list[Row], limit: int) -> Page[R]:
    """Up to `limit` items, or fewer if they wouldn't fit a message. Fetch one row more."""
    items: list[R] = []
    size = 0
    for row in rows[:limit]:
        item = item_of(kind, row)
        size += len(wire.dump(item)) + 1
        if items and size > _MAX_BYTES:
            break
        items.append(item)
    more = len(rows) > len(items)
    return Page(items=items, next=str(rows[len(items) - 1]["number"]) if more else None)


def number_in(cursor: str | None) -> int | None:
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise BadRequest("cursor must be the `next` of the last page")
    return int(cursor) if cursor else None
