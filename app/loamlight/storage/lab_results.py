"""Stored lab results, and the column overrides saved for each lab's sheets.

Users reuse sample ids, so each lab result also stores the digests of its sample's scans. It applies to those scans in
any batch, and remains when the original batch is deleted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from loamlight.core.errors import NotFoundError
from loamlight.core.ids import format_timestamp, to_utc
from loamlight.lab.results import LabResult, LabSample
from loamlight.spectra.samples import Sample, compute_scan_digests, get_sample_id
from loamlight.storage.batch_writer import MAX_SAMPLE_KEY_LENGTH, split_ids_for_statements
from loamlight.storage.bulk_insert import TableInserts
from loamlight.storage.database import Database
from loamlight.storage.tables import lab_readings, lab_results


@dataclass(frozen=True, kw_only=True)
class StoredLabResult(LabResult):
    """A lab result, with the delivery that supplied it and the digests of its sample's `scans`."""

    delivery: str
    """The id of the sheet or request that supplied the result. A later delivery supersedes an earlier one."""
    created_at: str
    scans: list[str]


def build_lab_result_inserts(
    delivery_id: str, results: Iterable[LabResult], samples: Iterable[LabSample]
) -> TableInserts:
    """Build the rows for one delivery. The scans of `samples` must be reflectance, to match the logged digests."""
    created_at = datetime.now(UTC)
    digests_by_sample_id = defaultdict[str, list[str]](list)
    for sample in samples:
        digests_by_sample_id[sample.id] += compute_scan_digests(sample.scans)
    rows = [
        {
            **vars(result),
            "delivery": delivery_id,
            "position": position,
            "created_at": created_at,
            "sample_group": result.group,
            "sample_key": result.sample_id[:MAX_SAMPLE_KEY_LENGTH],
            "scans": digests_by_sample_id[result.sample_id],
        }
        for position, result in enumerate(results)
    ]
    return [(lab_results, rows)]


class LabResultStore:
    """Reads and writes lab results and saved column overrides."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save_delivery(self, inserts: TableInserts) -> None:
        """Store the rows from `build_lab_result_inserts`."""
        self._database.insert(inserts)

    def delete_delivery(self, delivery_id: str) -> None:
        """Delete all lab results of a delivery, or raise `NotFoundError`."""
        with self._database.begin_transaction() as connection:
            if not connection.execute(delete(lab_results).where(lab_results.c.delivery == delivery_id)).rowcount:
                raise NotFoundError(f"There is no delivery {delivery_id!r} of lab results.")

    def find_by_sample_ids(self, sample_ids: Collection[str]) -> list[StoredLabResult]:
        """Return all lab results for `sample_ids`, oldest first, including those of other soils with the same id."""
        sample_keys = sorted({sample_id[:MAX_SAMPLE_KEY_LENGTH] for sample_id in sample_ids})
        rows: list[Any] = []
        with self._database.connect() as connection:
            for key_chunk in split_ids_for_statements(sample_keys):
                rows += connection.execute(select(lab_results).where(lab_results.c.sample_key.in_(key_chunk)))
        return [
            StoredLabResult(
                sample_id=row.sample_id,
                property=row.property,
                value=row.value,
                unit=row.unit,
                method=row.method,
                reported=row.reported,
                origin=row.origin,
                group=row.sample_group,
                delivery=row.delivery,
                created_at=format_timestamp(to_utc(row.created_at)),
                scans=row.scans,
            )
            for row in sorted(rows, key=lambda row: (row.delivery, row.position))
        ]

    def find_latest_for_samples(self, samples: Sequence[Sample]) -> list[StoredLabResult]:
        """Return the lab results that match `samples` by id and scan digest, from each property's latest delivery."""
        candidates = self.find_by_sample_ids([get_sample_id(sample) for sample in samples])
        candidate_ids = {result.sample_id for result in candidates}
        digests_by_sample_id = defaultdict(set)
        for sample in samples:
            sample_id = get_sample_id(sample)
            if sample_id in candidate_ids:
                digests_by_sample_id[sample_id].update(compute_scan_digests(sample))
        matches = [
            result for result in candidates if not digests_by_sample_id[result.sample_id].isdisjoint(result.scans)
        ]
        latest_deliveries = {(result.sample_id, result.property): result.delivery for result in matches}
        return [result for result in matches if latest_deliveries[result.sample_id, result.property] == result.delivery]

    def load_column_overrides(self, lab_key: str) -> dict[str, Any]:
        """Load the overrides saved for a lab, by column header. Empty if there are none."""
        with self._database.connect() as connection:
            return connection.scalar(select(lab_readings.c.choices).where(lab_readings.c.key == lab_key)) or {}

    def save_column_overrides(self, lab_key: str, overrides: dict[str, Any]) -> None:
        """Replace the overrides saved for a lab. Of two concurrent calls, either one may take effect."""
        with suppress(IntegrityError), self._database.begin_transaction() as connection:
            connection.execute(delete(lab_readings).where(lab_readings.c.key == lab_key))
            connection.execute(lab_readings.insert(), {"key": lab_key, "choices": overrides})
