import os
import signal
from contextlib import contextmanager

import httpx
import psutil
import pytest

import flowbus
from flowbus_cli.environment import read_env_file
from flowbus_cli.stack.process import Process
from flowbus_cli.stack.replica import FLOWBUS
from tests.support import Cli, add_instance, alive, eventually, publish_flow


@contextmanager
def up(directory, *flags, env=None):
    command = [*FLOWBUS, "up", "--dir", directory, "--free-ports", *flags]
    log = directory.with_name("up.log")
    process = Process("up", command, log=log, env={**os.environ, **(env or {})})
    try:
        yield process
    finally:
        process.kill()


async def ready(process, directory):
    await process.until_logged("Flowbus is ready")
    return read_env_file(directory / "env"), psutil.Process(process.pid).children(recursive=True)


async def test_a_stack_serves_stops_whole_and_keeps_its_data(tmp_path, provider):
    directory = tmp_path / "my stack"
    provider.script = "sorted"
    with up(directory, "--only", "config,executor,gateway") as first:
        variables, children = await ready(first, directory)
        assert (directory / "env").stat().st_mode & 0o777 == 0o600
        async with flowbus.connect(variables["FLOWBUS_NATS_URL"]) as bus:
            await add_instance(bus, provider, api_key="sk-kept")
            await publish_flow(bus)
        async with httpx.AsyncClient(trust_env=False) as http:
            headers = {"Authorization": f"Bearer {variables['FLOWBUS_API_KEY']}"}
            listed = await http.get(
                f"{variables['FLOWBUS_HTTP_URL']}/api/v1/flows", headers=headers
            )
        assert "triage" in listed.text
        second = await Cli()("up", "--dir", directory, "--free-ports", status=1)
        assert "already runs" in second.stderr

        await first.stop()
        assert first.returncode == 0
        assert not any(map(alive, children))
        assert not (directory / "env").exists()
        assert not any(secret in first.output() for secret in secrets_in(variables))

    # As from a shell that still has the first start's variables.
    with up(directory, "--only", "executor,config", env=variables) as again:
        _, children = await ready(again, directory)
        executor = next(it for it in children if it.cmdline()[-2:] == ["serve", "executor"])
        executor.kill()
        finds_the_stack = Cli({"FLOWBUS_DIR": str(directory)})
        assert (
            await finds_the_stack("run", "triage", "--instance", "scripted")
        ).stdout == "sorted\n"
        assert provider.requests[-1].api_key == "sk-kept"

        children = psutil.Process(again.pid).children(recursive=True)
        again.kill(signal.SIGKILL)
        await eventually(lambda: not any(map(alive, children)))


def secrets_in(variables):
    passwords = (httpx.URL(variables[f"FLOWBUS_{it}_URL"]).password for it in ("NATS", "DATABASE"))
    return [*passwords, variables["FLOWBUS_MASTER_KEY"], variables["FLOWBUS_API_KEY"]]


async def test_servers_given_by_url_are_used_and_left_running(tmp_path, own_deployment):
    urls = ("--nats-url", own_deployment.nats_url, "--database-url", own_deployment.database_url)
    with up(tmp_path / "stack", "--only", "config", *urls) as process:
        await ready(process, tmp_path / "stack")
        assert (await own_deployment.tenant("acme")).tenant == "acme"
        await process.stop()
    assert not (tmp_path / "stack/postgres").exists()
    assert own_deployment.nats_server.process.running


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--only", "exector"], {}, "no service 'exector'"),
        (["--only", "config"], {"FLOWBUS_NATS_BIN": "/nowhere"}, "FLOWBUS_NATS_BIN"),
    ],
)
async def test_a_stack_that_cannot_start_says_why(tmp_path, flags, env, cause):
    done = await Cli(env)("up", "--dir", tmp_path, "--free-ports", *flags, status=1)
    assert cause in done.stderr


async def test_settings_layer_as_file_then_variable_then_flag(tmp_path, own_deployment):
    await own_deployment.need()
    file = tmp_path / "my settings.toml"
    file.write_text(
        '\ufeffreplica_name = "file"\r\nhealth_port = 1\r\n[executor]\r\nrun_slots = 7\r\n'
    )
    env = {**os.environ, **own_deployment.variables}
    env |= {"FLOWBUS_HEALTH_PORT": "0", "FLOWBUS_REPLICA_NAME": "variable"}
    env |= {"FLOWBUS_LOG_LEVEL": "error"}  # which must not hide that it is ready
    command = [*FLOWBUS, "serve", "executor", "--settings", file, "--set", "replica-name=flag"]
    replica = Process("executor", command, log=tmp_path / "executor.log", env=env)
    try:
        await replica.until_logged('"event": "ready"')
        (lease,) = [
            it
            for it in await own_deployment.services["config"].leases.live()
            if it.service == "executor"
        ]
        assert lease.id.startswith("flag-")
        assert not lease.health_url.endswith(":1")
        assert "flowbus_slots 7.0" in httpx.get(f"{lease.health_url}/metrics", trust_env=False).text
    finally:
        replica.kill()
