"""Opening and migrating the database."""

import socket

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from loamlight.core.errors import LoamlightError
from loamlight.storage import tables
from loamlight.storage.database import Database


def test_migrations_create_declared_schema(client_per_database):
    with client_per_database.service.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.schema) == []


def test_rejects_database_of_newer_revision(client_per_database):
    database = client_per_database.service.database
    with database.begin_transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(LoamlightError, match="newer Loamlight"):
        database.migrate()


def test_connection_error_omits_password():
    # A port that is bound but not listening rejects connections, and no other process can take it.
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        _, port = reserved_socket.getsockname()
        with pytest.raises(LoamlightError, match="cannot be opened") as error_info:
            Database(f"postgresql://lab:s3cret@127.0.0.1:{port}/log").migrate()
    assert "s3cret" not in str(error_info.value)
