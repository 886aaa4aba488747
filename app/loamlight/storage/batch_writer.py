"""Inserting batches into the prediction log, and deleting them."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, cast

from sqlalchemy import Connection, bindparam, delete, exists, func, select, update
from sqlalchemy.exc import IntegrityError

from loamlight.core.errors import ConflictError, NotFoundError
from loamlight.inference.prediction import ResultWithScans
from loamlight.inference.quality_flags import flag_quality_failures
from loamlight.inference.results import SampleResult, StatusCounts, count_statuses, get_result_sample_id
from loamlight.storage.bulk_insert import TableInserts, execute_inserts
from loamlight.storage.check_soils import CheckScan
from loamlight.storage.database import Database
from loamlight.storage.records import BatchHeader, BatchProgress
from loamlight.storage.scans import build_scan_inserts
from loamlight.storage.tables import batches, check_scans, idempotency_keys, pending_keys, result_scans, results, scans

RESULT_FIELDS = (
    "sample_id",
    "metadata",
    "status",
    "quantity",
    "messages",
    "predictions",
    "texture_class",
    "repeats",
    "range_nm",
)
"""The keys of `SampleResult` that are stored in `results` columns of the same name."""

MAX_SAMPLE_KEY_LENGTH = 200
"""The number of leading characters of a sample id that are stored in the indexed `sample_key` columns."""

_MAX_IDS_PER_STATEMENT = 5000
_MAX_UNFINISHED_HOURS = 6
_ABANDONED_BATCH_MESSAGE = (
    f"The batch was unfinished for more than {_MAX_UNFINISHED_HOURS} hours and was deleted as abandoned. Send it again."
)


class IdempotencyKey(NamedTuple):
    """A client's Idempotency-Key header, and a digest of the request that carried it."""

    value: str
    request_digest: str


@dataclass(frozen=True, slots=True)
class BatchChunk:
    """Results to commit together: a whole batch, or a part of one between `begin_batch` and `finish_batch`."""

    header: BatchHeader
    results_with_scans: list[ResultWithScans]
    start_position: int | None = None
    """The position of the chunk's first result in its batch. None if the chunk is the whole batch."""
    idempotency_key: IdempotencyKey | None = None
    check_scans: Sequence[CheckScan] = ()
    """The batch's scans of check soils. Stored only if the chunk is the whole batch."""

    @property
    def results(self) -> list[SampleResult]:
        return [item.result for item in self.results_with_scans]


class BatchWriter:
    """Writes and deletes batches, and tracks their idempotency keys."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def write_chunks(self, chunks: Sequence[BatchChunk]) -> None:
        """Commit `chunks` atomically.

        Raises `NotFoundError` if stored scans that they refer to were deleted, `ConflictError` if their unfinished
        batch was deleted, and `IntegrityError` if a whole batch's idempotency key is already stored.
        """
        inserts = _build_chunk_inserts(chunks)
        is_reprediction = any(
            item.scans[0].scan.stored_scan_id for chunk in chunks for item in chunk.results_with_scans[:1]
        )
        try:
            if is_reprediction:
                with self._database.begin_shared_scans_transaction(exclusive=False) as connection:
                    execute_inserts(connection, inserts)
            else:
                self._database.insert(inserts)
        except IntegrityError:
            if is_reprediction:
                raise NotFoundError("The batch was deleted while its scans were being predicted again.") from None
            if any(chunk.start_position is None for chunk in chunks):
                raise
            raise ConflictError(_ABANDONED_BATCH_MESSAGE) from None

    def begin_batch(self, header: BatchHeader, key: IdempotencyKey | None = None) -> None:
        """Insert an unfinished batch, which accepts chunks in any order and is hidden until `finish_batch`."""
        batch_row = _build_batch_row(header, count_statuses([]), is_complete=False)
        pending_key_rows = [{"batch_id": header["batch_id"], "key": key.value}] if key else []
        self._database.insert([(batches, [batch_row]), (pending_keys, pending_key_rows)])

    def finish_batch(
        self,
        header: BatchHeader,
        status_counts: StatusCounts,
        key: IdempotencyKey | None,
        check_soil_scans: Sequence[CheckScan],
    ) -> None:
        """Mark a batch as complete, or raise `ConflictError` if it was deleted as abandoned.

        The header's `failed_checks` are known only after the last chunk, so the stored results are flagged here.
        """
        failed_checks = header["failed_checks"]
        statement = (
            update(batches)
            .where(batches.c.id == header["batch_id"])
            .values(complete=True, failed_checks=failed_checks or None, **status_counts)
        )
        with self._database.begin_transaction() as connection:
            if not connection.execute(statement).rowcount:
                raise ConflictError(_ABANDONED_BATCH_MESSAGE)
            if failed_checks:
                _flag_stored_results(connection, header)
            if check_soil_scans:
                connection.execute(check_scans.insert(), [vars(scan) for scan in check_soil_scans])
            if key:
                connection.execute(idempotency_keys.insert(), _build_key_row(header, key))
                connection.execute(delete(pending_keys).where(pending_keys.c.batch_id == header["batch_id"]))

    def get_progress(self, key: str) -> BatchProgress:
        """Return the progress of the request that has the idempotency key `key`."""
        pending_batch_ids = select(pending_keys.c.batch_id).where(pending_keys.c.key == key)
        with self._database.connect() as connection:
            # The count is read first, so that a batch which finishes between the two queries is seen by the second.
            result_count = connection.scalar(select(func.count()).where(results.c.batch_id.in_(pending_batch_ids))) or 0
            batch_id = connection.scalar(select(idempotency_keys.c.batch_id).where(idempotency_keys.c.key == key))
        return {"batch_id": batch_id, "answered": 0 if batch_id else result_count}

    def find_idempotent_batch_id(self, key: IdempotencyKey) -> str | None:
        """Return the id of the batch committed under `key`, if any. Raises `ConflictError` if its request differs."""
        with self._database.connect() as connection:
            row = connection.execute(select(idempotency_keys).where(idempotency_keys.c.key == key.value)).first()
        if row and row.request_digest != key.request_digest:
            raise ConflictError(
                "This Idempotency-Key was used for another request. Give each request a key of its own."
            )
        return row.batch_id if row else None

    def delete_batch(self, batch_id: str) -> None:
        """Delete a batch, its results, and the scans that no other batch refers to, or raise `NotFoundError`."""
        scan_id_query = select(result_scans.c.scan_id).join(results).where(results.c.batch_id == batch_id)
        is_unreferenced = ~exists().where(result_scans.c.scan_id == scans.c.id)
        with self._database.begin_shared_scans_transaction(exclusive=True) as connection:
            scan_ids = connection.scalars(scan_id_query).all()
            if not connection.execute(delete(batches).where(batches.c.id == batch_id)).rowcount:
                raise NotFoundError(f"There is no batch {batch_id!r}.")
            for id_chunk in split_ids_for_statements(scan_ids):
                connection.execute(delete(scans).where(scans.c.id.in_(id_chunk), is_unreferenced))

    def list_abandoned_batch_ids(self) -> Sequence[str]:
        """List the batches that are still unfinished `_MAX_UNFINISHED_HOURS` after their creation."""
        with self._database.connect() as connection:
            is_expired = batches.c.created_at < datetime.now(UTC) - timedelta(hours=_MAX_UNFINISHED_HOURS)
            return connection.scalars(select(batches.c.id).where(~batches.c.complete, is_expired)).all()


def split_ids_for_statements(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    """Split `ids` into chunks that stay below the databases' limits on bound parameters per statement."""
    return (ids[start : start + _MAX_IDS_PER_STATEMENT] for start in range(0, len(ids), _MAX_IDS_PER_STATEMENT))


def _build_chunk_inserts(chunks: Sequence[BatchChunk]) -> TableInserts:
    scan_ids, scan_inserts = build_scan_inserts(
        [scan for chunk in chunks for item in chunk.results_with_scans for scan in item.scans]
    )
    result_rows, link_rows = _build_result_and_link_rows(chunks, iter(scan_ids))
    whole_batches = [chunk for chunk in chunks if chunk.start_position is None]
    batch_rows = [
        _build_batch_row(chunk.header, count_statuses(chunk.results), is_complete=True) for chunk in whole_batches
    ]
    key_rows = [_build_key_row(chunk.header, chunk.idempotency_key) for chunk in whole_batches if chunk.idempotency_key]
    return [
        (batches, batch_rows),
        # Sorted, so that two transactions that insert the same keys cannot deadlock.
        (idempotency_keys, sorted(key_rows, key=lambda row: row["key"])),
        *scan_inserts,
        (results, result_rows),
        (result_scans, link_rows),
        (check_scans, [vars(scan) for chunk in whole_batches for scan in chunk.check_scans]),
    ]


def _build_result_and_link_rows(
    chunks: Sequence[BatchChunk], scan_ids: Iterator[str]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Build the rows of `results` and `result_scans`. `scan_ids` yields the id of each scan in `chunks`, in order."""
    result_rows, link_rows = [], []
    for chunk in chunks:
        for position, (result, prepared_scans) in enumerate(chunk.results_with_scans, chunk.start_position or 0):
            row: dict[str, Any] = {
                "range_nm": None,
                **result,
                "batch_id": chunk.header["batch_id"],
                "position": position,
            }
            row["name"] = result["id"]
            row["id"] = row.pop("result_id")
            row["sample_key"] = get_result_sample_id(result)[:MAX_SAMPLE_KEY_LENGTH]
            reflectance = prepared_scans[0].reflectance
            row["checksum"] = None if reflectance is None else zlib.crc32(reflectance.tobytes())
            result_rows.append(row)
            link_rows += [
                {"result_id": row["id"], "position": index, "scan_id": next(scan_ids), "used": not scan.error}
                for index, scan in enumerate(prepared_scans)
            ]
    return result_rows, link_rows


def _flag_stored_results(connection: Connection, header: BatchHeader) -> None:
    """Apply the header's `failed_checks` to the batch's stored results, except the rejected ones."""
    id_query = select(results.c.id).where(results.c.batch_id == header["batch_id"], results.c.status != "rejected")
    row_query = select(results.c.id.label("result_id"), results.c.messages, results.c.predictions)
    for id_chunk in split_ids_for_statements(connection.scalars(id_query).all()):
        rows = [dict(row) for row in connection.execute(row_query.where(results.c.id.in_(id_chunk))).mappings()]
        flag_quality_failures(cast(list[SampleResult], rows), header["failed_checks"])
        connection.execute(update(results).where(results.c.id == bindparam("result_id")), rows)


def _build_key_row(header: BatchHeader, key: IdempotencyKey) -> dict[str, Any]:
    return {"key": key.value, "request_digest": key.request_digest, "batch_id": header["batch_id"]}


def _build_batch_row(header: BatchHeader, status_counts: StatusCounts, *, is_complete: bool) -> dict[str, Any]:
    return {
        "id": header["batch_id"],
        "created_at": datetime.fromisoformat(header["created_at"]),
        "source": header["source"],
        "model_name": header["model"]["name"],
        "model_version": header["model"]["version"],
        "calibration_id": header["calibration"],
        "methods": header["methods"],
        "instrument": header["instrument"],
        "failed_checks": header["failed_checks"] or None,
        "sequence": None,
        "complete": is_complete,
        **status_counts,
    }
