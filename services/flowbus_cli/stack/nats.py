"""A real nats-server with JetStream, alone or as a cluster."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

from flowbus_cli.stack.errors import StackError
from flowbus_cli.stack.files import write_private
from flowbus_cli.stack.process import LOOPBACK, Process, free_port
from flowbus_cli.stack.programs import Programs, install_command
from flowbus_cli.stack.server import Server

# Streams reserve their `max_bytes` against this limit, not against the disk. Left to NATS, it is
# the free space, which a few hundred empty tenants would use up.
_MAX_FILE_STORE = 16 * 2**40


async def find_nats(programs: Programs) -> Path:
    name = "nats-server"
    if found := programs.from_setting("FLOWBUS_NATS_BIN", name) or programs.on_path(name):
        return found
    if (packaged := Path("/usr/sbin", name)).exists():  # on root's PATH alone
        return packaged
    try:
        return next((await programs.from_debian(name)).glob(f"usr/*bin/{name}"))
    except StackError as error:
        raise StackError(
            f"cannot install {name}: {error}\n"
            f"Run `{install_command(apt=name, brew=name)}`, or set FLOWBUS_NATS_BIN to it."
        ) from error


class NatsServer(Server):
    """One server, with its data in `directory`.

    With a `password`, the only user is `operator`. `config` is more text for the configuration
    file and `jetstream` for that block of it; both are read again at each start.
    """

    def __init__(
        self,
        directory: Path,
        *,
        port: int | None = None,
        password: str | None = None,
        name: str = "flowbus",
        config: str = "",
        jetstream: str = "",
        max_file_store: int = _MAX_FILE_STORE,
        programs: Programs | None = None,
        log: Path | None = None,
    ) -> None:
        self.directory = directory.absolute()
        super().__init__(log or self.directory / "nats.log")
        self.port = port or free_port()
        self.name = name
        self.config = config
        self.jetstream = jetstream
        self._password = password
        self._max_file_store = max_file_store
        self._programs = programs or Programs()

    @property
    def url(self) -> str:
        credentials = f"operator:{self._password}@" if self._password else ""
        return f"nats://{credentials}{LOOPBACK}:{self.port}"

    async def start(self) -> None:
        program = await find_nats(self._programs)
        write_private(self.directory / "nats.conf", self._configuration())
        self.process = Process(
            "nats-server", [program, "--config", "nats.conf"], log=self.log, cwd=self.directory
        )
        await self.process.until_logged("Server is ready")

    def _configuration(self) -> str:
        lines = [
            f'server_name: "{self.name}"',
            f'listen: "{LOOPBACK}:{self.port}"',
            "jetstream {",
            '  store_dir: "."',
            f"  max_file_store: {self._max_file_store}",
            f"  {self.jetstream}",
            "}",
        ]
        if self._password:
            lines.append(f'authorization {{ user: operator, password: "{self._password}" }}')
        return "\n".join([*lines, self.config, ""])


class NatsCluster:
    """Servers `n0`, `n1`, ... that form one JetStream cluster. `options` are `NatsServer`'s."""

    def __init__(self, directory: Path, *, size: int = 3, config: str = "", **options: Any) -> None:
        routes = [f"{LOOPBACK}:{free_port()}" for _ in range(size)]
        self._monitor_ports = [free_port() for _ in range(size)]
        self.servers = [
            NatsServer(
                directory / f"n{index}",
                name=f"n{index}",
                config=f'{_cluster_block(route, routes)}http: "{LOOPBACK}:{port}"\n{config}',
                **options,
            )
            for index, (route, port) in enumerate(zip(routes, self._monitor_ports, strict=True))
        ]

    @property
    def urls(self) -> list[str]:
        return [server.url for server in self.servers]

    @property
    def url(self) -> str:
        """Every server, as FLOWBUS_NATS_URL takes them."""
        return ",".join(self.urls)

    def server(self, name: str) -> NatsServer:
        """The server that JetStream calls `name`, as in a stream's `cluster.leader`."""
        return next(server for server in self.servers if server.name == name)

    async def __aenter__(self) -> Self:
        try:
            for server in self.servers:
                await server.start()
            assert server.process
            await server.process.until(self._formed)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(server.stop() for server in self.servers))

    def _formed(self) -> bool:
        """Whether all know the leader, and it knows them well enough to place streams there."""
        views = [_meta_cluster(port) for port in self._monitor_ports]
        followers = [peer for view in views for peer in view.get("replicas") or ()]
        ready = {peer["name"] for peer in followers if peer["current"]}
        leaders = {view.get("leader") for view in views}
        return len(leaders) == 1 and ready | leaders == {server.name for server in self.servers}


def _meta_cluster(monitor_port: int) -> dict[str, Any]:
    with closing(HTTPConnection(LOOPBACK, monitor_port, timeout=30)) as http:
        http.request("GET", "/jsz")
        return json.load(http.getresponse()).get("meta_cluster") or {}


def _cluster_block(listen: str, routes: Sequence[str]) -> str:
    peers = ", ".join(f'"nats://{route}"' for route in routes if route != listen)
    return (
        f'cluster {{ name: flowbus, no_advertise: true, listen: "{listen}", routes: [{peers}] }}\n'
    )
