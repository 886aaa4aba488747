"""Fast inserts into several tables. On Postgres, row-by-row inserts would take longer than the model's inference."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import count
from typing import Any

import orjson
from sqlalchemy import JSON, Connection, Insert, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError

from loamlight.storage.tables import grids

TableInserts = list[tuple[Table, list[dict[str, Any]]]]
"""Tables and their new rows, with referenced tables first. Each row has every column of its table."""

_MIN_ROWS_FOR_COPY = 33
"""On Postgres, COPY replaces the single INSERT statement if any table has at least this many new rows."""

_POSTGRES_TYPE_NAMES = {"VARCHAR": "varchar", "TIMESTAMP": "timestamptz", "DOUBLE": "float8", "BIGINT": "int8"}


def fits_one_statement(inserts: TableInserts) -> bool:
    """Return whether Postgres receives `inserts` as one statement, which takes one round trip and no transaction."""
    return all(len(rows) < _MIN_ROWS_FOR_COPY for _, rows in inserts)


def execute_inserts(connection: Connection, inserts: TableInserts) -> None:
    """Insert the rows, skipping rows of `grids` that already exist. Driver errors are raised as SQLAlchemy's."""
    inserts = [(table, rows) for table, rows in inserts if rows]
    if connection.dialect.name == "sqlite":
        for table, rows in inserts:
            connection.execute(_build_sqlite_insert(table), rows)
    else:
        _execute_postgres_inserts(connection, inserts)


def _execute_postgres_inserts(connection: Connection, inserts: TableInserts) -> None:
    import psycopg

    driver_connection = connection.connection.driver_connection
    assert isinstance(driver_connection, psycopg.Connection)
    try:
        with psycopg.RawCursor(driver_connection) as cursor:
            if fits_one_statement(inserts):
                # Postgres checks the foreign keys at the end of the statement.
                statement = _build_postgres_insert(tuple((table, len(rows)) for table, rows in inserts))
                values = [value for table, rows in inserts for row in rows for value in _serialize_row(table, row)]
                cursor.execute(statement, values, prepare=True)
                return
            for table, rows in inserts:
                # COPY has no ON CONFLICT clause, which `grids` needs.
                if table is grids:
                    for row in rows:
                        cursor.execute(_build_postgres_insert(((table, 1),)), _serialize_row(table, row))
                    continue
                with cursor.copy(f"COPY {_format_target(table)} FROM STDIN (FORMAT BINARY)".encode()) as copy:
                    # The binary format of `json` is that of `text`.
                    copy.set_types(["text" if name == "json" else name for name in _list_postgres_types(table)])
                    for row in rows:
                        copy.write_row(_serialize_row(table, row))
    except psycopg.Error as error:
        raise DBAPIError.instance(None, None, error, psycopg.Error) from error


@cache
def _build_sqlite_insert(table: Table) -> Insert:
    return sqlite.insert(table).on_conflict_do_nothing() if table is grids else table.insert()


@cache
def _list_columns(table: Table) -> list[tuple[str, bool]]:
    """List each column's name and whether its type is JSON."""
    return [(str(column.name), isinstance(column.type, JSON)) for column in table.columns]


@cache
def _list_postgres_types(table: Table) -> list[str]:
    """List each column's Postgres type name, without its length or collation."""
    type_names = []
    for column in table.columns:
        declaration = column.type.compile(postgresql.dialect())  # type: ignore[no-untyped-call]
        keyword = declaration.replace("(", " ").split()[0]
        type_names.append(_POSTGRES_TYPE_NAMES.get(keyword, keyword.lower()))
    return type_names


def _format_target(table: Table) -> str:
    """Format `table (column, ...)` for an INSERT or COPY statement."""
    return f"{table.name} ({', '.join(name for name, _ in _list_columns(table))})"


def _serialize_row(table: Table, row: dict[str, Any]) -> Sequence[Any]:
    """Return the row's values in column order, with JSON columns encoded as text."""
    return [
        orjson.dumps(row[name]).decode() if is_json and row[name] is not None else row[name]
        for name, is_json in _list_columns(table)
    ]


@lru_cache(maxsize=256)
def _build_postgres_insert(row_counts: tuple[tuple[Table, int], ...]) -> bytes:
    """Build one statement that inserts into every table of `row_counts`, with a common table expression for each.

    It takes one round trip. SQLAlchemy's inserts in a transaction have 30% less throughput and 50% more latency.
    """
    parameter_numbers = count(1)
    expressions = []
    for index, (table, row_count) in enumerate(row_counts):
        value_lists = []
        for _ in range(row_count):
            placeholders = (f"${next(parameter_numbers)}::{type_name}" for type_name in _list_postgres_types(table))
            value_lists.append(f"({', '.join(placeholders)})")
        conflict_clause = " ON CONFLICT DO NOTHING" if table is grids else ""
        expressions.append(
            f"part{index} AS (INSERT INTO {_format_target(table)} VALUES {', '.join(value_lists)}{conflict_clause})"
        )
    return f"WITH {', '.join(expressions)} SELECT".encode()
