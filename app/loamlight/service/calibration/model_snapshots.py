"""Database snapshots of the models that calibrations were fitted for, so that upgrades do not change predictions."""

import logging
from contextlib import suppress
from functools import lru_cache, partial

from loamlight.calibration.builder import refit_preserving_id
from loamlight.calibration.record import CalibrationRecord
from loamlight.core.errors import ConflictError, LoamlightError
from loamlight.models.manifest import MANIFEST_FILE, ONNX_FILE, TORCHSCRIPT_FILE, ModelRef
from loamlight.models.model import Model
from loamlight.models.registry import ModelRegistry
from loamlight.storage.calibrations import CalibrationStore
from loamlight.storage.model_files import ModelFileStore

logger = logging.getLogger(__name__)

_RETIRED_MODELS: list[ModelRef] = [{"name": "default", "version": "e1be4707b935"}]
"""Models that are no longer shipped and predate snapshots. Their calibrations are refitted for the shipped version."""


class ModelSnapshotService:
    """Stores model bundles in the database, and loads them when that version is not installed."""

    def __init__(self, models: ModelRegistry, file_store: ModelFileStore, calibration_store: CalibrationStore) -> None:
        self._models = models
        self._file_store = file_store
        self._calibration_store = calibration_store
        self._open_snapshot_cached = lru_cache(maxsize=8)(self._open_snapshot)

    def save_snapshot(self, model: Model, name: str | None = None) -> None:
        """Store a model's manifest and graphs under `name` (default: its own), unless they are already stored.

        Raises `ConflictError` if none of its graph files can be read as it was loaded.
        """
        reference: ModelRef = {"name": name or model.name, "version": model.version}
        if self._file_store.read_file(reference, MANIFEST_FILE):
            return
        manifest = model.read_bundle_file(MANIFEST_FILE)
        graphs = {}
        for file_name in (ONNX_FILE, TORCHSCRIPT_FILE):
            # A bundle may have been installed with only the graph that its runtime needs.
            with suppress(LoamlightError):
                graphs[file_name] = model.read_bundle_file(file_name)
        if not graphs:
            raise ConflictError(f"The files of {model.name} have changed since it was loaded. Restart the service.")
        self._file_store.save_files(reference, {MANIFEST_FILE: manifest, **graphs})

    def find_model(self, reference: ModelRef) -> Model | None:
        """Return the model's snapshot, or the installed model if it is identical or there is no snapshot."""
        stored_manifest = self._file_store.read_file(reference, MANIFEST_FILE)
        installed_model = self._models.find_version(reference)
        if not stored_manifest:
            return installed_model
        if (
            installed_model
            and installed_model.name == reference["name"]
            and installed_model.read_bundle_file(MANIFEST_FILE) == stored_manifest
        ):
            return installed_model
        return self._open_snapshot_cached(reference["name"], reference["version"])

    def backfill_model_snapshots(self) -> None:
        """Snapshot the model of each calibration that has none, as in a 0.1.0 database, or refit if it is retired."""
        for reference in self._file_store.list_missing_models():
            if installed_model := self._models.find_version(reference):
                self.save_snapshot(installed_model, reference["name"])
            elif reference in _RETIRED_MODELS:
                for calibration_id in self._calibration_store.list_ids_for_model(reference):
                    record = self.save_snapshot_or_refit(self._calibration_store.load_record(calibration_id))
                    self._calibration_store.replace_fit(record, reference)

    def save_snapshot_or_refit(self, record: CalibrationRecord) -> CalibrationRecord:
        """Snapshot a calibration's model, or refit the calibration if that model is retired and unavailable.

        Returns the refitted record, or `record` itself if there was no refit or it failed.
        """
        reference = record.summary["model"]
        calibration_id = record.summary["id"]
        if model := self.find_model(reference):
            self.save_snapshot(model, reference["name"])
        elif reference in _RETIRED_MODELS:
            model = self._models.get_shipped_model(reference["name"])
            try:
                record = refit_preserving_id(record, model)
            except LoamlightError as error:
                logger.warning(
                    "Calibration %s cannot be refitted for the new %s: %s", calibration_id, model.name, error
                )
            else:
                self.save_snapshot(model)
                logger.info("Calibration %s is refitted for %s@%s.", calibration_id, model.name, model.version)
        return record

    def _open_snapshot(self, name: str, version: str) -> Model:
        read_file = partial(self._file_store.read_file, {"name": name, "version": version})
        return self._models.open_snapshot(name, read_file)
