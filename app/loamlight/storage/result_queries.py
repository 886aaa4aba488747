"""Queries for individual results across batches: by id, by sample id, or after a cursor."""

import re
import time
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, func, select, tuple_, update

from loamlight.core.errors import LoamlightError, NotFoundError
from loamlight.storage.batch_reader import (
    RESULT_COLUMNS,
    AnyRow,
    build_sample_id_condition,
    convert_row_to_header,
    convert_row_to_result,
)
from loamlight.storage.database import Database
from loamlight.storage.records import LoggedResult
from loamlight.storage.tables import batches, result_scans, results, scans

CURSOR_PATTERN = r"^(\d{1,18}-\d{1,9})?$"
"""A cursor is empty, or SEQUENCE-POSITION: a batch's sequence number and the position of the next result in it."""

_SEQUENCE_LOCK_KEY = 0x10A3_5E9
_RESULTS_WITH_BATCHES_QUERY = select(*RESULT_COLUMNS, results.c.position, batches).join_from(results, batches)


class ResultQueries:
    """Reads the results of finished batches, each with its batch's header."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_results_for_sample(self, sample_id: str, before_id: str | None, limit: int) -> list[LoggedResult]:
        """List up to `limit` of a sample's results that are older than the result `before_id`, newest first."""
        query = _RESULTS_WITH_BATCHES_QUERY.where(build_sample_id_condition(sample_id), batches.c.complete)
        if before_id:
            query = query.where(results.c.id < before_id)
        with self._database.connect() as connection:
            rows = connection.execute(query.order_by(results.c.id.desc()).limit(limit)).all()
            return _build_logged_results(connection, rows)

    def get_result(self, result_id: str) -> LoggedResult:
        """Return a result, or raise `NotFoundError`."""
        query = _RESULTS_WITH_BATCHES_QUERY.where(results.c.id == result_id, batches.c.complete)
        with self._database.connect() as connection:
            if rows := connection.execute(query).all():
                return _build_logged_results(connection, rows)[0]
        raise NotFoundError(f"There is no result {result_id!r}.")

    def list_results_since(self, cursor: str, limit: int) -> tuple[list[LoggedResult], str]:
        """Return up to `limit` results after `cursor`, and the next cursor. An empty `cursor` starts at the first."""
        cursor = cursor or "0-0"
        if not re.fullmatch(CURSOR_PATTERN, cursor):
            raise LoamlightError(f"The cursor {cursor[:100]!r} is invalid. Use a cursor that Loamlight returned.")
        self._assign_sequence_numbers(limit)
        sequence, position = map(int, cursor.split("-"))
        next_batch_ids = (
            select(batches.c.id).where(batches.c.sequence >= sequence).order_by(batches.c.sequence).limit(limit + 1)
        )
        query = (
            # These bounds on the batches and positions only reduce the number of rows to sort.
            _RESULTS_WITH_BATCHES_QUERY.where(batches.c.id.in_(next_batch_ids), results.c.position < position + limit)
            .where(tuple_(batches.c.sequence, results.c.position) >= (sequence, position))
            .order_by(batches.c.sequence, results.c.position)
            .limit(limit)
        )
        with self._database.connect() as connection:
            rows = connection.execute(query).all()
            next_cursor = f"{rows[-1].sequence}-{rows[-1].position + 1}" if rows else cursor
            return _build_logged_results(connection, rows), next_cursor

    def _assign_sequence_numbers(self, limit: int) -> None:
        """Assign increasing sequence numbers to up to `limit` finished batches that have none.

        Ids and timestamps are assigned before the commit, so a cursor based on them could skip a slow batch. Sequence
        numbers are assigned after the commit, by one reader at a time. They are at least the current time in
        microseconds, so the number of a deleted batch is never reused.
        """
        unnumbered_query = select(batches.c.id).where(batches.c.sequence.is_(None), batches.c.complete)
        with self._database.begin_locked_transaction(_SEQUENCE_LOCK_KEY) as connection:
            batch_ids = connection.scalars(unnumbered_query.order_by(batches.c.id).limit(limit)).all()
            if not batch_ids:
                return
            now_microseconds = time.time_ns() // 1000
            max_sequence = connection.scalar(select(func.max(batches.c.sequence))) or 0
            assignments = [
                {"batch_id": batch_id, "sequence": sequence}
                for sequence, batch_id in enumerate(batch_ids, max(now_microseconds, max_sequence + 1))
            ]
            connection.execute(update(batches).where(batches.c.id == bindparam("batch_id")), assignments)


def _build_logged_results(connection: Connection, rows: Sequence[AnyRow]) -> list[LoggedResult]:
    """Convert rows of `_RESULTS_WITH_BATCHES_QUERY`, and add each result's earliest scan time and superseding id."""
    result_ids = [row.result_id for row in rows]
    scan_time_query = (
        select(result_scans.c.result_id, func.min(scans.c.scanned_at))
        .join(scans)
        .where(result_scans.c.result_id.in_(result_ids))
        .group_by(result_scans.c.result_id)
    )
    scan_times = dict(connection.execute(scan_time_query).all())
    superseding_ids = _find_superseding_ids(connection, result_ids)
    return [
        {
            **convert_row_to_result(row),
            **convert_row_to_header(row),
            "scanned_at": scan_times.get(row.result_id),
            "superseded_by": superseding_ids.get(row.result_id),
        }
        for row in rows
    ]


def _find_superseding_ids(connection: Connection, result_ids: list[str]) -> dict[str, str]:
    """Map each of `result_ids` that has a newer result for the same scans to the id of the newest.

    Two results have the same scans if they share a stored scan, or if they are in different batches and have the same
    sample key and checksum.
    """
    newer_results = results.alias()
    newer_links = result_scans.alias()
    reprediction_query = (
        select(result_scans.c.result_id, func.max(newer_results.c.id))
        .join_from(result_scans, newer_links, newer_links.c.scan_id == result_scans.c.scan_id)
        .join(newer_results, newer_results.c.id == newer_links.c.result_id)
        .where(result_scans.c.result_id.in_(result_ids), newer_results.c.id > result_scans.c.result_id)
        .group_by(result_scans.c.result_id)
    )
    has_same_key = newer_results.c.sample_key == results.c.sample_key
    has_same_checksum = newer_results.c.checksum == results.c.checksum
    reupload_query = (
        select(results.c.id, func.max(newer_results.c.id))
        .join_from(results, newer_results, has_same_key & has_same_checksum)
        .where(
            results.c.id.in_(result_ids),
            newer_results.c.id > results.c.id,
            newer_results.c.batch_id != results.c.batch_id,
        )
        .group_by(results.c.id)
    )
    superseding_ids: dict[str, str] = {}
    for query in (reprediction_query, reupload_query):
        finished_query = query.join(batches, batches.c.id == newer_results.c.batch_id).where(batches.c.complete)
        for result_id, newer_id in connection.execute(finished_query):
            superseding_ids[result_id] = max(newer_id, superseding_ids.get(result_id, ""))
    return superseding_ids
