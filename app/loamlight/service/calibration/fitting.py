"""Fitting calibrations from JSON values, a lab sheet, stored lab results, or another calibration."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from loamlight.calibration.builder import build_calibration, build_transfer_calibration, resolve_model_for_fitting
from loamlight.calibration.predictor import Predictor
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import CalibrationDetail
from loamlight.core.errors import ConflictError, NotFoundError
from loamlight.lab.ids import create_sample_id_resolver
from loamlight.lab.results import LabData, iter_lab_results
from loamlight.lab_checks.units import check_lab_values
from loamlight.models.model import Model
from loamlight.models.registry import ModelRegistry
from loamlight.service.calibration.model_snapshots import ModelSnapshotService
from loamlight.service.calibration.registry import CalibrationRegistry
from loamlight.service.lab.sample_lookup import LoggedSampleLookup
from loamlight.service.lab.sheets import LabDeliverySummary, LabSheetService, SheetPreview
from loamlight.service.options import SheetRequest
from loamlight.spectra.samples import assign_instrument
from loamlight.storage.batch_reader import BatchReader
from loamlight.storage.bulk_insert import TableInserts
from loamlight.storage.calibrations import CalibrationStore
from loamlight.storage.lab_results import build_lab_result_inserts


class _FitContext(NamedTuple):
    base_record: CalibrationRecord | None
    """The calibration to extend, if any."""
    model: Model
    check_predictor: Predictor
    """Predicts the values that new lab values are compared with, to detect wrong units."""


class CalibrationService:
    """Fits and stores calibrations. A `reference` is a calibration's id or name."""

    def __init__(
        self,
        models: ModelRegistry,
        registry: CalibrationRegistry,
        store: CalibrationStore,
        snapshots: ModelSnapshotService,
        batch_reader: BatchReader,
        sheets: LabSheetService,
    ) -> None:
        self._models = models
        self._registry = registry
        self._store = store
        self._snapshots = snapshots
        self._batch_reader = batch_reader
        self._sheets = sheets

    def create_from_values(
        self,
        name: str | None,
        model_reference: str | None,
        lab_data: LabData,
        base_reference: str | None,
        confirmed_properties: Collection[str],
    ) -> CalibrationDetail:
        """Fit a calibration on `lab_data`, extending the calibration `base_reference` if there is one.

        The values of `confirmed_properties` skip the plausibility check.
        """
        base_record, model, check_predictor = self._resolve_fit_context(model_reference, base_reference)
        check_lab_values(lab_data, check_predictor, confirmed_properties)
        record = build_calibration(model, name, lab_data, base_record)
        # The record also has the base calibration's values, which are already stored as lab results.
        input_values = {
            (sample.id, property_name, value)
            for sample in lab_data.samples
            for property_name, value in sample.lab_values.items()
        }
        results = iter_lab_results(record.samples, lab_data.properties, f"Calibration {record.summary['name']}")
        new_results = [
            result for result in results if (result.sample_id, result.property, result.value) in input_values
        ]
        lab_result_inserts = build_lab_result_inserts(record.summary["id"], new_results, record.samples)
        return self._save_calibration(model, record, lab_result_inserts)

    def preview_sheet(self, request: SheetRequest) -> SheetPreview:
        """Show how a lab sheet would be read, without storing anything."""
        context = self._resolve_fit_context(request.model, request.extends)
        return self._sheets.read_and_match_sheet(request, context.check_predictor).build_preview()

    def import_lab_results(self, request: SheetRequest) -> LabDeliverySummary:
        """Store a sheet's lab results without fitting a calibration."""
        context = self._resolve_fit_context(request.model, request.extends)
        return self._sheets.import_lab_results(request, context.check_predictor)

    def create_from_sheet(self, request: SheetRequest) -> CalibrationDetail:
        """Fit a calibration on `request.sheet`, or if that is None on the stored lab results of the batches."""
        base_record, model, check_predictor = self._resolve_fit_context(request.model, request.extends)
        if request.sheet is None:
            lab_data = self._sheets.load_stored_lab_data(request.batch_ids, model)
            return self._save_calibration(model, build_calibration(model, request.name, lab_data, base_record), [])
        sheet = self._sheets.read_resolved_sheet(request, check_predictor)
        record = build_calibration(model, request.name, sheet.lab_data, base_record)
        details = self._save_calibration(model, record, sheet.build_inserts(record.summary["id"]))
        self._sheets.save_column_overrides(request, sheet)
        return details

    def transfer_calibration(
        self, reference: str, batch_ids: list[str], instrument: str | None, name: str | None
    ) -> CalibrationDetail:
        """Transfer a calibration to another instrument, from rescans of its samples in `batch_ids`, matched by id."""
        base_record = self._registry.load_record(reference)
        lookup = LoggedSampleLookup(self._batch_reader, batch_ids)
        resolve_sample_id = create_sample_id_resolver([sample.id for sample in base_record.training_samples])
        rescanned_ids = set(filter(resolve_sample_id, lookup.sample_ids))
        rescans = assign_instrument(lookup.load_samples(rescanned_ids), instrument)
        model = self._resolve_model(None, base_record)
        return self._save_calibration(model, build_transfer_calibration(model, name, rescans, base_record), [])

    def refit_calibration(self, reference: str, model_reference: str | None, name: str | None) -> CalibrationDetail:
        """Fit a new calibration on an existing one's samples, by default for the current version of its model."""
        base_record = self._registry.load_record(reference)
        model = self._resolve_model(model_reference, base_record)
        return self._save_calibration(model, build_calibration(model, name, LabData(), base_record), [])

    def _resolve_fit_context(self, model_reference: str | None, base_reference: str | None) -> _FitContext:
        base_record = self._registry.load_record(base_reference) if base_reference else None
        model = self._resolve_model(model_reference, base_record)
        if base_record:
            # If the base calibration's model is unavailable, lab values are checked against the uncalibrated model.
            with suppress(ConflictError):
                base_predictor = self._registry.get_predictor(None, base_record.summary["id"], allow_retired=True)
                return _FitContext(base_record, model, base_predictor)
        return _FitContext(base_record, model, Predictor(model))

    def _resolve_model(self, model_reference: str | None, base_record: CalibrationRecord | None) -> Model:
        """Return the model to fit. If no version of the base calibration's model is installed, use its snapshot."""
        try:
            return resolve_model_for_fitting(self._models, model_reference, base_record)
        except NotFoundError:
            base_model = base_record.summary["model"] if base_record else None
            if base_model and model_reference in (None, base_model["name"]):
                snapshot = self._snapshots.find_model(base_model)
                if snapshot:
                    return snapshot
            raise

    def _save_calibration(
        self, model: Model, record: CalibrationRecord, lab_result_inserts: TableInserts
    ) -> CalibrationDetail:
        self._snapshots.save_snapshot(model)
        self._store.save_record(record, lab_result_inserts)
        self._registry.wait_for_name_propagation(record.summary["name"])
        return record.summary
