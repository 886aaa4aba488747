"""The backend for `--url`."""

from typing import Any

import httpx2
from pydantic_core import to_json
from tqdm import tqdm

from loamlight.calibration.report import CalibrationDetail, CalibrationSummary
from loamlight.core.errors import LoamlightError
from loamlight.exports.report import ReportOptions
from loamlight.formats.batch_reader import InputFile
from loamlight.lab.column_mapping import ColumnMapping
from loamlight.service.lab.sheets import LabDeliverySummary, SheetPreview
from loamlight.service.options import EXPORT_MEDIA_TYPES, ExportFormat, SheetRequest, UploadOptions
from loamlight.service.quality_control.control_charts import ControlChart
from loamlight.service.sample_selection import SampleSelection
from loamlight.service.settings import Settings
from loamlight.service.validation.batch_means import BatchMeansResponse
from loamlight.service.validation.validations import ValidationsAndGrades
from loamlight.spectra.white_reference import WhiteReferenceReport
from loamlight.storage.check_soils import CheckSoil
from loamlight.storage.records import Batch, LoggedResult
from loamlight.validation.evaluation import ValidationReport

_CONNECT_TIMEOUT_SECONDS = 10
_REQUEST_TIMEOUT_SECONDS = 3600


class HttpBackend:
    """A `Backend` that calls the service at `url`, with `settings.api_key` as the bearer token if it is set."""

    def __init__(self, url: str, settings: Settings) -> None:
        api_key = settings.api_key
        headers = {"Authorization": f"Bearer {api_key.get_secret_value()}"} if api_key else {}
        base_url = url if "://" in url else f"http://{url}"
        timeout = httpx2.Timeout(_REQUEST_TIMEOUT_SECONDS, connect=_CONNECT_TIMEOUT_SECONDS)
        self._client = httpx2.Client(base_url=base_url, headers=headers, timeout=timeout)

    def create_batch(self, files: list[InputFile], options: UploadOptions) -> Batch:
        fields = {name: value for name, value in vars(options).items() if isinstance(value, str)}
        with tqdm(total=len(files), unit="file", leave=False, disable=None) as progress_bar:
            parts: list[Any] = [("files", (file.name, _LazyFileReader(file, progress_bar))) for file in files]
            if options.groups is not None:
                parts.append(("groups", ("groups", options.groups)))
            return self._fetch_json("POST", "batches", data=fields, files=parts)

    def get_batch_quality(self, batch_id: str) -> WhiteReferenceReport:
        return self._fetch_json("GET", f"batches/{batch_id}/quality")

    def suggest_samples(self, batch_id: str, count: int, calibration: str | None) -> SampleSelection:
        query = {"count": count} | ({"calibration": calibration} if calibration else {})
        return self._fetch_json("GET", f"batches/{batch_id}/suggestions", params=query)

    def preview_lab_sheet(self, request: SheetRequest) -> SheetPreview:
        preview = self._post_sheet("calibrations/sheet/preview", request)
        return preview | {"columns": [ColumnMapping(**column) for column in preview["columns"]]}

    def import_lab_results(self, request: SheetRequest) -> LabDeliverySummary:
        return self._post_sheet("lab-results", request)

    def create_calibration_from_sheet(self, request: SheetRequest) -> CalibrationDetail:
        return self._post_sheet("calibrations/sheet", request)

    def list_calibrations(self, before_id: str | None, limit: int) -> list[CalibrationSummary]:
        query = {"limit": limit} | ({"before": before_id} if before_id else {})
        return self._fetch_json("GET", "calibrations", params=query)["calibrations"]

    def update_calibration(self, reference: str, name: str | None, retired: bool | None) -> CalibrationDetail:
        return self._fetch_json(
            "PATCH", self._resolve_calibration_path(reference), json={"name": name, "retired": retired}
        )

    def delete_calibration(self, reference: str) -> None:
        self._send_request("DELETE", self._resolve_calibration_path(reference), "")

    def refit_calibration(self, reference: str, model: str | None, name: str | None) -> CalibrationDetail:
        return self._fetch_json(
            "POST", f"{self._resolve_calibration_path(reference)}/refit", json={"model": model, "name": name}
        )

    def export_calibration(self, reference: str) -> bytes:
        return self._send_request("GET", f"{self._resolve_calibration_path(reference)}/export", "octet-stream").content

    def import_calibration(self, data: bytes) -> CalibrationDetail:
        return self._fetch_json("POST", "calibrations/import", files={"file": data})

    def draw_validation_samples(self, batch_id: str, count: int, suggested_count: int) -> SampleSelection:
        return self._fetch_json(
            "GET", f"batches/{batch_id}/draw", params={"count": count, "suggested": suggested_count}
        )

    def transfer_calibration(
        self, reference: str, batch_ids: list[str], instrument: str | None, name: str | None
    ) -> CalibrationDetail:
        return self._fetch_json(
            "POST",
            f"{self._resolve_calibration_path(reference)}/transfers",
            json={"batches": batch_ids, "instrument": instrument, "name": name},
        )

    def create_validation(self, calibration: str | None, request: SheetRequest) -> ValidationReport:
        return self._post_sheet(self._resolve_validations_path(calibration, request.model), request)

    def list_validations(self, calibration: str | None, model: str | None) -> ValidationsAndGrades:
        return self._fetch_json("GET", self._resolve_validations_path(calibration, model))

    def withdraw_validation(self, validation_id: str) -> ValidationReport:
        return self._fetch_json("POST", f"validations/{validation_id}/withdrawal")

    def estimate_batch_means(
        self, batch_id: str, validation_id: str | None, metadata_key: str | None
    ) -> BatchMeansResponse:
        return self._fetch_json(
            "POST", f"batches/{batch_id}/means", json={"validation": validation_id, "by": metadata_key}
        )

    def get_batch(self, batch_id: str) -> Batch:
        return self._fetch_json("GET", f"batches/{batch_id}")

    def export_batch(self, batch_id: str, export_format: ExportFormat, *, decimal_comma: bool) -> bytes:
        query = {"format": export_format, "decimal": "comma" if decimal_comma else "point"}
        return self._send_request(
            "GET", f"batches/{batch_id}/export", EXPORT_MEDIA_TYPES[export_format], params=query
        ).content

    def render_batch_report(self, batch_id: str, options: ReportOptions) -> bytes:
        return self._send_request("POST", f"batches/{batch_id}/report", "html", json=vars(options)).content

    def list_results_since(self, cursor: str, limit: int) -> tuple[list[LoggedResult], str]:
        page = self._fetch_json("GET", "results", params={"cursor": cursor, "limit": limit})
        return page["results"], page["next"]

    def list_check_soils(self) -> list[CheckSoil]:
        return [CheckSoil(**soil) for soil in self._fetch_json("GET", "check-soils")["check_soils"]]

    def register_check_soil(self, sample_id: str, *, from_now: bool) -> None:
        self._fetch_json("POST", "check-soils", json={"sample_id": sample_id, "from_now": from_now})

    def delete_check_soil(self, soil_id: str) -> None:
        self._send_request("DELETE", f"check-soils/{soil_id}", "")

    def list_control_charts(self, soil_id: str) -> list[ControlChart]:
        return self._fetch_json("GET", f"check-soils/{soil_id}/charts")["charts"]

    def close(self) -> None:
        self._client.close()

    def _send_request(
        self, method: str, path: str, expected_media_type: str, **request_options: Any
    ) -> httpx2.Response:
        """Send a request to `/v1/<path>`.

        Raises LoamlightError for a connection error, an error status, or a `Content-Type` that does not contain
        `expected_media_type`. An empty `expected_media_type` matches any response.
        """
        try:
            response = self._client.request(method, f"/v1/{path}", **request_options)
        except httpx2.HTTPError as error:
            raise LoamlightError(f"{self._client.base_url} cannot be reached: {error}") from error
        content_type = response.headers.get("content-type", "")
        required_media_type = expected_media_type if response.is_success else "json"
        if required_media_type not in content_type:
            raise LoamlightError(
                f"{self._client.base_url} returned HTTP {response.status_code} with the unexpected content type "
                f"{content_type!r}. Check that --url points to a Loamlight service."
            )
        if not response.is_success:
            raise LoamlightError(f"The service returned HTTP {response.status_code}: {response.json().get('detail')}")
        return response

    def _fetch_json(self, method: str, path: str, **request_options: Any) -> Any:
        return self._send_request(method, path, "json", **request_options).json()

    def _post_sheet(self, path: str, request: SheetRequest) -> Any:
        fields = {name: getattr(request, name) or "" for name in ("name", "model", "extends", "laboratory")}
        fields |= {"columns": to_json(request.columns).decode(), "methods": to_json(request.methods).decode()}
        # Sending the fields as parts without a file name keeps the body multipart when there is no sheet.
        parts: list[Any] = [(name, (None, value)) for name, value in fields.items()]
        parts += [("batch", (None, batch_id)) for batch_id in request.batch_ids]
        if request.sheet is not None:
            parts.append(("sheet", (request.file_name, request.sheet)))
        return self._fetch_json("POST", path, files=parts)

    def _resolve_calibration_path(self, reference: str) -> str:
        """Look up the calibration's id and return its path. A name may contain "/", so it cannot be a path segment."""
        page = self._fetch_json("GET", "calibrations", params={"called": reference})
        return f"calibrations/{page['calibrations'][0]['id']}"

    def _resolve_validations_path(self, calibration: str | None, model: str | None) -> str:
        if calibration:
            return f"{self._resolve_calibration_path(calibration)}/validations"
        return f"models/{model or 'default'}/validations"


class _LazyFileReader:
    """A file-like object that opens `file` only while it is read, so a large upload cannot exhaust file descriptors."""

    def __init__(self, file: InputFile, progress_bar: "tqdm[Any]") -> None:
        self._file = file
        self._progress_bar = progress_bar
        self._is_exhausted = False

    def read(self, _size: int = -1) -> bytes:
        """Return the whole file on the first call, and an empty byte string on later calls."""
        if self._is_exhausted:
            return b""
        self._is_exhausted = True
        self._progress_bar.update()
        with self._file.open() as stream:
            return stream.read()
