"""Routes that query the prediction log and delete batches from it."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from loamlight.api.dependencies import (
    BatchReaderDep,
    BatchServiceDep,
    BeforeIdParam,
    IdParam,
    PageSizeParam,
    ResultQueriesDep,
    ScanQueriesDep,
)
from loamlight.api.openapi import Tag
from loamlight.api.responses import create_json_response, create_page_response
from loamlight.api.schemas import BoundedText
from loamlight.core.errors import LoamlightError
from loamlight.spectra.white_reference import WhiteReferenceReport
from loamlight.storage.batch_reader import BatchFilter
from loamlight.storage.records import Batch, BatchSummary, LoggedResult, MeasuredValue, Spectrum
from loamlight.storage.result_queries import CURSOR_PATTERN

router = APIRouter(prefix="/v1", tags=[Tag.PREDICTION_LOG])


class BatchPage(TypedDict):
    """One page of batches. `next` is the `before` value of the next page, or null on the last page."""

    batches: list[BatchSummary]
    next: str | None


class MeasuredValueList(TypedDict):
    """The stored lab values that match a batch's results."""

    measured: list[MeasuredValue]


class ResultPage(TypedDict):
    """One page of results. `next` is the next `cursor`, or, with `sample_id`, the next `before` value."""

    results: list[LoggedResult]
    next: str | None


@router.get("/batches", response_model=BatchPage)
def list_batches(
    batch_reader: BatchReaderDep,
    model: BoundedText | None = None,
    calibration: BoundedText | None = None,
    sample_id: BoundedText | None = None,
    search: Annotated[
        BoundedText | None, Query(description="A substring of the first file's name or of a sample id")
    ] = None,
    since: datetime | None = None,
    until: datetime | None = None,
    before: BeforeIdParam = None,
    limit: PageSizeParam = 50,
) -> Response:
    """List logged batches, newest first. `since` and `until` are in UTC unless they include a time zone."""
    batch_filter = BatchFilter(model, calibration, sample_id, search, since, until)
    summaries = batch_reader.list_batches(batch_filter, before, limit + 1)
    return create_page_response("batches", summaries, "batch_id", limit)


@router.get("/batches/{batch_id}", response_model=Batch)
def get_batch(batch_reader: BatchReaderDep, batch_id: IdParam) -> Response:
    """Return a logged batch, identical to its original prediction response."""
    return create_json_response(batch_reader.read_batch(batch_id, raw_predictions=True))


@router.delete("/batches/{batch_id}", status_code=204)
def delete_batch(batch_service: BatchServiceDep, batch_id: IdParam) -> None:
    """Permanently delete a batch. Calibrations and other batches that use its scans retain those scans."""
    batch_service.delete_batch(batch_id)


@router.get("/batches/{batch_id}/measured", response_model=MeasuredValueList)
def list_measured_values(scan_queries: ScanQueriesDep, batch_id: IdParam) -> Response:
    """List the stored lab values that match a batch's results."""
    return create_json_response({"measured": scan_queries.list_measured_values(batch_id)})


@router.get("/batches/{batch_id}/quality", response_model=WhiteReferenceReport)
def get_batch_quality(scan_queries: ScanQueriesDep, batch_id: IdParam) -> Response:
    """Return a batch's white reference scans and their drift."""
    return create_json_response(scan_queries.get_white_reference_report(batch_id))


@router.get("/results", response_model=ResultPage)
def list_results(
    result_queries: ResultQueriesDep,
    sample_id: BoundedText | None = None,
    before: BeforeIdParam = None,
    cursor: Annotated[
        str | None, Query(pattern=CURSOR_PATTERN, description="The `next` value of the previous page")
    ] = None,
    limit: PageSizeParam = 1000,
) -> Response:
    """List logged results after `cursor`, or from the start of the log.

    To poll, pass `next` as the following request's `cursor`. An empty page means that there are no new results yet.

    With `sample_id` instead of `cursor`, list that sample's results, newest first. A result that has no `sample_id` is
    matched by its `id` or its file name.
    """
    if sample_id is not None and not cursor:
        results = result_queries.list_results_for_sample(sample_id, before, limit + 1)
        return create_page_response("results", results, "result_id", limit)
    if sample_id is not None or before:
        raise LoamlightError("`before` requires `sample_id`, and `cursor` cannot be combined with either.")
    results, next_cursor = result_queries.list_results_since(cursor or "", limit)
    return create_json_response({"next": next_cursor, "results": results})


@router.get("/results/{result_id}/spectrum", response_model=Spectrum)
def get_result_spectrum(
    scan_queries: ScanQueriesDep,
    result_id: IdParam,
    scan: Annotated[
        int | None,
        Query(ge=0, description="The 0-based index of one replicate scan. Defaults to the mean of the replicates"),
    ] = None,
) -> Response:
    """Return a result's reflectance spectrum as it was parsed, before any correction."""
    wavelengths, reflectance = scan_queries.get_spectrum(result_id, scan)
    return create_json_response({"wavelengths": wavelengths, "reflectance": reflectance})
