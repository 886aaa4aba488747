"""Resolving, updating, deleting, exporting and importing stored calibrations, and caching their predictors."""

from dataclasses import replace
from functools import lru_cache
from threading import Lock
from weakref import WeakValueDictionary

from sqlalchemy.exc import IntegrityError

from loamlight.calibration.archive import deserialize_calibration, serialize_calibration
from loamlight.calibration.calibrator import LocalCalibrator
from loamlight.calibration.predictor import Predictor, resolve_calibration_model
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import (
    CalibrationDetail,
    CalibrationSummary,
    CrossValidationPoint,
    PropertyCalibrationReport,
    format_calibration_label,
)
from loamlight.core.errors import ConflictError, NotFoundError
from loamlight.core.limits import Limits
from loamlight.models.registry import ModelRegistry
from loamlight.service.calibration.model_snapshots import ModelSnapshotService
from loamlight.service.ttl_cache import TtlCache
from loamlight.storage.calibrations import CalibrationStore

_MAX_CANDIDATES_IN_ERROR = 10
_MAX_SMALL_CALIBRATION_SAMPLES = 500


class CalibrationRegistry:
    """Access to stored calibrations. A `reference` is a calibration's id or name."""

    def __init__(
        self, models: ModelRegistry, store: CalibrationStore, snapshots: ModelSnapshotService, limits: Limits
    ) -> None:
        self._models = models
        self._store = store
        self._snapshots = snapshots
        self._limits = limits
        # A calibration's predictions never change, so these caches, keyed by its id, need no invalidation.
        self._load_small_predictor = lru_cache(maxsize=32)(self._load_predictor)
        # A predictor's memory is quadratic in its sample count, and several times higher while it loads.
        self._load_large_predictor = lru_cache(maxsize=3)(self._load_predictor)
        self._small_load_lock = Lock()
        self._large_load_lock = Lock()
        # Keyed by (model reference, calibration reference). It expires because another replica may reassign a name.
        self._recent_predictors = TtlCache(WeakValueDictionary[tuple[str | None, str], Predictor])

    def list_summaries(self, before_id: str | None, limit: int) -> list[CalibrationSummary]:
        """List up to `limit` calibrations that are older than the calibration `before_id`, newest first."""
        return self._store.list_summaries(before_id, limit)

    def resolve_reference(self, reference: str) -> CalibrationSummary:
        """Return the calibration with this id, or else the latest extension with this name, preferring active ones.

        Raises `NotFoundError` if there is none, and `ConflictError` if the name is ambiguous.
        """
        matches = self._store.find_by_name_or_id(reference)
        id_matches = [summary for summary in matches if summary["id"] == reference]
        active_matches = [summary for summary in matches if "retired_at" not in summary]
        candidates = id_matches or active_matches or matches
        extended_ids = {summary["extends"] for summary in candidates}
        candidates = [summary for summary in candidates if summary["id"] not in extended_ids] or candidates
        if not candidates:
            raise NotFoundError(f"There is no calibration {reference[:100]!r}.")
        if len(candidates) > 1:
            descriptions = "; ".join(
                f"{summary['id']} is {format_calibration_label(summary)}"
                for summary in candidates[-_MAX_CANDIDATES_IN_ERROR:]
            )
            raise ConflictError(
                f"{len(candidates)} calibrations have this name. Give an id, or rename or retire one: {descriptions}."
            )
        return candidates[0]

    def get_details(self, reference: str) -> CalibrationDetail:
        """Return a calibration's summary and report."""
        return self._store.get_details(self.resolve_reference(reference)["id"])

    def load_record(self, reference: str) -> CalibrationRecord:
        """Load a calibration with its fitted parameters and samples."""
        return self._store.load_record(self.resolve_reference(reference)["id"])

    def get_cached_predictor(self, model_reference: str | None, reference: str | None) -> Predictor | None:
        """Return the result of `get_predictor` if it is available without a database query, and None otherwise."""
        if not reference:
            return self._load_small_predictor(model_reference, None)
        return self._recent_predictors.get().get((model_reference, reference))

    def get_predictor(
        self, model_reference: str | None, reference: str | None, *, allow_retired: bool = False
    ) -> Predictor:
        """Return the predictor for a calibration, or for the uncalibrated model if `reference` is None.

        Raises `ConflictError` for a retired calibration, unless `allow_retired`.
        """
        if not reference:
            return self._load_small_predictor(model_reference, None)
        # Fetched before the query, so that it expires before any change that the query missed is acknowledged.
        recent_predictors = self._recent_predictors.get()
        summary = self.resolve_reference(reference)
        is_retired = "retired_at" in summary
        if is_retired and not allow_retired:
            raise ConflictError(
                f"{format_calibration_label(summary)} is retired. Choose another calibration, or restore it."
            )
        if summary["samples"] > _MAX_SMALL_CALIBRATION_SAMPLES:
            with self._large_load_lock:
                predictor = self._load_large_predictor(model_reference, summary["id"])
        else:
            with self._small_load_lock:
                predictor = self._load_small_predictor(model_reference, summary["id"])
        if not is_retired:
            recent_predictors[model_reference, reference] = predictor
        return predictor

    def wait_for_name_propagation(self, name: str) -> None:
        """After saving a calibration as `name`, wait until no replica's cache can resolve it to an older one."""
        if len(self._store.find_by_name_or_id(name)) > 1:
            TtlCache.wait_for_replicas()

    def update_calibration(self, reference: str, name: str | None, is_retired: bool | None) -> CalibrationDetail:
        """Rename, retire or restore a calibration. An argument of None leaves that attribute unchanged."""
        calibration_id = self.resolve_reference(reference)["id"]
        self._store.update_calibration(calibration_id, name, is_retired)
        TtlCache.wait_for_replicas()
        return self._store.get_details(calibration_id)

    def delete_calibration(self, reference: str) -> None:
        """Delete a calibration. Raises `ConflictError` if a logged batch was predicted with it."""
        self._store.delete_calibration(self.resolve_reference(reference)["id"])
        TtlCache.wait_for_replicas()

    def export_file(self, reference: str) -> bytes:
        """Serialise a calibration as a `.cal` file."""
        return serialize_calibration(self.load_record(reference))

    def import_file(self, content: bytes) -> CalibrationDetail:
        """Store the calibration in a `.cal` file under its original id. Importing the same file again has no effect.

        Raises `ConflictError` if a different calibration has that id.
        """
        record = deserialize_calibration(content, self._limits)
        calibration_id = record.summary["id"]
        try:
            self._store.save_imported_record(self._snapshots.save_snapshot_or_refit(record))
        except IntegrityError:
            if not _is_same_calibration(self._store.load_record(calibration_id), record):
                raise ConflictError(f"The service has another calibration with the id {calibration_id}.") from None
        self.wait_for_name_propagation(record.summary["name"])
        return self._store.get_details(calibration_id)

    def _load_predictor(self, model_reference: str | None, calibration_id: str | None) -> Predictor:
        if not calibration_id:
            return Predictor(self._models.get_model(model_reference))
        record = self._store.load_record(calibration_id)
        snapshot = self._snapshots.find_model(record.summary["model"])
        model = resolve_calibration_model(self._models, model_reference, record.summary, snapshot)
        return Predictor(model, LocalCalibrator(model, record))


def _is_same_calibration(stored_record: CalibrationRecord, imported_record: CalibrationRecord) -> bool:
    """Return whether the records are equal apart from their names, or an upgrade refitted the stored one from it."""
    if superseded_report := stored_record.summary["report"].get("superseded"):
        imported_points = _get_cross_validation_points(imported_record.summary["report"]["properties"])
        if _get_cross_validation_points(superseded_report["properties"]) == imported_points:
            return True
    renamed_record = replace(stored_record, summary=stored_record.summary | {"name": imported_record.summary["name"]})
    return serialize_calibration(renamed_record) == serialize_calibration(imported_record)


def _get_cross_validation_points(
    reports_by_property: dict[str, PropertyCalibrationReport],
) -> dict[str, list[CrossValidationPoint]]:
    return {name: report["points"] for name, report in reports_by_property.items()}
