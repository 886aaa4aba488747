"""Server processes for tests and benchmarks: Postgres, and `loamlight serve`."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psycopg

LOAMLIGHT_EXECUTABLE = str(Path(sys.executable).with_name("loamlight"))

_CONDITION_TIMEOUT_SECONDS = 45
_STARTUP_TIMEOUT_SECONDS = 90
_POLL_INTERVAL_SECONDS = 0.02


def find_free_port():
    """Return a TCP port that is unused on the loopback interface."""
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        return probe_socket.getsockname()[1]


def find_postgres_bin_directory():
    """Return the directory of Postgres's server binaries, from PATH or Debian's location, or None."""
    if initdb_path := shutil.which("initdb"):
        return Path(initdb_path).resolve().parent
    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return debian_paths[-1].parent if debian_paths else None


class PostgresServer:
    """A Postgres cluster in a temporary directory, on a loopback port. Construction starts it."""

    def __init__(self, bin_directory):
        self.bin_directory = bin_directory
        self.port = find_free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="loamlight-pg-"))
        # Postgres does not run as root.
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        self.user = "nobody" if is_root else None
        if self.user:
            shutil.chown(self.directory, self.user)
        self.run_program("initdb", "-D", "data", "-U", "loamlight", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def run_program(self, program, *arguments):
        """Run one of Postgres's binaries in `directory`. Raise `CalledProcessError` if it fails."""
        command = [self.bin_directory / program, *arguments]
        subprocess.run(command, cwd=self.directory, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        """Start the server, and wait until it accepts connections."""
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self.run_program("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        """Stop the server without a clean shutdown, as in a crash."""
        self.run_program("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def create_database(self):
        """Create an empty database, and return its URL."""
        database_name = f"test_{uuid.uuid4().hex}"
        server_url = f"postgresql://loamlight@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {database_name}")
        return f"{server_url}/{database_name}"

    def close(self):
        """Stop the server and delete its directory."""
        self.stop()
        shutil.rmtree(self.directory)


def build_environment(**settings):
    """Return this process's environment, with its LOAMLIGHT_* variables replaced by `settings`."""
    inherited_variables = {name: value for name, value in os.environ.items() if not name.startswith("LOAMLIGHT_")}
    return inherited_variables | {f"LOAMLIGHT_{name.upper()}": str(value) for name, value in settings.items()}


def list_worker_pids(pid):
    """Return the ids of the child processes that the main thread of process `pid` started. Requires Linux."""
    return [int(child_pid) for child_pid in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def wait_until(condition):
    """Poll `condition` until it returns a truthy value. Raise `AssertionError` on a timeout."""
    deadline = time.monotonic() + _CONDITION_TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"The condition is still false after {_CONDITION_TIMEOUT_SECONDS} s."
        time.sleep(_POLL_INTERVAL_SECONDS)


def wait_until_ready(url, process):
    """Poll `url` until it returns a 2xx status. Raise `RuntimeError` on a timeout, or if `process` exits."""
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    with httpx2.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                if client.get(url).is_success:
                    return
            time.sleep(_POLL_INTERVAL_SECONDS)
    raise RuntimeError(f"{process.args} did not become ready at {url} (exit status {process.returncode}).")


@contextmanager
def run_server(
    database_url, command=LOAMLIGHT_EXECUTABLE, port=None, cwd=None, log_file=subprocess.DEVNULL, **settings
):
    """Run `command serve` with `settings`, and yield its `Popen` once it is ready, with the base URL as `url`.

    `log_file` receives stdout and stderr. On exit, send SIGTERM and wait for the process.
    """
    port = port or find_free_port()
    arguments = [command, "serve", "--port", str(port)]
    environment = build_environment(database_url=database_url, **settings)
    with subprocess.Popen(arguments, env=environment, cwd=cwd, stdout=log_file, stderr=log_file) as process:
        process.url = f"http://127.0.0.1:{port}"
        try:
            wait_until_ready(f"{process.url}/readyz", process)
            yield process
        finally:
            process.terminate()
