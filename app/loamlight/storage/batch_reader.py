"""Queries for logged batches. Unfinished batches are hidden from clients."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

import orjson
from sqlalchemy import ColumnElement, Connection, Dialect, Row, Text, TypeDecorator, exists, func, or_, select

from loamlight.core.errors import NotFoundError
from loamlight.core.ids import format_timestamp, to_utc
from loamlight.inference.results import SampleResult, StatusCounts, has_white_reference_message
from loamlight.spectra.samples import Sample, normalize_sample_id
from loamlight.spectra.scan import Scan
from loamlight.storage.batch_writer import MAX_SAMPLE_KEY_LENGTH, RESULT_FIELDS, split_ids_for_statements
from loamlight.storage.database import Database
from loamlight.storage.records import Batch, BatchHeader, BatchSummary
from loamlight.storage.scans import deserialize_scans
from loamlight.storage.tables import batches, result_scans, results, scans

AnyRow = Row[*tuple[Any, ...]]

RESULT_COLUMNS = (results.c.id.label("result_id"), results.c.name, *(results.c[name] for name in RESULT_FIELDS))
_RESULT_KEYS = ("result_id", "id", *RESULT_FIELDS)
"""The `SampleResult` key for each of `RESULT_COLUMNS`."""


class _RawJson(TypeDecorator[orjson.Fragment]):
    """A column type that returns JSON text unparsed, for orjson to embed in a response."""

    impl = Text
    cache_ok = True

    def process_result_value(self, value: str | None, dialect: Dialect) -> orjson.Fragment | None:
        return None if value is None else orjson.Fragment(value)


@dataclass(frozen=True)
class BatchFilter:
    """Criteria for listing batches. A batch must satisfy every field that is set."""

    model: str | None = None
    """`name` or `name@version`."""
    calibration: str | None = None
    sample_id: str | None = None
    search: str | None = None
    """A case-insensitive substring of the batch's source or of one of its sample ids."""
    since: datetime | None = None
    until: datetime | None = None

    def build_conditions(self) -> list[ColumnElement[bool]]:
        """Build the WHERE conditions on the `batches` table."""
        conditions = []
        if self.model:
            name, _, version = self.model.partition("@")
            conditions.append(batches.c.model_name == name)
            if version:
                conditions.append(batches.c.model_version == version)
        if self.calibration:
            conditions.append(batches.c.calibration_id == self.calibration)
        if self.sample_id:
            batch_ids = select(results.c.batch_id).where(build_sample_id_condition(self.sample_id))
            conditions.append(batches.c.id.in_(batch_ids))
        if self.search:
            matches_sample = or_(
                build_sample_id_condition(self.search), _build_substring_condition(results.c.sample_key, self.search)
            )
            has_matching_sample = batches.c.id.in_(select(results.c.batch_id).where(matches_sample))
            conditions.append(or_(_build_substring_condition(batches.c.source, self.search), has_matching_sample))
        if self.since:
            conditions.append(batches.c.created_at >= to_utc(self.since))
        if self.until:
            conditions.append(batches.c.created_at < to_utc(self.until))
        return conditions


class BatchReader:
    """Reads batches, results and scans from the prediction log. A position is a result's index in its batch."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def check_connection(self) -> None:
        """Run a trivial query, which raises one of `DATABASE_ERRORS` if the database cannot be read."""
        with self._database.connect() as connection:
            connection.execute(select(batches.c.id).limit(1))

    def list_batches(self, batch_filter: BatchFilter, before_id: str | None, limit: int) -> list[BatchSummary]:
        """List up to `limit` matching batches that are older than the batch `before_id`, newest first."""
        query = select(batches).where(batches.c.complete, *batch_filter.build_conditions())
        if before_id:
            query = query.where(batches.c.id < before_id)
        with self._database.connect() as connection:
            rows = connection.execute(query.order_by(batches.c.id.desc()).limit(limit))
            return [
                {
                    **convert_row_to_header(row),
                    "counts": cast(StatusCounts, {name: getattr(row, name) for name in StatusCounts.__annotations__}),
                }
                for row in rows
            ]

    def read_batch(self, batch_id: str, *, raw_predictions: bool = False) -> Batch:
        """Read a batch with all its results, or raise `NotFoundError`.

        With `raw_predictions`, each result's predictions are an unparsed `orjson.Fragment`, which halves the time.
        """
        columns = (
            column.cast(_RawJson) if raw_predictions and column.name == "predictions" else column
            for column in RESULT_COLUMNS
        )
        query = select(*columns).where(results.c.batch_id == batch_id).order_by(results.c.position)
        with self._database.connect() as connection:
            batch_results = [convert_row_to_result(row) for row in connection.execute(query)]
            return {**convert_row_to_header(_fetch_batch_row(connection, batch_id)), "results": batch_results}

    def load_result_scans(self, result_id: str) -> list[tuple[Scan, bool]]:
        """Load a result's scans, each with whether the prediction used it, or raise `NotFoundError`."""
        is_complete = exists().where(results.c.id == result_id, results.c.batch_id == batches.c.id, batches.c.complete)
        query = (
            select(scans, result_scans.c.used)
            .join(result_scans)
            .where(result_scans.c.result_id == result_id, is_complete)
            .order_by(result_scans.c.position)
        )
        with self._database.connect() as connection:
            rows = connection.execute(query).all()
            if not rows:
                raise NotFoundError(f"There is no result {result_id!r}.")
            return list(zip(deserialize_scans(connection, rows), (row.used for row in rows), strict=True))

    def list_white_reference_positions(self, batch_id: str) -> list[int]:
        """List the positions of a batch's results that are scans of the white reference."""
        query = select(results.c.position, results.c.messages).where(
            results.c.batch_id == batch_id, results.c.status == "rejected"
        )
        with self._database.connect() as connection:
            return [row.position for row in connection.execute(query) if has_white_reference_message(row.messages)]

    def list_scan_dates_and_serials(self, batch_id: str) -> tuple[list[str], list[str]]:
        """List the distinct scan dates (YYYY-MM-DD) and instrument serial numbers in a batch's files, each sorted."""
        query = (
            select(func.substr(scans.c.scanned_at, 1, 10), scans.c.instrument_serial)
            .distinct()
            .select_from(results.join(result_scans).join(scans))
            .where(results.c.batch_id == batch_id)
        )
        with self._database.connect() as connection:
            rows = connection.execute(query).all()
        return sorted({date for date, _ in rows if date}), sorted({serial for _, serial in rows if serial})

    def list_sample_ids(self, batch_id: str, *, exclude_rejected: bool = False) -> list[str]:
        """List a batch's sample ids in position order, or raise `NotFoundError`."""
        query = select(results.c.sample_id, results.c.name).where(results.c.batch_id == batch_id)
        if exclude_rejected:
            query = query.where(results.c.status != "rejected")
        with self._database.connect() as connection:
            _fetch_batch_row(connection, batch_id)
            rows = connection.execute(query.order_by(results.c.position))
            return [sample_id or normalize_sample_id(name) for sample_id, name in rows]

    def list_result_ids(self, batch_id: str, positions: Sequence[int]) -> Sequence[str]:
        """List the ids of a batch's results at `positions`, in position order."""
        query = select(results.c.id).where(results.c.batch_id == batch_id, results.c.position.in_(positions))
        with self._database.connect() as connection:
            return connection.scalars(query.order_by(results.c.position)).all()

    def find_batches_with_samples(self, sample_ids: Collection[str], limit: int) -> list[str]:
        """Return the ids of up to `limit` batches that contain any of `sample_ids`: most matches first, then newest."""
        query = (
            select(results.c.batch_id, func.count(results.c.sample_key.distinct()))
            .join(batches)
            .where(batches.c.complete)
            .group_by(results.c.batch_id)
        )
        sample_keys = [sample_id[:MAX_SAMPLE_KEY_LENGTH] for sample_id in sample_ids]
        match_counts = Counter[str]()
        with self._database.connect() as connection:
            for key_chunk in split_ids_for_statements(sample_keys):
                match_counts.update(dict(connection.execute(query.where(results.c.sample_key.in_(key_chunk))).all()))
        return sorted(match_counts, key=lambda batch_id: (match_counts[batch_id], batch_id), reverse=True)[:limit]

    def get_header(self, batch_id: str) -> BatchHeader:
        """Return a batch's header, or raise `NotFoundError`."""
        with self._database.connect() as connection:
            return convert_row_to_header(_fetch_batch_row(connection, batch_id))

    def load_header_and_samples(
        self, batch_id: str, positions: Sequence[int] | None = None
    ) -> tuple[BatchHeader, list[Sample]]:
        """Load a batch's header and its scans grouped by result: of every result, or of those at `positions`."""
        query = (
            select(scans, results.c.position, results.c.sample_id)
            .select_from(results.join(result_scans).join(scans))
            .where(results.c.batch_id == batch_id)
        )
        if positions is not None:
            query = query.where(results.c.position.in_(positions))
        with self._database.connect() as connection:
            rows = connection.execute(query.order_by(results.c.position, result_scans.c.position)).all()
            header = convert_row_to_header(_fetch_batch_row(connection, batch_id))
            batch_scans = deserialize_scans(connection, rows)
        samples_by_position: dict[int, Sample] = {}
        for row, scan in zip(rows, batch_scans, strict=True):
            scan.sample_id = row.sample_id
            scan.instrument = header["instrument"]
            samples_by_position.setdefault(row.position, []).append(scan)
        return header, list(samples_by_position.values())


def _build_substring_condition(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    """Build a condition that `column` contains `text`, ignoring case.

    SQLite folds the case only of ASCII letters, so other text is also tried in lower, upper and title case.
    """
    variants = {text} if text.isascii() else {text, text.lower(), text.upper(), text.title()}
    return or_(*(column.icontains(variant, autoescape=True) for variant in variants))


def build_sample_id_condition(sample_id: str) -> ColumnElement[bool]:
    """Build a condition on `results` that matches `sample_id` exactly or as a file name.

    If `sample_id` includes a directory, files of the same name in other directories do not match.
    """
    directory, _, file_name = sample_id.rpartition("/")
    file_key = normalize_sample_id(file_name if directory else sample_id)[:MAX_SAMPLE_KEY_LENGTH]
    matches_file = results.c.sample_key == file_key
    if directory:
        matches_file &= results.c.name.startswith(f"{directory}/", autoescape=True)
    return (results.c.sample_key == sample_id[:MAX_SAMPLE_KEY_LENGTH]) | matches_file


def convert_row_to_header(row: AnyRow) -> BatchHeader:
    """Convert a row that has the columns of `batches`."""
    return {
        "batch_id": row.id,
        "created_at": format_timestamp(to_utc(row.created_at)),
        "source": row.source,
        "model": {"name": row.model_name, "version": row.model_version},
        "calibration": row.calibration_id,
        "methods": row.methods,
        "instrument": row.instrument,
        "failed_checks": row.failed_checks or [],
    }


def convert_row_to_result(row: AnyRow) -> SampleResult:
    """Convert a row that starts with `RESULT_COLUMNS`. Any further columns are ignored."""
    result = dict(zip(_RESULT_KEYS, row, strict=False))
    if result["range_nm"] is None:
        del result["range_nm"]
    return cast(SampleResult, result)


def _fetch_batch_row(connection: Connection, batch_id: str) -> AnyRow:
    """Return a batch's row, or raise `NotFoundError` if the batch is missing or unfinished."""
    row = connection.execute(select(batches).where(batches.c.id == batch_id, batches.c.complete)).first()
    if row is None:
        raise NotFoundError(f"There is no batch {batch_id!r}.")
    return row
