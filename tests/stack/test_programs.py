import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

from flowbus_cli.stack.errors import StackError
from flowbus_cli.stack.nats import NatsServer, find_nats
from flowbus_cli.stack.postgres_builds import find_postgres
from flowbus_cli.stack.programs import Programs
from tests.support import alive, eventually


def script(path, body=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def postgres_build(folder, major, *, pgvector):
    """A folder that answers as an installation does, for choosing among but not for running."""
    script(folder / "bin/postgres", f"echo 'postgres (PostgreSQL) {major}.1'")
    script(folder / "bin/pg_config", f"echo '{folder}/share'")
    if pgvector:
        script(folder / "share/extension/vector.control")
    (folder / ".complete").touch()
    return folder / "bin"


@pytest.fixture
def env(tmp_path):
    return {"PATH": str(tmp_path / "path/bin"), "FLOWBUS_CACHE_DIR": str(tmp_path / "my cache")}


async def test_a_setting_comes_before_path(tmp_path, env):
    on_path = script(tmp_path / "path/bin/nats-server")
    chosen = script(tmp_path / "my choice/nats-server")
    assert await find_nats(Programs(env)) == on_path
    for value in (chosen, chosen.parent):
        assert await find_nats(Programs({**env, "FLOWBUS_NATS_BIN": str(value)})) == chosen
    with pytest.raises(StackError, match="FLOWBUS_NATS_BIN is /nowhere"):
        await find_nats(Programs({**env, "FLOWBUS_NATS_BIN": "/nowhere"}))


async def test_pgvector_is_preferred_within_the_datas_major_version(tmp_path, env):
    plain = postgres_build(tmp_path / "path", 91, pgvector=False)
    cached = postgres_build(tmp_path / "my cache/postgresql", 92, pgvector=True)
    assert (await find_postgres(Programs(env))).has_pgvector
    assert (await find_postgres(Programs(env), 91)).bin == plain
    assert (await find_postgres(Programs(env), 92)).bin == cached
    with pytest.raises(StackError, match=r"made by PostgreSQL 91.*names version 92"):
        await find_postgres(Programs({**env, "FLOWBUS_POSTGRES_BIN": str(cached)}), 91)


async def test_a_plain_postgres_will_do_when_nothing_can_be_installed(tmp_path, env):
    postgres_build(tmp_path / "path", 91, pgvector=False)
    assert (await find_postgres(Programs(env))).bin.is_dir()
    with pytest.raises(
        StackError, match=r"apt-get install postgresql-93|brew install postgresql@93"
    ):
        await find_postgres(Programs(env), 93)


async def test_callers_that_race_install_once_and_never_see_half_of_it(env):
    installs = []

    async def install(folder):
        installs.append(folder)
        folder.mkdir()
        await asyncio.sleep(0.05)
        if len(installs) == 1:
            raise StackError("the network went away")
        (folder / "program").touch()

    failure, *folders = await asyncio.gather(
        *(Programs(env).fill("tool", install) for _ in range(4)), return_exceptions=True
    )
    assert isinstance(failure, StackError)
    assert len(installs) == 2
    assert all((folder / "program").exists() for folder in folders)


async def test_a_server_that_cannot_start_shows_its_log(tmp_path):
    with pytest.raises(StackError, match="no_such_setting"):
        await NatsServer(tmp_path, config="no_such_setting: 1").start()


async def test_a_paused_child_ends_when_its_parent_is_killed(tmp_path):
    parent_code = """
import os, pathlib, signal
from flowbus_cli.stack.process import Process
child = Process("child", ["sleep", "600"], log=pathlib.Path("log"))
child.pause()
print(child.pid, flush=True)
signal.pause()
"""
    with subprocess.Popen(
        [sys.executable, "-c", parent_code], cwd=tmp_path, stdout=subprocess.PIPE
    ) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        os.kill(parent.pid, signal.SIGKILL)
    await eventually(lambda: not alive(child))
