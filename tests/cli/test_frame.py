import importlib
import json
import os
import pkgutil
import subprocess
import sys

import pytest
import typer

from flowbus import BadRequest
from flowbus.messages.base import Confirmation
from flowbus_cli import commands
from flowbus_cli.arguments import json_object
from flowbus_cli.output import PENDING, Output
from tests.support import Cli


def test_help_loads_no_command_and_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "flowbus_cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "dead-letters" in done.stdout
    assert not imported & {"flowbus", "flowbus_cli.commands.run", "pydantic", "nats", "rich"}


async def test_with_no_deployment_a_command_says_how_to_get_one():
    done = await Cli()("runs", "list", "--json", status=1)
    assert done.json()["error"]["code"] == "unavailable"
    assert done.stderr.count("\n") == 1
    assert "flowbus up" in done.stderr


def test_users_text_stays_text(capsys):
    hostile = "[bold red]x[/] :smile: \x1b[2J\x9b\r" + "长" * 300
    Output().table(["name"], [[hostile]])
    Output().line(hostile)
    shown = "[bold red]x[/] :smile: \\u001b[2J\\u009b\\u000d" + "长" * 300
    assert capsys.readouterr().out.splitlines() == ["NAME", shown, shown]


def test_a_pending_change_has_a_status_of_its_own(capsys):
    with pytest.raises(typer.Exit) as exit:
        Output().confirmation(Confirmation(revision=7, applied=["one"], pending=["two"]))
    printed = capsys.readouterr()
    assert exit.value.exit_code == PENDING == 3
    assert "confirmed by one" in printed.out
    assert "pending on two" in printed.err


def test_json_is_read_from_a_file_as_people_save_it(tmp_path):
    file = tmp_path / "my input.json"
    file.write_bytes('\ufeff{\r\n"ticket": "发票"\r\n}\r\n'.encode())
    assert json_object(f"@{file}", "the input") == {"ticket": "发票"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"a": "é"}'.encode("cp1252"), "not UTF-8"),
        ('{"a": 1}'.encode("utf-16"), "not UTF-8"),
        ('{"a": 1}'.encode("utf-16-le"), "UTF-16"),
        (b"", "not valid JSON"),
        (b"[1]", "expected a JSON object"),
        (b'{"a": 1, "a": 2}', "appears twice"),
        (b"[" * 100_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    file = tmp_path / "input.json"
    file.write_bytes(content)
    with pytest.raises(BadRequest, match=f"input.json.*{cause}"):
        json_object(f"@{file}", "the input")


def test_output_is_utf_8_in_any_locale():
    code = "import atexit, flowbus_cli.main as m; atexit.register(print, '\\u957f'); m.main()"
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [sys.executable, "-c", code, "--version"], env=ascii_only, capture_output=True, check=True
    )
    assert done.stdout.decode().endswith("长\n")


def test_no_command_has_help_that_its_module_would_hide():
    for found in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        command = getattr(importlib.import_module(found.name), "command", None)
        assert command is None or command.__doc__ is None, found.name


async def test_every_kind_of_failure_is_json_when_that_is_asked_for(quick_cli, tmp_path):
    async def error(*arguments):
        return (await quick_cli(*arguments, "--json", status=1)).json()["error"]

    assert (await error("prompts", "get", "a b"))["code"] == "bad_request"
    assert (await error("bootstrap"))["code"] == "bad_request"
    (tmp_path / "large.json").write_text(json.dumps({"key": "x" * 1_000_000}))
    large = await error("call", "prompts.get", f"@{tmp_path / 'large.json'}")
    assert large["reason"] == "too_large"

    (tmp_path / "hello.md").write_text("Hello")
    await quick_cli("apply", tmp_path / "hello.md")
    assert "hello.md" in (await error("export", tmp_path / "hello.md"))["message"]
