"""Stored check soils, and their links to the logged results that are scans of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import delete, func, select

from loamlight.core.errors import NotFoundError
from loamlight.core.ids import format_timestamp, to_utc
from loamlight.spectra.samples import Sample
from loamlight.storage.database import Database
from loamlight.storage.scans import deserialize_scans
from loamlight.storage.tables import batches, check_scans, check_soils, result_scans, results, scans


@dataclass(frozen=True)
class CheckSoil:
    """A control sample that is scanned regularly to detect instrument drift. Its scans are matched by `sample_id`."""

    id: str
    sample_id: str
    created_at: str


@dataclass(frozen=True)
class CheckScan:
    """A logged result that is a scan of a check soil. The fields are the columns of `check_scans`, in order."""

    soil_id: str
    result_id: str
    instrument: str
    """Empty if the instrument has no name or serial number."""
    scanned_at: str
    """The batch's creation time if the file has no scan time."""
    digest: str
    failure: str | None = None


@dataclass(frozen=True)
class LoggedSample:
    """A logged result's scans, with its batch's creation time, model name and calibration id."""

    result_id: str
    logged_at: str
    model: str
    calibration: str | None
    scans: Sample


class CheckSoilStore:
    """Reads and writes check soils, and loads the logged scans that their control charts need."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add_check_soil(self, soil: CheckSoil, existing_scans: Sequence[CheckScan]) -> None:
        """Store a check soil and its already logged scans. Raises `IntegrityError` for a duplicate `sample_id`."""
        soil_row = vars(soil) | {"created_at": datetime.fromisoformat(soil.created_at)}
        self._database.insert([(check_soils, [soil_row]), (check_scans, [vars(scan) for scan in existing_scans])])

    def delete_check_soil(self, soil_id: str) -> None:
        """Delete a check soil and its links to results, or raise `NotFoundError`."""
        with self._database.begin_transaction() as connection:
            if not connection.execute(delete(check_soils).where(check_soils.c.id == soil_id)).rowcount:
                raise NotFoundError(f"There is no check soil {soil_id!r}.")

    def list_check_soils(self) -> list[CheckSoil]:
        """List all check soils, oldest first."""
        with self._database.connect() as connection:
            rows = connection.execute(select(check_soils).order_by(check_soils.c.id))
            return [CheckSoil(row.id, row.sample_id, format_timestamp(to_utc(row.created_at))) for row in rows]

    def list_check_scans(self, soil_id: str) -> list[CheckScan]:
        """List a check soil's scans in order of scan time."""
        query = select(check_scans).where(check_scans.c.soil_id == soil_id)
        with self._database.connect() as connection:
            rows = connection.execute(query.order_by(check_scans.c.scanned_at, check_scans.c.result_id))
            return [CheckScan(*row) for row in rows]

    def list_latest_failed_scans(self) -> list[CheckScan]:
        """List the latest scan of each check soil on each instrument, if that scan failed."""
        columns = check_scans.c
        recency_rank = func.row_number().over(
            partition_by=[columns.soil_id, columns.instrument],
            order_by=(columns.scanned_at.desc(), columns.result_id.desc()),
        )
        ranked_scans = select(check_scans, recency_rank.label("recency_rank")).subquery()
        query = select(ranked_scans).where(ranked_scans.c.recency_rank == 1, ranked_scans.c.failure.is_not(None))
        with self._database.connect() as connection:
            return [CheckScan(*fields) for *fields, _rank in connection.execute(query)]

    def find_result_ids_by_sample_prefix(self, prefix: str, limit: int) -> Sequence[str]:
        """Return the ids of the latest `limit` non-rejected results whose sample id starts with `prefix` (any case)."""
        has_prefix = results.c.sample_key.istartswith(prefix, autoescape=True)
        query = select(results.c.id).join(batches).where(has_prefix, batches.c.complete, results.c.status != "rejected")
        with self._database.connect() as connection:
            return connection.scalars(query.order_by(results.c.id.desc()).limit(limit)).all()

    def get_batch_ids_by_result(self, result_ids: Sequence[str]) -> dict[str, str]:
        """Map each of `result_ids` to the id of its batch. Unknown ids are omitted."""
        query = select(results.c.id, results.c.batch_id).where(results.c.id.in_(result_ids))
        with self._database.connect() as connection:
            return dict(connection.execute(query).all())

    def load_samples_by_result(self, result_ids: Sequence[str]) -> dict[str, LoggedSample]:
        """Load the scans of each of `result_ids`. Unknown ids are omitted."""
        query = (
            select(
                scans,
                result_scans.c.result_id,
                results.c.sample_id,
                batches.c.created_at,
                batches.c.model_name,
                batches.c.calibration_id,
                batches.c.instrument,
            )
            .select_from(results.join(result_scans).join(scans).join(batches))
            .where(results.c.id.in_(result_ids))
            .order_by(results.c.id, result_scans.c.position)
        )
        with self._database.connect() as connection:
            rows = connection.execute(query).all()
            stored_scans = deserialize_scans(connection, rows)
        samples: dict[str, LoggedSample] = {}
        for row, scan in zip(rows, stored_scans, strict=True):
            scan.sample_id = row.sample_id
            scan.instrument = row.instrument
            if row.result_id not in samples:
                logged_at = format_timestamp(to_utc(row.created_at))
                samples[row.result_id] = LoggedSample(row.result_id, logged_at, row.model_name, row.calibration_id, [])
            samples[row.result_id].scans.append(scan)
        return samples
