"""Stored calibrations. Each is written once, with copies of its scans, and can then be renamed, retired or deleted."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, or_, select, update

from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import CalibrationDetail, CalibrationSummary
from loamlight.calibration.stored_formats import load_stored_record, upgrade_stored_report
from loamlight.core.errors import ConflictError, NotFoundError
from loamlight.core.ids import format_timestamp, to_utc
from loamlight.lab.results import LabSample, iter_lab_results
from loamlight.models.manifest import ModelRef
from loamlight.spectra.preprocessing import PreparedScan
from loamlight.storage.batch_reader import AnyRow
from loamlight.storage.batch_writer import split_ids_for_statements
from loamlight.storage.bulk_insert import TableInserts
from loamlight.storage.database import Database
from loamlight.storage.lab_results import build_lab_result_inserts
from loamlight.storage.scans import build_scan_inserts, deserialize_scans
from loamlight.storage.tables import batches, calibration_samples, calibrations, lab_results, scans

_SUMMARY_COLUMNS = [column for column in calibrations.c if column.name not in ("report", "fitted")]
_NAME_OR_ID_QUERY = (
    select(*_SUMMARY_COLUMNS)
    .where(or_(calibrations.c.id == bindparam("reference"), calibrations.c.name == bindparam("reference")))
    .order_by(calibrations.c.id)
)


class CalibrationStore:
    """Reads and writes calibrations and their samples."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save_record(self, record: CalibrationRecord, lab_result_inserts: TableInserts) -> None:
        """Store a calibration, its samples' scans and `lab_result_inserts` atomically."""
        summary = record.summary
        calibration_row = {
            "id": summary["id"],
            "created_at": datetime.fromisoformat(summary["created_at"]),
            "name": summary["name"],
            "model_name": summary["model"]["name"],
            "model_version": summary["model"]["version"],
            "extends": summary["extends"],
            "samples": summary["samples"],
            "report": summary["report"],
            "fitted": record.parameters.to_bytes(),
            "retired_at": None,
        }
        sample_scans = [(index, sample, scan) for index, sample in enumerate(record.samples) for scan in sample.scans]
        scan_ids, scan_inserts = build_scan_inserts(
            [PreparedScan(scan, scan.original_quantity, scan.values) for _, _, scan in sample_scans]
        )
        sample_rows = [
            {
                "calibration_id": summary["id"],
                "position": position,
                "scan_id": scan_ids[position],
                "sample": sample_index,
                "sample_id": sample.id,
                "lab": sample.lab_values,
                "sample_group": sample.group,
                "instrument": scan.instrument,
            }
            for position, (sample_index, sample, scan) in enumerate(sample_scans)
        ]
        self._database.insert(
            [(calibrations, [calibration_row]), *scan_inserts, (calibration_samples, sample_rows), *lab_result_inserts]
        )

    def save_imported_record(self, record: CalibrationRecord) -> None:
        """Store an imported calibration, and its lab results unless they remain from a deleted copy of it."""
        summary = record.summary
        with self._database.connect() as connection:
            has_lab_results = connection.scalar(select(exists().where(lab_results.c.delivery == summary["id"])))
        results = iter_lab_results(record.samples, record.properties, f"Calibration {summary['name']}")
        lab_result_inserts = [] if has_lab_results else build_lab_result_inserts(summary["id"], results, record.samples)
        self.save_record(record, lab_result_inserts)

    def replace_fit(self, record: CalibrationRecord, previous_model: ModelRef) -> None:
        """Overwrite a calibration's fit and report after an upgrade has replaced `previous_model`.

        Does nothing if another replica has already replaced the fit.
        """
        summary = record.summary
        statement = (
            update(calibrations)
            .where(calibrations.c.id == summary["id"], calibrations.c.model_version == previous_model["version"])
            .values(
                model_version=summary["model"]["version"],
                samples=summary["samples"],
                report=summary["report"],
                fitted=record.parameters.to_bytes(),
            )
        )
        with self._database.begin_transaction() as connection:
            connection.execute(statement)

    def update_calibration(self, calibration_id: str, name: str | None, is_retired: bool | None) -> None:
        """Rename, retire or restore a calibration. An argument of None leaves that attribute unchanged."""
        values: dict[str, Any] = {"name": name or calibrations.c.name}
        if is_retired is not None:
            values["retired_at"] = func.coalesce(calibrations.c.retired_at, datetime.now(UTC)) if is_retired else None
        with self._database.begin_transaction() as connection:
            connection.execute(update(calibrations).where(calibrations.c.id == calibration_id).values(values))

    def delete_calibration(self, calibration_id: str) -> None:
        """Delete a calibration and its copies of the scans, and its lab results unless another calibration extends it.

        Raises `ConflictError` if a logged batch was predicted with it.
        """
        links = calibration_samples.c
        with self._database.begin_transaction() as connection:
            if batch_count := connection.scalar(select(func.count()).where(batches.c.calibration_id == calibration_id)):
                raise ConflictError(
                    f"The prediction log has results from this calibration, in {batch_count} of its batches. "
                    "Retire it, or delete those batches."
                )
            scan_ids = connection.scalars(select(links.scan_id).where(links.calibration_id == calibration_id)).all()
            connection.execute(delete(calibrations).where(calibrations.c.id == calibration_id))
            for id_chunk in split_ids_for_statements(scan_ids):
                connection.execute(delete(scans).where(scans.c.id.in_(id_chunk)))
            is_extended = exists().where(calibrations.c.extends == calibration_id)
            connection.execute(delete(lab_results).where(lab_results.c.delivery == calibration_id, ~is_extended))

    def find_by_name_or_id(self, reference: str) -> list[CalibrationSummary]:
        """Return the calibrations whose id or name is `reference`, oldest first."""
        with self._database.connect() as connection:
            rows = connection.execute(_NAME_OR_ID_QUERY, {"reference": reference})
            return [_convert_row_to_summary(row) for row in rows]

    def list_ids_for_model(self, model: ModelRef) -> Sequence[str]:
        """List the ids of the calibrations that were fitted for this name and version of a model."""
        query = select(calibrations.c.id).where(
            calibrations.c.model_name == model["name"], calibrations.c.model_version == model["version"]
        )
        with self._database.connect() as connection:
            return connection.scalars(query).all()

    def list_summaries(self, before_id: str | None, limit: int) -> list[CalibrationSummary]:
        """List up to `limit` calibrations that are older than the calibration `before_id`, newest first."""
        query = select(*_SUMMARY_COLUMNS)
        if before_id:
            query = query.where(calibrations.c.id < before_id)
        with self._database.connect() as connection:
            rows = connection.execute(query.order_by(calibrations.c.id.desc()).limit(limit))
            return [_convert_row_to_summary(row) for row in rows]

    def get_details(self, calibration_id: str) -> CalibrationDetail:
        """Return a calibration's summary and its report in the current format, or raise `NotFoundError`."""
        row = self._fetch_row(calibration_id, *_SUMMARY_COLUMNS, calibrations.c.report)
        return {**_convert_row_to_summary(row), "report": upgrade_stored_report(row.report)}

    def load_record(self, calibration_id: str) -> CalibrationRecord:
        """Load a calibration with its fitted parameters and samples, or raise `NotFoundError`."""
        row = self._fetch_row(calibration_id, *_SUMMARY_COLUMNS, calibrations.c.report, calibrations.c.fitted)
        return load_stored_record(
            {**_convert_row_to_summary(row), "report": row.report}, row.fitted, self._load_samples(calibration_id)
        )

    def _fetch_row(self, calibration_id: str, *columns: ColumnElement[Any]) -> AnyRow:
        with self._database.connect() as connection:
            row = connection.execute(select(*columns).where(calibrations.c.id == calibration_id)).first()
        if row is None:
            raise NotFoundError(f"There is no calibration {calibration_id[:100]!r}.")
        return row

    def _load_samples(self, calibration_id: str) -> list[LabSample]:
        links = calibration_samples.c
        query = (
            select(scans, links.sample, links.sample_id, links.lab, links.sample_group, links.instrument)
            .join(calibration_samples)
            .where(links.calibration_id == calibration_id)
            .order_by(links.position)
        )
        with self._database.connect() as connection:
            rows = connection.execute(query).all()
            stored_scans = deserialize_scans(connection, rows)
        samples_by_index: dict[int, LabSample] = {}
        for row, scan in zip(rows, stored_scans, strict=True):
            scan.instrument = row.instrument
            if row.sample not in samples_by_index:
                samples_by_index[row.sample] = LabSample(row.sample_id, [], row.lab, row.sample_group)
            samples_by_index[row.sample].scans.append(scan)
        return list(samples_by_index.values())


def _convert_row_to_summary(row: AnyRow) -> CalibrationSummary:
    summary: CalibrationSummary = {
        "id": row.id,
        "name": row.name,
        "created_at": format_timestamp(to_utc(row.created_at)),
        "model": {"name": row.model_name, "version": row.model_version},
        "extends": row.extends,
        "samples": row.samples,
    }
    if row.retired_at:
        summary["retired_at"] = format_timestamp(to_utc(row.retired_at))
    return summary
