"""The default backend, which needs no server."""

from functools import partial

from tqdm import tqdm

from loamlight.calibration.report import CalibrationDetail, CalibrationSummary
from loamlight.exports.report import ReportOptions
from loamlight.formats.batch_reader import InputFile
from loamlight.service.container import ServiceContainer
from loamlight.service.lab.sheets import LabDeliverySummary, SheetPreview
from loamlight.service.options import ExportFormat, SheetRequest, UploadOptions
from loamlight.service.quality_control.control_charts import ControlChart
from loamlight.service.sample_selection import SampleSelection
from loamlight.service.settings import Settings
from loamlight.service.validation.batch_means import BatchMeansResponse
from loamlight.service.validation.validations import ValidationsAndGrades
from loamlight.spectra.white_reference import WhiteReferenceReport
from loamlight.storage.check_soils import CheckSoil
from loamlight.storage.records import Batch, LoggedResult
from loamlight.validation.evaluation import ValidationReport


class InProcessBackend:
    """A `Backend` that runs the service layer in this process, on the same database as `loamlight serve`."""

    def __init__(self, settings: Settings) -> None:
        self._service = ServiceContainer(settings, preload_models=False)
        self._calibrations = self._service.calibrations
        self._calibration_service = self._service.calibration_service

    def create_batch(self, files: list[InputFile], options: UploadOptions) -> Batch:
        track_progress = partial(tqdm, unit="file", leave=False, disable=None)
        job = self._service.uploads.create_job(files, options, track_progress=track_progress)
        return self._service.batches.predict_batch(job)

    def get_batch_quality(self, batch_id: str) -> WhiteReferenceReport:
        return self._service.scan_queries.get_white_reference_report(batch_id)

    def suggest_samples(self, batch_id: str, count: int, calibration: str | None) -> SampleSelection:
        return self._service.sample_selection.suggest_samples(batch_id, count, calibration)

    def preview_lab_sheet(self, request: SheetRequest) -> SheetPreview:
        return self._calibration_service.preview_sheet(request)

    def import_lab_results(self, request: SheetRequest) -> LabDeliverySummary:
        return self._calibration_service.import_lab_results(request)

    def create_calibration_from_sheet(self, request: SheetRequest) -> CalibrationDetail:
        return self._calibration_service.create_from_sheet(request)

    def list_calibrations(self, before_id: str | None, limit: int) -> list[CalibrationSummary]:
        return self._calibrations.list_summaries(before_id, limit)

    def update_calibration(self, reference: str, name: str | None, retired: bool | None) -> CalibrationDetail:
        return self._calibrations.update_calibration(reference, name, retired)

    def delete_calibration(self, reference: str) -> None:
        self._calibrations.delete_calibration(reference)

    def refit_calibration(self, reference: str, model: str | None, name: str | None) -> CalibrationDetail:
        return self._calibration_service.refit_calibration(reference, model, name)

    def export_calibration(self, reference: str) -> bytes:
        return self._calibrations.export_file(reference)

    def import_calibration(self, data: bytes) -> CalibrationDetail:
        return self._calibrations.import_file(data)

    def draw_validation_samples(self, batch_id: str, count: int, suggested_count: int) -> SampleSelection:
        return self._service.sample_selection.draw_validation_samples(batch_id, count, suggested_count)

    def transfer_calibration(
        self, reference: str, batch_ids: list[str], instrument: str | None, name: str | None
    ) -> CalibrationDetail:
        return self._calibration_service.transfer_calibration(reference, batch_ids, instrument, name)

    def create_validation(self, calibration: str | None, request: SheetRequest) -> ValidationReport:
        return self._service.validations.create_from_sheet(calibration, request)

    def list_validations(self, calibration: str | None, model: str | None) -> ValidationsAndGrades:
        return self._service.validations.list_validations_and_grades(calibration, model)

    def withdraw_validation(self, validation_id: str) -> ValidationReport:
        return self._service.validations.withdraw_validation(validation_id)

    def estimate_batch_means(
        self, batch_id: str, validation_id: str | None, metadata_key: str | None
    ) -> BatchMeansResponse:
        return self._service.batch_means.compute_means(batch_id, validation_id, metadata_key)

    def get_batch(self, batch_id: str) -> Batch:
        return self._service.batch_reader.read_batch(batch_id)

    def export_batch(self, batch_id: str, export_format: ExportFormat, *, decimal_comma: bool) -> bytes:
        return self._service.exports.export_batch(batch_id, export_format, decimal_comma=decimal_comma)

    def render_batch_report(self, batch_id: str, options: ReportOptions) -> bytes:
        return self._service.exports.render_report(batch_id, options)

    def list_results_since(self, cursor: str, limit: int) -> tuple[list[LoggedResult], str]:
        return self._service.result_queries.list_results_since(cursor, limit)

    def list_check_soils(self) -> list[CheckSoil]:
        return self._service.quality_control.list_check_soils()

    def register_check_soil(self, sample_id: str, *, from_now: bool) -> None:
        self._service.quality_control.register_check_soil(sample_id, from_now=from_now)

    def delete_check_soil(self, soil_id: str) -> None:
        self._service.quality_control.delete_check_soil(soil_id)

    def list_control_charts(self, soil_id: str) -> list[ControlChart]:
        return self._service.quality_control.control_charts.list_charts(soil_id, None)

    def close(self) -> None:
        self._service.close()
