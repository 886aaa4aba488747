"""Stored validations. A report is immutable: it can be withdrawn, and is deleted only with its calibration."""

from datetime import UTC, datetime

from sqlalchemy import ColumnElement, func, select, update

from loamlight.core.errors import NotFoundError
from loamlight.core.ids import format_timestamp, to_utc
from loamlight.models.manifest import ModelRef
from loamlight.storage.bulk_insert import TableInserts
from loamlight.storage.database import Database
from loamlight.storage.tables import validations
from loamlight.validation.evaluation import ValidationReport

_ACTIVE_IDS_QUERY = (
    select(validations.c.id, func.coalesce(validations.c.calibration_id, validations.c.model_version))
    .where(validations.c.withdrawn_at.is_(None))
    .order_by(validations.c.id)
)


class ValidationStore:
    """Reads and writes validation reports."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save_report(self, report: ValidationReport, lab_result_inserts: TableInserts) -> None:
        """Store a validation and `lab_result_inserts` atomically."""
        row = {
            "id": report["id"],
            "calibration_id": report["calibration"],
            "model_name": report["model"]["name"],
            "model_version": report["model"]["version"],
            "report": report,
            "withdrawn_at": None,
        }
        self._database.insert([(validations, [row]), *lab_result_inserts])

    def withdraw_report(self, validation_id: str) -> None:
        """Set a validation's `withdrawn_at` to the current time, unless it is already set."""
        withdrawn_at = func.coalesce(validations.c.withdrawn_at, datetime.now(UTC))
        statement = update(validations).where(validations.c.id == validation_id).values(withdrawn_at=withdrawn_at)
        with self._database.begin_transaction() as connection:
            connection.execute(statement)

    def read_report(self, validation_id: str) -> ValidationReport:
        """Return a validation's report, or raise `NotFoundError`."""
        reports = self._fetch_reports(validations.c.id == validation_id)
        if not reports:
            raise NotFoundError(f"There is no validation {validation_id[:100]!r}.")
        return reports[0]

    def list_reports(self, calibration_id: str | None, model: ModelRef) -> list[ValidationReport]:
        """List a calibration's validations, or the uncalibrated `model`'s if `calibration_id` is None, oldest first."""
        conditions = [validations.c.calibration_id == calibration_id]
        if not calibration_id:
            conditions.append(validations.c.model_version == model["version"])
        return self._fetch_reports(*conditions)

    def get_active_ids_by_predictor(self) -> dict[str, tuple[str, ...]]:
        """Return the ids of the validations that are not withdrawn, oldest first.

        Each key is a calibration's id, or the version of an uncalibrated model.
        """
        ids_by_predictor: dict[str, tuple[str, ...]] = {}
        with self._database.connect() as connection:
            for validation_id, predictor_key in connection.execute(_ACTIVE_IDS_QUERY):
                ids_by_predictor[predictor_key] = (*ids_by_predictor.get(predictor_key, ()), validation_id)
        return ids_by_predictor

    def _fetch_reports(self, *conditions: ColumnElement[bool]) -> list[ValidationReport]:
        query = select(validations.c.report, validations.c.withdrawn_at).where(*conditions).order_by(validations.c.id)
        with self._database.connect() as connection:
            return [
                report | ({"withdrawn_at": format_timestamp(to_utc(withdrawn_at))} if withdrawn_at else {})
                for report, withdrawn_at in connection.execute(query)
            ]
