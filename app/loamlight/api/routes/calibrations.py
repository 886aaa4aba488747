"""Routes that suggest calibration samples, and that fit and manage local calibrations."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from loamlight.api.dependencies import (
    BeforeIdParam,
    CalibrationReferenceParam,
    CalibrationRegistryDep,
    CalibrationServiceDep,
    IdParam,
    LargeJobSlotDep,
    PageSizeParam,
    SampleSelectionServiceDep,
    SettingsDep,
)
from loamlight.api.openapi import FILE_SCHEMA, Tag, build_form_schema, build_request_body_schema
from loamlight.api.parsers.lab_sheet_form import LAB_SHEET_FORM_SCHEMA, LabSheetUploadDep, parse_sheet_request
from loamlight.api.parsers.multipart import MultipartUpload, create_multipart_dependency
from loamlight.api.parsers.streaming import create_json_body_dependency
from loamlight.api.responses import create_attachment_response, create_json_response, create_page_response
from loamlight.api.schemas import (
    BaseRequest,
    BoundedText,
    CalibrationRequest,
    CalibrationUpdateRequest,
    RefitRequest,
    TransferRequest,
)
from loamlight.calibration.report import CalibrationDetail, CalibrationSummary
from loamlight.service.lab.sheets import SheetPreview
from loamlight.service.sample_selection import SampleSelection

router = APIRouter(prefix="/v1", tags=[Tag.CALIBRATIONS])

_ARCHIVE_MEDIA_TYPE = "application/octet-stream"


class CalibrationPage(TypedDict):
    """One page of calibrations. `next` is the `before` value of the next page, or null on the last page."""

    calibrations: list[CalibrationSummary]
    next: str | None


@router.get("/batches/{batch_id}/suggestions", response_model=SampleSelection)
def suggest_samples(
    batch_id: IdParam,
    _slot: LargeJobSlotDep,
    selection_service: SampleSelectionServiceDep,
    count: Annotated[int, Query(ge=1, le=500)] = 25,
    calibration: Annotated[
        BoundedText | None, Query(description="The calibration to extend. Defaults to the batch's calibration")
    ] = None,
) -> Response:
    """Rank the samples of a batch that are most informative for a calibration, excluding those with lab results."""
    return create_json_response(selection_service.suggest_samples(batch_id, count, calibration))


@router.post("/calibrations/sheet/preview", response_model=SheetPreview, openapi_extra=LAB_SHEET_FORM_SCHEMA)
def preview_lab_sheet(
    upload: LabSheetUploadDep, _slot: LargeJobSlotDep, calibration_service: CalibrationServiceDep
) -> Response:
    """Show how a lab sheet would be parsed and matched to scans, and which columns are ambiguous. Nothing is stored."""
    return create_json_response(calibration_service.preview_sheet(parse_sheet_request(upload)))


@router.post("/calibrations/sheet", response_model=CalibrationDetail, openapi_extra=LAB_SHEET_FORM_SCHEMA)
def create_calibration_from_sheet(
    upload: LabSheetUploadDep, _slot: LargeJobSlotDep, calibration_service: CalibrationServiceDep
) -> Response:
    """Fit a calibration to logged scans and a lab sheet. Without `sheet`, use the batches' stored lab results."""
    return create_json_response(calibration_service.create_from_sheet(parse_sheet_request(upload)))


@router.post(
    "/calibrations", response_model=CalibrationDetail, openapi_extra=build_request_body_schema(CalibrationRequest)
)
def create_calibration(
    body: Annotated[CalibrationRequest, create_json_body_dependency(CalibrationRequest)],
    limits: SettingsDep,
    calibration_service: CalibrationServiceDep,
) -> Response:
    """Fit a calibration to spectra and their lab values.

    With `extends` and rescans that have no lab values, transfer that calibration to the rescans' instrument.
    """
    return create_json_response(
        calibration_service.create_from_values(
            body.name, body.model, body.to_lab_data(limits), body.extends, body.confirmed_properties
        )
    )


@router.post(
    "/calibrations/import",
    response_model=CalibrationDetail,
    openapi_extra=build_form_schema(
        BaseRequest, {"file": FILE_SCHEMA | {"description": "A calibration's `.cal` file"}}
    ),
)
def import_calibration(
    upload: Annotated[MultipartUpload, create_multipart_dependency("file")],
    _slot: LargeJobSlotDep,
    calibrations: CalibrationRegistryDep,
) -> Response:
    """Import a `.cal` file from the Python API or from another service. The calibration retains its id."""
    upload.parse_form(BaseRequest)  # Rejects unknown form fields.
    return create_json_response(calibrations.import_file(upload.read_required_file("file")))


@router.post(
    "/calibrations/{calibration_id}/refit",
    response_model=CalibrationDetail,
    openapi_extra=build_request_body_schema(RefitRequest),
)
def refit_calibration(
    calibration_id: CalibrationReferenceParam,
    body: Annotated[RefitRequest, create_json_body_dependency(RefitRequest, is_optional=True)],
    calibration_service: CalibrationServiceDep,
) -> Response:
    """Fit a new calibration to this calibration's samples, for another model or model version."""
    return create_json_response(calibration_service.refit_calibration(calibration_id, body.model, body.name))


@router.post(
    "/calibrations/{calibration_id}/transfers",
    response_model=CalibrationDetail,
    openapi_extra=build_request_body_schema(TransferRequest),
)
def transfer_calibration(
    calibration_id: CalibrationReferenceParam,
    body: Annotated[TransferRequest, create_json_body_dependency(TransferRequest)],
    calibration_service: CalibrationServiceDep,
) -> Response:
    """Create a calibration that also supports another instrument, from logged rescans of 5 to 10 of its samples."""
    return create_json_response(
        calibration_service.transfer_calibration(calibration_id, body.batches, body.instrument, body.name)
    )


@router.get("/calibrations", response_model=CalibrationPage)
def list_calibrations(
    calibrations: CalibrationRegistryDep,
    before: BeforeIdParam = None,
    limit: PageSizeParam = 100,
    called: Annotated[
        BoundedText | None, Query(description="Return only the calibration that this name or id resolves to")
    ] = None,
) -> Response:
    """List calibrations, newest first."""
    summaries = [calibrations.resolve_reference(called)] if called else calibrations.list_summaries(before, limit + 1)
    return create_page_response("calibrations", summaries, "id", limit)


@router.get("/calibrations/{calibration_id}", response_model=CalibrationDetail)
def get_calibration(calibration_id: CalibrationReferenceParam, calibrations: CalibrationRegistryDep) -> Response:
    """Return a calibration with its cross-validation report."""
    return create_json_response(calibrations.get_details(calibration_id))


@router.patch(
    "/calibrations/{calibration_id}",
    response_model=CalibrationDetail,
    openapi_extra=build_request_body_schema(CalibrationUpdateRequest),
)
def update_calibration(
    calibration_id: CalibrationReferenceParam,
    body: Annotated[CalibrationUpdateRequest, create_json_body_dependency(CalibrationUpdateRequest)],
    calibrations: CalibrationRegistryDep,
) -> Response:
    """Rename, retire or restore a calibration. Its logged predictions are unchanged."""
    return create_json_response(calibrations.update_calibration(calibration_id, body.name, body.retired))


@router.delete("/calibrations/{calibration_id}", status_code=204)
def delete_calibration(calibration_id: CalibrationReferenceParam, calibrations: CalibrationRegistryDep) -> None:
    """Permanently delete a calibration. This fails if a logged batch was predicted with it."""
    calibrations.delete_calibration(calibration_id)


@router.get(
    "/calibrations/{calibration_id}/export",
    response_class=Response,
    responses={200: {"content": {_ARCHIVE_MEDIA_TYPE: {}}}},
)
def export_calibration(
    calibration_id: CalibrationReferenceParam, _slot: LargeJobSlotDep, calibrations: CalibrationRegistryDep
) -> Response:
    """Download a calibration as a `.cal` file, including its samples' scans and lab values.

    Load it with `loamlight.load_calibration`, or import it into another service.
    """
    resolved_id = calibrations.resolve_reference(calibration_id)["id"]
    file_name = f"loamlight-{resolved_id[-8:]}.cal"
    return create_attachment_response(calibrations.export_file(resolved_id), _ARCHIVE_MEDIA_TYPE, file_name)
