"""The configurations that `loamlight serve` rejects before it listens."""

import gc

import pytest


@pytest.fixture(autouse=True)
def disabled_server(monkeypatch):
    """Fails the test before a port is opened if a configuration is accepted."""
    monkeypatch.setattr("uvicorn.Config", lambda *_, **__: pytest.fail("`serve` accepted the configuration."))
    yield
    # `serve` disables garbage collection during start-up, and an error leaves it disabled.
    gc.enable()


def test_rejects_non_loopback_host_without_api_key(local_cli):
    result = local_cli.run("serve", "--host", "0.0.0.0")
    assert result.exit_status == 2
    assert "LOAMLIGHT_API_KEY" in result.stderr


def test_rejects_multiple_workers_with_sqlite(local_cli, monkeypatch):
    monkeypatch.setenv("LOAMLIGHT_WORKERS", "2")
    result = local_cli.run("serve")
    assert result.exit_status == 2
    assert "needs Linux, Postgres" in result.stderr
