"""Empty databases for the module-scoped fixtures of the storage tests."""

import pytest


@pytest.fixture(scope="module")
def empty_database_client_factory(shared_client_factory, database_url_factory):
    """A function from settings to a client of a new service on an empty database, once for each kind of database."""
    return lambda **settings: shared_client_factory(database_url=database_url_factory(), **settings)
