import pytest

from flowbus import BadRequest
from flowbus_cli import environment
from flowbus_runtime import ServiceSettings


@pytest.fixture
def file(tmp_path, monkeypatch):
    """A settings file, beside a local stack."""
    (tmp_path / "env").write_text("FLOWBUS_NATS_URL=local\nFLOWBUS_DATABASE_URL=local\n")
    monkeypatch.setenv("FLOWBUS_DIR", str(tmp_path))
    return tmp_path / "settings.toml"


def test_a_file_that_names_no_deployment_is_laid_over_the_local_stack(file, monkeypatch):
    file.write_text('drain_seconds = 60\ndatabase_url = "mine"\n')
    named = environment.settings(ServiceSettings, "executor", file)
    assert (named.nats_url.get_secret_value(), named.drain_seconds) == ("local", 60)
    assert named.database_url.get_secret_value() == "mine"
    monkeypatch.setenv("FLOWBUS_SETTINGS_FILE", str(file))
    assert environment.settings(ServiceSettings) == named


def test_another_deployment_takes_nothing_from_the_local_stack(file):
    file.write_text('[executor]\nnats_url = "elsewhere"\n')
    with pytest.raises(BadRequest, match="database_url is required"):
        environment.settings(ServiceSettings, "executor", file)
    with pytest.raises(BadRequest, match="database_url is required"):
        environment.settings(ServiceSettings, flags={"nats_url": "elsewhere"})
