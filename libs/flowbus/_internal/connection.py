"""Opening a NATS connection that outlives servers, and putting NATS's errors in our terms."""

import asyncio
import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import nats.errors
import nats.js.errors
from nats.aio.client import Client as Nats
from nats.aio.msg import Msg

from flowbus.errors import QueueFull, Timeout, Unavailable

_log = logging.getLogger("flowbus")


class _Connection(Nats):
    def _build_message(self, sid: int, subject: bytes, reply: bytes, *rest: Any) -> Msg:
        # nats-py stops reading for good at a subject that isn't UTF-8, which anyone can publish.
        subject, reply = (part.decode(errors="replace").encode() for part in (subject, reply))
        return super()._build_message(sid, subject, reply, *rest)  # type: ignore[no-any-return]

    async def flush(self, timeout: int = 10) -> None:
        # nats-py's ping overtakes what it has buffered, so only a second one vouches for that.
        await super().flush(timeout)
        await super().flush(timeout)


async def connect(
    url: str,
    *,
    name: str,
    inbox_prefix: str,
    credentials: Path | str | None = None,
    tls: ssl.SSLContext | None = None,
    timeout: float = 5,
    closed: asyncio.Event | None = None,
) -> Nats:
    """Connect to `url` (several may be given, with commas), and reconnect for ever after."""
    servers = [server.strip() for server in url.split(",")]
    hosts = ", ".join(urlsplit(server).netloc.rpartition("@")[2] for server in servers)
    connection = _Connection()
    cause = "no answer"

    async def on_error(error: Exception) -> None:
        nonlocal cause
        cause = str(error) or type(error).__name__
        _log.log(logging.WARNING if connection.is_connected else logging.DEBUG, "NATS: %s", cause)

    async def on_closed() -> None:
        if closed:
            closed.set()

    try:
        async with asyncio.timeout(timeout):
            await connection.connect(
                servers,
                name=name,
                inbox_prefix=inbox_prefix,
                user_credentials=str(credentials) if credentials else None,
                tls=tls,
                error_cb=on_error,
                closed_cb=on_closed,
                max_reconnect_attempts=-1,
                reconnect_time_wait=1,
                ping_interval=5,
                max_outstanding_pings=3,
                pending_size=16 * 1024 * 1024,
            )
    except (OSError, nats.errors.Error) as error:
        raise Unavailable(
            f"can't connect to NATS at {hosts} ({str(error) or cause}); "
            "check FLOWBUS_NATS_URL, or start a local stack with `flowbus up`"
        ) from error
    return connection


def tls_context(
    ca_file: Path | str | None, cert_file: Path | str | None, key_file: Path | str | None
) -> ssl.SSLContext | None:
    if not (ca_file or cert_file):
        return None
    context = ssl.create_default_context(cafile=ca_file)
    if cert_file:
        context.load_cert_chain(cert_file, key_file)
    return context


@contextmanager
def translated(doing: str) -> Iterator[None]:
    """Raise NATS's failures as `Unavailable`. Catch what has another meaning inside the block."""
    try:
        yield
    except nats.errors.TimeoutError as error:
        raise Timeout(f"{doing}: no answer in time, so it may or may not have happened") from error
    except nats.js.errors.KeyValueError as error:  # an APIError with none of its fields
        raise Unavailable(f"{doing}: {error}") from error
    except nats.js.errors.APIError as error:
        # One code covers every failure to store; only the text tells a full queue.
        if error.err_code == 10077 and "maximum" in (error.description or ""):
            raise QueueFull(
                f"{doing}: the queue is full; try later, or raise the tenant's max_queued_bytes"
            ) from error
        raise Unavailable(f"{doing}: {error.description}") from error
    except nats.errors.Error as error:
        raise Unavailable(f"{doing}: {error}") from error
