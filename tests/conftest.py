"""Fixtures for all tests: an isolated environment, databases, in-process clients and a server."""

import os
from contextlib import ExitStack, closing
from functools import partial

import pytest
from fastapi.testclient import TestClient
from hypothesis import settings

from loamlight.api.application import create_app
from loamlight.service.container import ServiceContainer
from loamlight.service.settings import Settings
from tests.support.environment import REFERENCE_DATA_DIRECTORY, require_dependency
from tests.support.servers import PostgresServer, find_postgres_bin_directory, run_server

# Test workers run in parallel, and PyTorch's own threads would compete with them. It is imported after this module.
os.environ.setdefault("OMP_NUM_THREADS", "1")

DATABASE_KINDS = ["sqlite", "postgres"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Run the slowest directories first, so that no worker is left with a long file at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/training/", "tests/system/", "tests/web/")))


def isolate_environment(monkeypatch, directory):
    """Remove the user's LOAMLIGHT_* settings, and keep the default database and state in `directory`."""
    for name in [name for name in os.environ if name.startswith("LOAMLIGHT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(directory / "state"))
    monkeypatch.setenv("LOAMLIGHT_DATABASE_URL", f"sqlite:///{directory / 'log.db'}")


def start_client(stack, **options):
    """Start a service in this process with the settings `options`, and return a client for it. `stack` closes both."""
    service = stack.enter_context(closing(ServiceContainer(Settings(**options), preload_models=False)))
    client = stack.enter_context(TestClient(create_app(service), base_url="http://127.0.0.1"))
    client.service = service
    return client


@pytest.fixture(scope="module", autouse=True)
def isolated_module_environment(tmp_path_factory):
    """Isolates module- and class-scoped fixtures, which run before `isolated_environment`."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate_environment(monkeypatch, tmp_path_factory.mktemp("module"))
        yield


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    isolate_environment(monkeypatch, tmp_path)


@pytest.fixture(scope="session")
def reference_data_directory():
    require_dependency(REFERENCE_DATA_DIRECTORY.is_dir(), "the reference data, in the directory REFERENCE_DATA")
    return REFERENCE_DATA_DIRECTORY


@pytest.fixture(scope="session")
def postgres():
    bin_directory = require_dependency(find_postgres_bin_directory(), "Postgres's server binaries")
    with closing(PostgresServer(bin_directory)) as server:
        yield server


@pytest.fixture(params=DATABASE_KINDS)
def database_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").create_database()
    return f"sqlite:///{tmp_path / 'log.db'}"


@pytest.fixture
def client_factory():
    """A function from settings to a client of a new service. By default, a test's services share a SQLite database."""
    with ExitStack() as stack:
        yield partial(start_client, stack)


@pytest.fixture
def client(client_factory):
    return client_factory()


@pytest.fixture
def client_per_database(client_factory, database_url):
    """A client, once for each kind of database."""
    return client_factory(database_url=database_url)


@pytest.fixture(scope="module")
def shared_client_factory(tmp_path_factory):
    """As `client_factory`, for fixtures that several tests share. By default, each service gets a new database."""
    with ExitStack() as stack:

        def start_shared_client(**options):
            options.setdefault("database_url", f"sqlite:///{tmp_path_factory.mktemp('database') / 'log.db'}")
            return start_client(stack, **options)

        yield start_shared_client


@pytest.fixture(scope="module")
def shared_client(shared_client_factory):
    """A client that a module's tests share. A test that needs an empty database uses `client` instead."""
    return shared_client_factory()


@pytest.fixture(scope="module", params=DATABASE_KINDS)
def database_url_factory(request, tmp_path_factory):
    """A function that returns the URL of a new, empty database, once for each kind of database."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").create_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database') / 'log.db'}"


@pytest.fixture(scope="module")
def shared_client_per_database(shared_client_factory, database_url_factory):
    """A client that a module's tests share, once for each kind of database."""
    return shared_client_factory(database_url=database_url_factory())


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    with run_server(f"sqlite:///{tmp_path_factory.mktemp('server') / 'log.db'}") as process:
        yield process.url
