"""Running the `loamlight` command in this process, from a fixture of any scope."""

import io
from collections import namedtuple
from contextlib import redirect_stderr, redirect_stdout

import pytest

from loamlight.cli.main import main

CommandResult = namedtuple("CommandResult", ["exit_status", "stdout", "stderr"])


class CommandRunner:
    """Runs commands in `directory`, which also holds their SQLite database and their state directory."""

    def __init__(self, directory, server_url=None):
        self.directory = directory
        self._backend_arguments = ["--url", server_url] if server_url else []

    def run(self, *arguments):
        """Run a command against the server if there is one, and otherwise with the in-process backend."""
        return self.run_locally(*arguments, *self._backend_arguments)

    def run_successfully(self, *arguments):
        """As `run`, and assert that the exit status is 0."""
        result = self.run(*arguments)
        assert result.exit_status == 0, result.stderr
        return result

    def run_locally(self, *arguments):
        """Run a command without adding `--url`."""
        # Some commands write bytes to `sys.stdout.buffer`.
        stdout = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        stderr = io.StringIO()
        with pytest.MonkeyPatch.context() as monkeypatch, redirect_stdout(stdout), redirect_stderr(stderr):
            monkeypatch.chdir(self.directory)
            monkeypatch.setenv("LOAMLIGHT_DATABASE_URL", f"sqlite:///{self.directory / 'log.db'}")
            monkeypatch.setenv("XDG_STATE_HOME", str(self.directory / "state"))
            exit_status = main(list(arguments))
        return CommandResult(exit_status, stdout.buffer.getvalue().decode(), stderr.getvalue())

    def write_files(self, content_by_path):
        """Write bytes to paths that are relative to `directory`, creating their parent directories."""
        for relative_path, content in content_by_path.items():
            path = self.directory / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
