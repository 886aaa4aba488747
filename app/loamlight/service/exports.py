"""Collecting the data for a batch's export files, its report, and the web page's views."""

from contextlib import suppress
from typing import Any, cast

from typing_extensions import TypedDict

from loamlight.calibration.report import format_calibration_label
from loamlight.core.errors import ConflictError, NotFoundError
from loamlight.exports.csv_file import export_csv
from loamlight.exports.geojson import export_geojson
from loamlight.exports.report import CheckSoilOutcome, ReportBasis, ReportOptions, render_report
from loamlight.exports.view_models import PropertyView, ResultView, build_property_views, build_result_views
from loamlight.exports.workbook import export_xlsx
from loamlight.inference.results import collect_metadata_keys, get_result_sample_id
from loamlight.service.calibration.registry import CalibrationRegistry
from loamlight.service.options import ExportFormat
from loamlight.service.quality_control.monitor import QualityControlMonitor
from loamlight.service.scan_queries import ScanQueries
from loamlight.service.validation.validations import ValidationsAndGrades, ValidationService
from loamlight.spectra.scan import Scan
from loamlight.storage.batch_reader import BatchReader
from loamlight.storage.records import BatchHeader, LoggedResult
from loamlight.storage.result_queries import ResultQueries

_MAX_HISTORY_RESULTS = 1000
_MAX_METADATA_KEYS = 200
_LOGGED_RESULT_KEYS = (*BatchHeader.__annotations__, "scanned_at", "superseded_by")
"""The keys that `LoggedResultView` adds to `ResultView`."""


class BatchView(BatchHeader):
    """A batch formatted for display. `basis` has the calibration, validations and checks that its results rely on."""

    basis: ReportBasis
    metadata_keys: list[str]
    properties: list[PropertyView]
    results: list[ResultView]


class ScanView(TypedDict):
    """One of a result's scans. `used` is false if it was excluded from the prediction."""

    name: str
    file_name: str | None
    scanned_at: str | None
    instrument: str | None
    used: bool


class LoggedResultView(ResultView, BatchHeader):
    """A result formatted for display, with its batch's metadata."""

    scanned_at: str | None
    superseded_by: str | None


class SampleView(TypedDict):
    """A sample formatted for display. `answer` is the requested result, and `history` has all, newest first."""

    answer: LoggedResultView
    metadata: dict[str, Any] | None
    range_nm: list[float] | None
    scans: list[ScanView]
    properties: list[PropertyView]
    history: list[LoggedResultView]


class ExportService:
    """Builds files and views from logged batches. An unknown batch or result id raises `NotFoundError`."""

    def __init__(
        self,
        batch_reader: BatchReader,
        result_queries: ResultQueries,
        scan_queries: ScanQueries,
        calibrations: CalibrationRegistry,
        validations: ValidationService,
        quality_control: QualityControlMonitor,
    ) -> None:
        self._batch_reader = batch_reader
        self._result_queries = result_queries
        self._scan_queries = scan_queries
        self._calibrations = calibrations
        self._validations = validations
        self._quality_control = quality_control

    def export_batch(self, batch_id: str, export_format: ExportFormat, *, decimal_comma: bool = False) -> bytes:
        """Serialise a batch's results and lab values as a file. `decimal_comma` applies only to CSV."""
        batch = self._batch_reader.read_batch(batch_id)
        measured_values = self._scan_queries.list_measured_values(batch_id)
        if export_format == "xlsx":
            calibration_label = None
            if calibration_id := batch["calibration"]:
                calibration_label = format_calibration_label(self._calibrations.resolve_reference(calibration_id))
            return export_xlsx(batch, measured_values, calibration_label)
        if export_format == "csv":
            return export_csv(batch, measured_values, decimal_comma=decimal_comma)
        return export_geojson(batch, measured_values)

    def render_report(self, batch_id: str, options: ReportOptions) -> bytes:
        """Render a batch's printable report."""
        batch = self._batch_reader.read_batch(batch_id)
        measured_values = self._scan_queries.list_measured_values(batch_id)
        return render_report(batch, measured_values, self._build_report_basis(batch), options)

    def get_batch_view(self, batch_id: str) -> BatchView:
        """Return a batch's results and lab values, formatted for display."""
        batch = self._batch_reader.read_batch(batch_id)
        measured_values = self._scan_queries.list_measured_values(batch_id)
        view_fields = {
            "basis": self._build_report_basis(batch),
            "metadata_keys": collect_metadata_keys(batch["results"])[:_MAX_METADATA_KEYS],
            "properties": build_property_views(batch["results"], batch["methods"]),
            "results": build_result_views(batch["results"], batch["methods"], measured_values),
        }
        return cast(BatchView, {**batch, **view_fields})

    def get_sample_view(self, result_id: str) -> SampleView:
        """Return a result with its scans and its sample's other results, formatted for display."""
        result = self._result_queries.get_result(result_id)
        all_results = [result, *self._list_sample_history(result)]
        measured_values = self._scan_queries.list_measured_values(result["batch_id"], result_id)
        base_views = build_result_views(all_results, result["methods"], measured_values)
        result_view, *history_views = (
            cast(LoggedResultView, {**view, **{key: dict(logged_result)[key] for key in _LOGGED_RESULT_KEYS}})
            for view, logged_result in zip(base_views, all_results, strict=True)
        )
        # The requested result's properties come first, followed by those that only its history has.
        property_views = {view["name"]: view for view in build_property_views([result], result["methods"])}
        for view in build_property_views(all_results, result["methods"]):
            property_views.setdefault(view["name"], view)
        return {
            "answer": result_view,
            "metadata": result["metadata"],
            "range_nm": result.get("range_nm"),
            "scans": [
                {
                    "name": scan.name,
                    "file_name": scan.file_name,
                    "scanned_at": scan.scanned_at,
                    "used": is_used,
                    "instrument": result["instrument"] or scan.instrument_serial,
                }
                for scan, is_used in self._batch_reader.load_result_scans(result_id)
            ],
            "properties": list(property_views.values()),
            "history": history_views,
        }

    def _list_sample_history(self, result: LoggedResult) -> list[LoggedResult]:
        """List the results that have the sample id of `result`, newest first."""
        history = self._result_queries.list_results_for_sample(get_result_sample_id(result), None, _MAX_HISTORY_RESULTS)
        # If one batch has this id in several directories, each directory holds a different soil.
        directories = {_get_directory(entry) for entry in history if entry["batch_id"] == result["batch_id"]}
        if len(directories) > 1:
            return [entry for entry in history if _get_directory(entry) == _get_directory(result)]
        return history

    def _build_report_basis(self, batch: BatchHeader) -> ReportBasis:
        calibration_id = batch["calibration"]
        model_reference = f"{batch['model']['name']}@{batch['model']['version']}"
        scan_dates, serials = self._batch_reader.list_scan_dates_and_serials(batch["batch_id"])
        instruments = [batch["instrument"]] if batch["instrument"] else serials
        # Grades depend on the instrument, so each serial number is represented by a scan without values.
        placeholder_scans = [
            Scan("", instrument=batch["instrument"], instrument_serial=serial) for serial in serials or [""]
        ]
        validation_state: ValidationsAndGrades = {"validations": [], "grades": {}}
        # The batch's model may no longer be installed.
        with suppress(NotFoundError, ConflictError):
            validation_state = self._validations.list_validations_and_grades(
                calibration_id, model_reference, placeholder_scans
            )
        check_dates = scan_dates or [batch["created_at"][:10]]
        return {
            "calibration": self._calibrations.get_details(calibration_id) if calibration_id else None,
            "validations": [report for report in validation_state["validations"] if "withdrawn_at" not in report],
            "grades": validation_state["grades"],
            "panel": self._scan_queries.get_white_reference_report(batch["batch_id"]),
            "check_soils": self._list_check_soil_outcomes(batch["batch_id"], check_dates, instruments),
            "days": scan_dates,
            "instruments": instruments,
        }

    def _list_check_soil_outcomes(
        self, batch_id: str, dates: list[str], instruments: list[str]
    ) -> list[CheckSoilOutcome]:
        """List the check soils' scans on `instruments` that are in the batch or from one of `dates` (YYYY-MM-DD)."""
        outcomes: list[CheckSoilOutcome] = []
        for soil in self._quality_control.list_check_soils():
            with suppress(NotFoundError):
                outcomes += (
                    {
                        "sample_id": soil.sample_id,
                        "scanned_at": point["scanned_at"],
                        "failure": point["failure"],
                        "judged": bool(chart["limits"]) and not point["in_baseline"],
                    }
                    for chart in self._quality_control.control_charts.list_charts(soil.id, None)
                    if (chart["instrument"] or "") in (instruments or [""])
                    for point in chart["points"]
                    if point["batch_id"] == batch_id or point["scanned_at"][:10] in dates
                )
        return outcomes


def _get_directory(result: LoggedResult) -> str:
    return result["id"].rpartition("/")[0]
