from collections.abc import Iterator
from contextlib import contextmanager

from flowbus.errors import BadRequest


class FlowError(BadRequest):
    """A flow can't run as it is written. The message names the flow and the cause."""


class InvalidInput(BadRequest):
    """An input doesn't fit its schema, or a template can't be rendered with it."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say where a `FlowError` arose."""
    try:
        yield
    except FlowError as error:
        raise FlowError(f"{subject}: {error}") from error
