"""The interface between the subcommands and the backend that executes them."""

from typing import Protocol

from loamlight.calibration.report import CalibrationDetail, CalibrationSummary
from loamlight.exports.report import ReportOptions
from loamlight.formats.batch_reader import InputFile
from loamlight.service.lab.sheets import LabDeliverySummary, SheetPreview
from loamlight.service.options import ExportFormat, SheetRequest, UploadOptions
from loamlight.service.quality_control.control_charts import ControlChart
from loamlight.service.sample_selection import SampleSelection
from loamlight.service.validation.batch_means import BatchMeansResponse
from loamlight.service.validation.validations import ValidationsAndGrades
from loamlight.spectra.white_reference import WhiteReferenceReport
from loamlight.storage.check_soils import CheckSoil
from loamlight.storage.records import Batch, LoggedResult
from loamlight.validation.evaluation import ValidationReport


class Backend(Protocol):
    """The service operations that the subcommands use. Implementations report user errors as LoamlightError.

    A `reference` or `calibration` parameter is a calibration's id or name.
    """

    def create_batch(self, files: list[InputFile], options: UploadOptions) -> Batch:
        """Predict from `files`, and log the results as one batch."""
        ...

    def get_batch_quality(self, batch_id: str) -> WhiteReferenceReport:
        """Return the batch's white reference scans and their drift."""
        ...

    def suggest_samples(self, batch_id: str, count: int, calibration: str | None) -> SampleSelection:
        """Rank the `count` samples of the batch that add the most information to `calibration`."""
        ...

    def preview_lab_sheet(self, request: SheetRequest) -> SheetPreview:
        """Parse the sheet and match its rows to scans, without storing anything."""
        ...

    def import_lab_results(self, request: SheetRequest) -> LabDeliverySummary:
        """Store the sheet's results without fitting a calibration."""
        ...

    def create_calibration_from_sheet(self, request: SheetRequest) -> CalibrationDetail:
        """Fit a calibration to the sheet, or to the stored lab results if `request.sheet` is None."""
        ...

    def list_calibrations(self, before_id: str | None, limit: int) -> list[CalibrationSummary]:
        """List up to `limit` calibrations older than `before_id`, newest first."""
        ...

    def update_calibration(self, reference: str, name: str | None, retired: bool | None) -> CalibrationDetail:
        """Rename, retire or restore a calibration. An argument of None leaves that field unchanged."""
        ...

    def delete_calibration(self, reference: str) -> None:
        """Permanently delete a calibration that no logged batch uses."""
        ...

    def refit_calibration(self, reference: str, model: str | None, name: str | None) -> CalibrationDetail:
        """Fit a new calibration to the same samples for `model`."""
        ...

    def export_calibration(self, reference: str) -> bytes:
        """Serialise a calibration as a `.cal` file."""
        ...

    def import_calibration(self, data: bytes) -> CalibrationDetail:
        """Store the calibration in the `.cal` file `data`."""
        ...

    def draw_validation_samples(self, batch_id: str, count: int, suggested_count: int) -> SampleSelection:
        """Draw `count` random samples, excluding the first `suggested_count` calibration suggestions."""
        ...

    def transfer_calibration(
        self, reference: str, batch_ids: list[str], instrument: str | None, name: str | None
    ) -> CalibrationDetail:
        """Create a calibration that also supports `instrument`, from the rescans in `batch_ids`."""
        ...

    def create_validation(self, calibration: str | None, request: SheetRequest) -> ValidationReport:
        """Validate `calibration`, or the uncalibrated `request.model` if that is None."""
        ...

    def list_validations(self, calibration: str | None, model: str | None) -> ValidationsAndGrades:
        """List the validations and current grades of `calibration`, or of `model` if that is None."""
        ...

    def withdraw_validation(self, validation_id: str) -> ValidationReport:
        """Exclude a validation from grading."""
        ...

    def estimate_batch_means(
        self, batch_id: str, validation_id: str | None, metadata_key: str | None
    ) -> BatchMeansResponse:
        """Estimate property means, grouped by `metadata_key` and bias-corrected by the validation."""
        ...

    def get_batch(self, batch_id: str) -> Batch:
        """Return a logged batch with all of its results."""
        ...

    def export_batch(self, batch_id: str, export_format: ExportFormat, *, decimal_comma: bool) -> bytes:
        """Serialise a logged batch as a file in `export_format`."""
        ...

    def render_batch_report(self, batch_id: str, options: ReportOptions) -> bytes:
        """Render the client report as HTML."""
        ...

    def list_results_since(self, cursor: str, limit: int) -> tuple[list[LoggedResult], str]:
        """Return up to `limit` results logged after `cursor`, and the next cursor."""
        ...

    def list_check_soils(self) -> list[CheckSoil]:
        """List the registered check soils."""
        ...

    def register_check_soil(self, sample_id: str, *, from_now: bool) -> None:
        """Register a check soil. If `from_now` is true, its charts exclude scans that are already logged."""
        ...

    def delete_check_soil(self, soil_id: str) -> None:
        """Delete a check soil. Its scans remain in the prediction log."""
        ...

    def list_control_charts(self, soil_id: str) -> list[ControlChart]:
        """List the check soil's control charts, one per instrument."""
        ...

    def close(self) -> None:
        """Close the HTTP or database connections."""
        ...
