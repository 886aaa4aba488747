"""Validating a calibration or a model against independent lab results, and listing the resulting grades."""

from collections.abc import Collection

from typing_extensions import TypedDict

from loamlight.calibration.predictor import Predictor
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import get_fitted_properties
from loamlight.lab.results import LabData, iter_lab_results
from loamlight.lab_checks.units import check_lab_values
from loamlight.models.manifest import Grade
from loamlight.service.calibration.registry import CalibrationRegistry
from loamlight.service.lab.sheets import LabSheetService
from loamlight.service.options import SheetRequest
from loamlight.service.ttl_cache import TtlCache
from loamlight.service.validation.grade_cache import ValidationGradeCache
from loamlight.spectra.scan import Scan
from loamlight.storage.bulk_insert import TableInserts
from loamlight.storage.lab_results import build_lab_result_inserts
from loamlight.storage.validations import ValidationStore
from loamlight.validation.evaluation import ValidationReport, validate_predictor


class ValidationsAndGrades(TypedDict):
    """`grades` has the current grade of an `ok` result for each property that was calibrated or validated."""

    validations: list[ValidationReport]
    grades: dict[str, Grade]


class ValidationService:
    """Creates, lists and withdraws validations. A `calibration_reference` of None selects the uncalibrated model."""

    def __init__(
        self,
        calibrations: CalibrationRegistry,
        store: ValidationStore,
        grade_cache: ValidationGradeCache,
        sheets: LabSheetService,
    ) -> None:
        self._calibrations = calibrations
        self._store = store
        self._grade_cache = grade_cache
        self._sheets = sheets

    def create_from_values(
        self,
        calibration_reference: str | None,
        model_reference: str | None,
        name: str | None,
        lab_data: LabData,
        confirmed_properties: Collection[str],
    ) -> ValidationReport:
        """Validate against `lab_data` and store the report. `confirmed_properties` skip the plausibility check."""
        predictor, record = self._load_predictor_and_record(calibration_reference, model_reference)
        check_lab_values(lab_data, Predictor(predictor.model), confirmed_properties)
        report, used_samples = validate_predictor(predictor, record, lab_data, name)
        lab_results = iter_lab_results(used_samples, lab_data.properties, report["name"])
        self._save_report(report, build_lab_result_inserts(report["id"], lab_results, used_samples))
        return report

    def create_from_sheet(self, calibration_reference: str | None, request: SheetRequest) -> ValidationReport:
        """Validate against `request.sheet`, or if that is None against the stored lab results of the batches.

        Units are checked against the uncalibrated model, because a disagreement with the calibration is what the
        validation measures, and must not be reported as a unit error.
        """
        predictor, record = self._load_predictor_and_record(calibration_reference, request.model)
        if request.sheet is None:
            lab_data = self._sheets.load_stored_lab_data(request.batch_ids, predictor.model)
            report, _ = validate_predictor(predictor, record, lab_data, request.name)
            self._save_report(report, [])
            return report
        sheet = self._sheets.read_resolved_sheet(request, Predictor(predictor.model))
        report, _ = validate_predictor(predictor, record, sheet.lab_data, request.name)
        self._save_report(report, sheet.build_inserts(report["id"]))
        self._sheets.save_column_overrides(request, sheet)
        return report

    def get_validation(self, validation_id: str) -> ValidationReport:
        """Return a validation's report, or raise `NotFoundError`."""
        return self._store.read_report(validation_id)

    def list_validations_and_grades(
        self, calibration_reference: str | None, model_reference: str | None, scans: Collection[Scan] = ()
    ) -> ValidationsAndGrades:
        """Return a predictor's validations, oldest first, and its current grades.

        The grades apply to the instruments of `scans`, or to any validated instrument if `scans` is empty.
        """
        predictor = self._calibrations.get_predictor(model_reference, calibration_reference, allow_retired=True)
        grades = {name: spec.grade for name, spec in predictor.model.manifest.properties.items()}
        fitted_properties = {}
        if calibration_reference:
            fitted_properties = get_fitted_properties(self._calibrations.get_details(calibration_reference)["report"])
        grades |= {name: report["grade"] or "screening only" for name, report in fitted_properties.items()}
        validation_grades = self._grade_cache.get_grades(predictor)
        routes = {predictor.get_instrument_route(scan) for scan in scans}
        for name, validation_grade in validation_grades.items():
            grades[name] = validation_grade.get_effective_grade(
                grades.get(name, "screening only"),
                routes or validation_grade.validated_routes,
                has_caveat="doubt" in fitted_properties.get(name, ()),
            )
        calibration_id = predictor.calibrator.calibration_id if predictor.calibrator else None
        return {
            "validations": self._store.list_reports(calibration_id, predictor.model.reference),
            "grades": {name: grades[name] for name in (*fitted_properties, *validation_grades)},
        }

    def withdraw_validation(self, validation_id: str) -> ValidationReport:
        """Exclude a validation from future grades and return its report, or raise `NotFoundError`."""
        self._store.withdraw_report(validation_id)
        TtlCache.wait_for_replicas()
        return self._store.read_report(validation_id)

    def _load_predictor_and_record(
        self, calibration_reference: str | None, model_reference: str | None
    ) -> tuple[Predictor, CalibrationRecord | None]:
        predictor = self._calibrations.get_predictor(model_reference, calibration_reference, allow_retired=True)
        if not predictor.calibrator:
            return predictor, None
        return predictor, self._calibrations.load_record(predictor.calibrator.calibration_id)

    def _save_report(self, report: ValidationReport, lab_result_inserts: TableInserts) -> None:
        self._store.save_report(report, lab_result_inserts)
        TtlCache.wait_for_replicas()
