"""Routes that create a prediction batch from uploaded files or from the scans of a logged batch."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from loamlight.api.dependencies import (
    MAX_IDEMPOTENCY_KEY_LENGTH,
    BatchServiceDep,
    CalibrationRegistryDep,
    IdempotencyKeyHeader,
    IdParam,
    LargeJobSlotDep,
    UploadServiceDep,
    build_idempotency_key,
)
from loamlight.api.openapi import FILE_SCHEMA, Tag, build_form_schema, build_request_body_schema
from loamlight.api.parsers.multipart import MultipartUpload, create_multipart_dependency
from loamlight.api.parsers.streaming import create_json_body_dependency
from loamlight.api.responses import create_json_response, serialize_result_chunks
from loamlight.api.schemas import BaseRequest, BoundedText, InstrumentName, RepredictRequest
from loamlight.core.ids import NO_NUL_PATTERN
from loamlight.service.options import UploadOptions
from loamlight.service.prediction.previews import BatchPreview, build_batch_preview
from loamlight.spectra.scan import AxisUnit, Quantity, TableLayoutName
from loamlight.storage.records import Batch, BatchProgress

router = APIRouter(prefix="/v1/batches", tags=[Tag.PREDICTIONS])


class ScanUploadForm(BaseRequest):
    """Scan files with the options for parsing them, grouping replicates and predicting."""

    model: BoundedText | None = None
    calibration: BoundedText | None = None
    instrument: InstrumentName = None
    quantity: Quantity | None = Field(None, description="The quantity of files that do not declare one")
    group_by: BoundedText | None = Field(
        None, description="How to group replicate scans: name, id, folder, every:N or list. Not grouped by default"
    )
    layout: TableLayoutName | None = Field(None, description="The layout of tables. Inferred by default")
    axis: AxisUnit | None = Field(None, description="The unit of the spectral axis in tables. Inferred by default")
    id_heading: BoundedText | None = Field(None, description="The header of the ids in tables. Inferred by default")
    encoding: BoundedText | None = Field(
        None, description="The encoding of text files, such as cp1251. Inferred by default"
    )


RepredictRequestDep = Annotated[RepredictRequest, create_json_body_dependency(RepredictRequest, is_optional=True)]
ScanUploadDep = Annotated[MultipartUpload, create_multipart_dependency("files", "groups")]
_SCAN_UPLOAD_SCHEMA = build_form_schema(
    ScanUploadForm,
    {
        "files": {"type": "array", "items": FILE_SCHEMA, "description": "Instrument files, tables, or zips of them"},
        "groups": FILE_SCHEMA | {"description": "A table that maps scans to samples"},
    },
)


def _parse_upload_options(upload: MultipartUpload) -> UploadOptions:
    return UploadOptions(**vars(upload.parse_form(ScanUploadForm)), groups=upload.read_optional_file("groups"))


@router.post("", response_model=Batch, openapi_extra=_SCAN_UPLOAD_SCHEMA)
def create_batch(
    request: Request,
    upload: ScanUploadDep,
    _slot: LargeJobSlotDep,
    upload_service: UploadServiceDep,
    batch_service: BatchServiceDep,
    idempotency_key: IdempotencyKeyHeader = None,
) -> Response:
    """Predict soil properties from ASD or other instrument files, tables or zips, and log them as one batch.

    An invalid file gets the status `rejected` and does not affect the other results.
    """
    options = _parse_upload_options(upload)
    files = upload.get_required_files("files")
    job = upload_service.create_job(
        files, options, build_idempotency_key(idempotency_key, request, upload.iter_content_chunks())
    )
    return create_json_response(batch_service.predict_batch(job, serialize_result_chunks))


@router.post("/preview", response_model=BatchPreview, openapi_extra=_SCAN_UPLOAD_SCHEMA)
def preview_batch(upload: ScanUploadDep, _slot: LargeJobSlotDep, upload_service: UploadServiceDep) -> Response:
    """Show how an upload's tables would be parsed, and its scans grouped or rejected. Nothing is logged."""
    options = _parse_upload_options(upload)
    job = upload_service.create_job(upload.get_required_files("files"), options)
    return create_json_response(build_batch_preview(job))


@router.post("/{batch_id}/answers", response_model=Batch, openapi_extra=build_request_body_schema(RepredictRequest))
def repredict_batch(
    batch_id: IdParam, body: RepredictRequestDep, calibrations: CalibrationRegistryDep, batch_service: BatchServiceDep
) -> Response:
    """Predict again from a logged batch's scans with another model, calibration or grouping, and log a new batch."""
    predictor = calibrations.get_predictor(body.model, body.calibration)
    job = batch_service.create_reprediction_job(batch_id, predictor, body.group_by, body.instrument)
    return create_json_response(batch_service.predict_batch(job, serialize_result_chunks))


@router.post(
    "/{batch_id}/answers/preview",
    response_model=BatchPreview,
    openapi_extra=build_request_body_schema(RepredictRequest),
)
def preview_reprediction(
    batch_id: IdParam, body: RepredictRequestDep, calibrations: CalibrationRegistryDep, batch_service: BatchServiceDep
) -> Response:
    """Show how predicting again would group or reject a logged batch's scans. Nothing is logged."""
    predictor = calibrations.get_predictor(body.model, body.calibration)
    job = batch_service.create_reprediction_job(batch_id, predictor, body.group_by, body.instrument)
    return create_json_response(build_batch_preview(job))


@router.get("/progress", response_model=BatchProgress)
def get_batch_progress(
    batch_service: BatchServiceDep,
    key: Annotated[str, Query(max_length=MAX_IDEMPOTENCY_KEY_LENGTH, pattern=NO_NUL_PATTERN, examples=["upload-1"])],
) -> Response:
    """Return the progress of the request whose `Idempotency-Key` is `key`, and its `batch_id` once it is committed."""
    return create_json_response(batch_service.get_progress(key))
