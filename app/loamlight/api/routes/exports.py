"""Routes for file exports, the HTML report and the view models of the web page."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field
from typing_extensions import TypedDict

from loamlight.api.dependencies import BatchReaderDep, BatchReadSlotDep, ExportServiceDep, IdParam
from loamlight.api.openapi import Tag, build_request_body_schema
from loamlight.api.parsers.streaming import create_json_body_dependency
from loamlight.api.responses import create_attachment_response, create_json_response
from loamlight.api.schemas import BaseRequest, BoundedText, build_example_config
from loamlight.exports.display_text import DISPLAY_TERMS, PROPERTY_LABELS
from loamlight.exports.number_formatting import DISPLAY_PRECISION, DisplayPrecision
from loamlight.exports.report import ReportOptions
from loamlight.service.exports import BatchView, SampleView
from loamlight.service.options import EXPORT_MEDIA_TYPES, ExportFormat
from loamlight.web.page import CONTENT_SECURITY_POLICY

router = APIRouter(prefix="/v1", tags=[Tag.EXPORTS])

_HTML_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"text/html": {}}}}


class ReportRequest(BaseRequest):
    """The title fields and contents of a batch report."""

    model_config = build_example_config({"title": "Soil report", "laboratory": "Our lab", "client": "Their farm"})

    title: BoundedText | None = None
    laboratory: BoundedText | None = None
    client: BoundedText | None = None
    properties: tuple[BoundedText, ...] = Field(
        (), description="Defaults to the properties that are calibrated or graded above `screening only`"
    )
    samples: tuple[BoundedText, ...] = Field((), description="Sample ids or result ids. Defaults to all samples")
    per_sample: bool = Field(False, description="Add one page per sample")


class DisplayVocabulary(TypedDict):
    """Display text: `labels` by property, `words` by identifier in a message, and the rounding `precision`."""

    labels: dict[str, str]
    words: dict[str, str]
    precision: DisplayPrecision


@router.get(
    "/batches/{batch_id}/export",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in EXPORT_MEDIA_TYPES.values()}}},
)
def export_batch(
    export_service: ExportServiceDep,
    batch_reader: BatchReaderDep,
    batch_id: IdParam,
    _slot: BatchReadSlotDep,
    format: ExportFormat = "csv",
    decimal: Annotated[
        Literal["point", "comma"],
        Query(description="The decimal separator in CSV. `comma` also sets the delimiter to a semicolon"),
    ] = "point",
) -> Response:
    """Download a batch as a CSV or Excel table, or as GeoJSON with the samples' coordinates."""
    creation_date = batch_reader.get_header(batch_id)["created_at"][:10]
    file_name = f"loamlight-{creation_date}-{batch_id[-8:]}.{format}"
    content = export_service.export_batch(batch_id, format, decimal_comma=decimal == "comma")
    return create_attachment_response(content, EXPORT_MEDIA_TYPES[format], file_name)


@router.get("/batches/{batch_id}/report", response_class=Response, responses=_HTML_RESPONSES)
def get_batch_report(
    export_service: ExportServiceDep,
    batch_id: IdParam,
    _slot: BatchReadSlotDep,
    options: Annotated[ReportRequest, Query()],
) -> Response:
    """Render a batch's client report as one HTML file, printable on A4 or Letter."""
    content = export_service.render_report(batch_id, ReportOptions(**vars(options)))
    return Response(content, media_type="text/html", headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY})


@router.post(
    "/batches/{batch_id}/report",
    response_class=Response,
    responses=_HTML_RESPONSES,
    openapi_extra=build_request_body_schema(ReportRequest),
)
def render_batch_report(
    export_service: ExportServiceDep,
    batch_id: IdParam,
    options: Annotated[ReportRequest, create_json_body_dependency(ReportRequest, is_optional=True)],
) -> Response:
    """Render a batch's client report from options in the body, for many `samples` or to keep names out of the URL."""
    return get_batch_report(export_service, batch_id, None, options)


@router.get("/batches/{batch_id}/view", response_model=BatchView)
def get_batch_view(export_service: ExportServiceDep, batch_id: IdParam, _slot: BatchReadSlotDep) -> Response:
    """Return a batch with its values rounded and labelled for display, and the basis of those values."""
    return create_json_response(export_service.get_batch_view(batch_id))


@router.get("/results/{result_id}/view", response_model=SampleView)
def get_result_view(export_service: ExportServiceDep, result_id: IdParam) -> Response:
    """Return one result formatted for display, with its files and its sample's other predictions."""
    return create_json_response(export_service.get_sample_view(result_id))


@router.get("/vocabulary")
async def get_vocabulary() -> DisplayVocabulary:
    """Return the display labels of properties and of backticked identifiers in messages, and the rounding rules."""
    return {"labels": PROPERTY_LABELS, "words": DISPLAY_TERMS, "precision": DISPLAY_PRECISION}
