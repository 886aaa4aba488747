"""Command runners for the in-process backend and the HTTP backend."""

import pytest

from tests.support.command_runner import CommandRunner


@pytest.fixture(scope="module", params=["in process", "--url"])
def cli_factory(request, tmp_path_factory):
    """A function that returns a runner in a new directory, once for each backend. Runners share the HTTP server."""
    server_url = request.getfixturevalue("server_url") if request.param == "--url" else None
    return lambda: CommandRunner(tmp_path_factory.mktemp("cli"), server_url)


@pytest.fixture
def local_cli(tmp_path):
    """A runner with the in-process backend only."""
    return CommandRunner(tmp_path)
