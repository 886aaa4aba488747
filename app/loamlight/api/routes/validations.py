"""Routes that validate a calibration or a model against lab results, and that estimate batch means."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from loamlight.api.dependencies import (
    BatchMeansServiceDep,
    CalibrationReferenceParam,
    IdParam,
    LargeJobSlotDep,
    ModelNameParam,
    SampleSelectionServiceDep,
    SettingsDep,
    ValidationServiceDep,
    get_large_job_limiter,
)
from loamlight.api.openapi import Tag, build_request_body_schema
from loamlight.api.parsers.lab_sheet_form import LAB_SHEET_FORM_SCHEMA, parse_sheet_request
from loamlight.api.parsers.multipart import create_multipart_dependency
from loamlight.api.parsers.streaming import create_json_body_dependency
from loamlight.api.responses import create_json_response
from loamlight.api.schemas import BatchMeansRequest, BoundedText, CalibrationRequest
from loamlight.core.errors import LoamlightError
from loamlight.core.limits import Limits
from loamlight.service.options import SheetRequest
from loamlight.service.sample_selection import SampleSelection
from loamlight.service.validation.batch_means import BatchMeansResponse
from loamlight.service.validation.validations import ValidationsAndGrades, ValidationService
from loamlight.validation.evaluation import ValidationReport

router = APIRouter(prefix="/v1", tags=[Tag.VALIDATIONS])

_JSON_OR_SHEET_SCHEMA: dict[str, Any] = build_request_body_schema(CalibrationRequest)
_JSON_OR_SHEET_SCHEMA["requestBody"]["content"] |= LAB_SHEET_FORM_SCHEMA["requestBody"]["content"]

_receive_json_body = asynccontextmanager(create_json_body_dependency(CalibrationRequest).dependency)
_receive_sheet_upload = asynccontextmanager(create_multipart_dependency("sheet").dependency)


async def _receive_validation_request(
    request: Request, limits: SettingsDep
) -> AsyncIterator[CalibrationRequest | SheetRequest]:
    """Yield the body as a lab sheet form or as JSON, according to `Content-Type`, while holding a large-job slot."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with _receive_sheet_upload(request, limits) as upload, get_large_job_limiter(request):
            yield parse_sheet_request(upload)
    else:
        async with _receive_json_body(request, limits) as body:
            yield body


ValidationRequestDep = Annotated[
    CalibrationRequest | SheetRequest, Depends(_receive_validation_request, scope="function")
]


def _create_validation(
    validations: ValidationService,
    calibration: str | None,
    model: str | None,
    body: CalibrationRequest | SheetRequest,
    limits: Limits,
) -> ValidationReport:
    if body.extends:
        raise LoamlightError("`extends` does not apply to a validation. Omit it.")
    model = model or body.model
    if isinstance(body, SheetRequest):
        return validations.create_from_sheet(calibration, replace(body, model=model))
    lab_data = body.to_lab_data(limits)
    return validations.create_from_values(calibration, model, body.name, lab_data, body.confirmed_properties)


@router.get("/batches/{batch_id}/draw", response_model=SampleSelection)
def draw_validation_samples(
    batch_id: IdParam,
    _slot: LargeJobSlotDep,
    selection_service: SampleSelectionServiceDep,
    count: Annotated[int, Query(ge=1, le=3000)] = 30,
    suggested: Annotated[
        int, Query(ge=0, le=500, description="Also exclude this many samples that are suggested for calibration")
    ] = 0,
    calibration: Annotated[
        BoundedText | None, Query(description="The `calibration` parameter of those suggestions")
    ] = None,
) -> Response:
    """Draw random samples of a batch to send to the lab for a validation. The draw is deterministic."""
    return create_json_response(selection_service.draw_validation_samples(batch_id, count, suggested, calibration))


@router.post(
    "/calibrations/{calibration_id}/validations", response_model=ValidationReport, openapi_extra=_JSON_OR_SHEET_SCHEMA
)
def validate_calibration(
    calibration_id: CalibrationReferenceParam,
    body: ValidationRequestDep,
    validations: ValidationServiceDep,
    limits: SettingsDep,
) -> Response:
    """Evaluate a calibration on independent lab results, and store the validation.

    Send the JSON body of `POST /v1/calibrations`, or a lab sheet as a multipart form.
    """
    return create_json_response(_create_validation(validations, calibration_id, None, body, limits))


@router.post("/models/{name}/validations", response_model=ValidationReport, openapi_extra=_JSON_OR_SHEET_SCHEMA)
def validate_model(
    name: ModelNameParam, body: ValidationRequestDep, validations: ValidationServiceDep, limits: SettingsDep
) -> Response:
    """Evaluate an uncalibrated model on lab results, and store the validation.

    Send the JSON body of `POST /v1/calibrations`, or a lab sheet as a multipart form.
    """
    return create_json_response(_create_validation(validations, None, name, body, limits))


@router.get("/calibrations/{calibration_id}/validations", response_model=ValidationsAndGrades)
def list_calibration_validations(
    calibration_id: CalibrationReferenceParam, validations: ValidationServiceDep
) -> Response:
    """List a calibration's validations, oldest first, with each property's current grade."""
    return create_json_response(validations.list_validations_and_grades(calibration_id, None))


@router.get("/models/{name}/validations", response_model=ValidationsAndGrades)
def list_model_validations(name: ModelNameParam, validations: ValidationServiceDep) -> Response:
    """List an uncalibrated model's validations, oldest first, with each property's current grade."""
    return create_json_response(validations.list_validations_and_grades(None, name))


@router.get("/validations/{validation_id}", response_model=ValidationReport)
def get_validation(validation_id: IdParam, validations: ValidationServiceDep) -> Response:
    """Return a validation's report, with the error statistics of each property."""
    return create_json_response(validations.get_validation(validation_id))


@router.post("/validations/{validation_id}/withdrawal", response_model=ValidationReport)
def withdraw_validation(validation_id: IdParam, validations: ValidationServiceDep) -> Response:
    """Withdraw a validation that was created by mistake. It remains listed, but no longer affects grades."""
    return create_json_response(validations.withdraw_validation(validation_id))


@router.post(
    "/batches/{batch_id}/means",
    response_model=BatchMeansResponse,
    openapi_extra=build_request_body_schema(BatchMeansRequest),
)
def estimate_batch_means(
    batch_id: IdParam,
    body: Annotated[BatchMeansRequest, create_json_body_dependency(BatchMeansRequest, is_optional=True)],
    means_service: BatchMeansServiceDep,
) -> Response:
    """Estimate each property's mean over a batch, or over each group of the metadata key `by`.

    With a `validation` on random samples of the batch, the means are bias-corrected and have intervals.
    """
    return create_json_response(means_service.compute_means(batch_id, body.validation, body.by))
