"""Routes that import, list and delete stored lab results."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from loamlight.api.dependencies import (
    BatchReaderDep,
    CalibrationServiceDep,
    IdParam,
    LabResultStoreDep,
    LargeJobSlotDep,
)
from loamlight.api.openapi import Tag
from loamlight.api.parsers.lab_sheet_form import LAB_SHEET_FORM_SCHEMA, LabSheetUploadDep, parse_sheet_request
from loamlight.api.responses import create_json_response
from loamlight.api.schemas import BoundedText
from loamlight.core.errors import LoamlightError
from loamlight.service.lab.sheets import LabDeliverySummary
from loamlight.storage.lab_results import StoredLabResult

router = APIRouter(prefix="/v1/lab-results", tags=[Tag.LAB_RESULTS])


class LabResultList(TypedDict):
    """The stored lab results of a sample or a batch."""

    results: list[StoredLabResult]


@router.post("", response_model=LabDeliverySummary, openapi_extra=LAB_SHEET_FORM_SCHEMA)
def import_lab_results(
    upload: LabSheetUploadDep, _slot: LargeJobSlotDep, calibration_service: CalibrationServiceDep
) -> Response:
    """Store a lab sheet's results as one delivery, without fitting a calibration."""
    return create_json_response(calibration_service.import_lab_results(parse_sheet_request(upload)))


@router.get("", response_model=LabResultList)
def list_lab_results(
    _slot: LargeJobSlotDep,
    lab_result_store: LabResultStoreDep,
    batch_reader: BatchReaderDep,
    sample_id: Annotated[
        BoundedText | None,
        Query(
            description="List every result for this sample id, including superseded ones",
            openapi_examples={"id": {"value": "synthetic_S01"}},
        ),
    ] = None,
    batch: Annotated[
        BoundedText | None, Query(description="List the latest results for the samples of the batch with this id")
    ] = None,
) -> Response:
    """List the stored lab results of a sample or a batch. Exactly one of `sample_id` and `batch` is required."""
    if sample_id and not batch:
        return create_json_response({"results": lab_result_store.find_by_sample_ids([sample_id])})
    if batch and not sample_id:
        _, samples = batch_reader.load_header_and_samples(batch)
        return create_json_response({"results": lab_result_store.find_latest_for_samples(samples)})
    raise LoamlightError("Give either `sample_id` or `batch`.")


@router.delete("/{delivery}", status_code=204)
def delete_lab_results(delivery: IdParam, lab_result_store: LabResultStoreDep) -> None:
    """Delete the lab results that were imported together as `delivery`. Calibrations retain their own copies."""
    lab_result_store.delete_delivery(delivery)
