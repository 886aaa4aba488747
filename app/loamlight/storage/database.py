"""Connections, transactions and schema migrations for Postgres and SQLite."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import orjson
from sqlalchemy import Connection, Engine, create_engine, event, func, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError, DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry

from loamlight.core.errors import LoamlightError
from loamlight.core.resources import MIGRATIONS_DIRECTORY
from loamlight.storage.bulk_insert import TableInserts, execute_inserts, fits_one_statement

MAX_CONNECTIONS = 15
"""The maximum number of Postgres connections that one process opens."""

_MAX_IDLE_CONNECTIONS = 5
_MAX_SECONDS_WITHOUT_PING = 0.1

# Keys of Postgres advisory locks.
_MIGRATION_LOCK_KEY = 0x10A3_11647
_SCANS_LOCK_KEY = 0x10A3_5CA25

_INVALID_URL_MESSAGE = "LOAMLIGHT_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."


class Database:
    """A thread-safe connection pool for a Postgres database or an SQLite file."""

    def __init__(self, url: str, max_connections: int = MAX_CONNECTIONS) -> None:
        self._engine = _create_engine(url, max_connections)
        self.is_sqlite = self._engine.dialect.name == "sqlite"
        # SQLite allows one writer at a time. A lock wakes waiters promptly and fairly; SQLite's busy handler polls.
        self._write_lock: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()
        # Large writes take this lock first, so that a small write waits for at most one large write.
        self._bulk_write_lock: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()

    def __str__(self) -> str:
        """Return the SQLite file's path, or the Postgres URL without its password and query."""
        if self.is_sqlite:
            return str(self._engine.url.database)
        return self._engine.url.set(query={}).render_as_string(hide_password=True)

    def connect(self) -> Connection:
        """Check out a pooled connection in autocommit mode."""
        return self._engine.connect()

    @contextmanager
    def begin_transaction(self) -> Iterator[Connection]:
        """Begin a write transaction, which is durably committed when the `with` block ends without an exception."""
        with self._write_lock, self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            yield connection

    @contextmanager
    def begin_locked_transaction(self, lock_key: int, *, shared: bool = False) -> Iterator[Connection]:
        """Begin a transaction that holds the advisory lock `lock_key`. On SQLite, every transaction is exclusive."""
        with self.begin_transaction() as connection:
            if not self.is_sqlite:
                acquire_lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
                connection.execute(select(acquire_lock(lock_key)))
            yield connection

    def begin_shared_scans_transaction(self, *, exclusive: bool) -> AbstractContextManager[Connection]:
        """Begin a transaction that adds or removes references to scans that several batches may share.

        One that deletes scans must be `exclusive`, or it would miss references that others are adding or removing.
        """
        return self.begin_locked_transaction(_SCANS_LOCK_KEY, shared=not exclusive)

    def insert(self, inserts: TableInserts) -> None:
        """Insert and commit the rows atomically."""
        is_small = fits_one_statement(inserts)
        needs_transaction = self.is_sqlite or not is_small
        with (
            nullcontext() if is_small else self._bulk_write_lock,
            self.begin_transaction() if needs_transaction else self._engine.connect() as connection,
        ):
            execute_inserts(connection, inserts)

    def migrate(self, revision: str = "head") -> None:
        """Upgrade the schema to `revision`. A lock serialises replicas that start at the same time.

        Raises `LoamlightError` if the database cannot be opened or has a newer schema.
        """
        target_revision = _find_head_revision() if revision == "head" else revision
        try:
            with self.begin_locked_transaction(_MIGRATION_LOCK_KEY) as connection:
                if _read_current_revision(connection) != target_revision:
                    self._upgrade_schema(connection, revision)
        except DBAPIError as error:
            raise LoamlightError(f"The database at {self} cannot be opened: {error.orig}") from None

    def _upgrade_schema(self, connection: Connection, revision: str) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
        try:
            command.upgrade(config, revision)
        except CommandError as error:
            raise LoamlightError(f"The database at {self} is from a newer Loamlight; upgrade. {error}") from None

    def close(self) -> None:
        """Close the pooled connections."""
        self._engine.dispose()


def _find_head_revision() -> str:
    """Return the latest revision number from the file names. Importing Alembic for it would add 7% to startup time."""
    return max(path.name[:4] for path in MIGRATIONS_DIRECTORY.glob("versions/[0-9]*.py"))


def _read_current_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


def _create_engine(url: str, max_connections: int) -> Engine:
    try:
        parsed_url = make_url(url)
    except (ArgumentError, ValueError):
        raise LoamlightError(_INVALID_URL_MESSAGE) from None
    options: dict[str, Any] = {
        "json_serializer": lambda value: orjson.dumps(value).decode(),
        "json_deserializer": orjson.loads,
        "hide_parameters": True,
    }
    if parsed_url.get_backend_name() in ("postgres", "postgresql"):
        # libpq takes `connect_timeout` in seconds and `tcp_user_timeout` in milliseconds.
        default_timeouts = {"connect_timeout": "3", "tcp_user_timeout": "15000"}
        parsed_url = parsed_url.set(drivername="postgresql+psycopg", query=default_timeouts | dict(parsed_url.query))
        pool_size = min(_MAX_IDLE_CONNECTIONS, max_connections)
        engine = create_engine(
            parsed_url,
            pool_size=pool_size,
            max_overflow=max_connections - pool_size,
            pool_timeout=10,
            pool_use_lifo=True,
            **options,
        )
        event.listen(engine, "do_connect", _connect_to_postgres)
        event.listen(engine, "checkout", _ping_idle_connection)
        return engine
    if parsed_url.get_backend_name() != "sqlite" or parsed_url.database in (None, "", ":memory:"):
        raise LoamlightError(_INVALID_URL_MESSAGE)
    engine = create_engine(parsed_url, connect_args={"timeout": 30}, **options)
    event.listen(engine, "connect", _configure_sqlite_connection)
    return engine


def _connect_to_postgres(_dialect: object, _record: object, args: list[Any], kwargs: dict[str, Any]) -> object:
    from loamlight.storage.connection_timeout import HealthCheckedConnection

    return HealthCheckedConnection.connect(*args, autocommit=True, **kwargs)


def _ping_idle_connection(connection: Any, record: ConnectionPoolEntry, _proxy: object) -> None:
    """Ping a connection whose last checkout was over `_MAX_SECONDS_WITHOUT_PING` ago, in case Postgres has restarted.

    SQLAlchemy's `pool_pre_ping` pings on every checkout, which adds 7% to the latency of a single prediction.
    """
    now = time.monotonic()
    seconds_since_checkout = now - record.info.get("checkout_time", now)
    record.info["checkout_time"] = now
    if seconds_since_checkout > _MAX_SECONDS_WITHOUT_PING:
        try:
            connection.execute("")
        except connection.Error as error:
            raise DisconnectionError from error


def _configure_sqlite_connection(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
