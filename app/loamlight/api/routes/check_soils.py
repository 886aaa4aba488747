"""Routes for check soils and their control charts."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from loamlight.api.dependencies import IdParam, LargeJobSlotDep, QualityControlMonitorDep
from loamlight.api.openapi import Tag, build_request_body_schema
from loamlight.api.parsers.streaming import create_json_body_dependency
from loamlight.api.responses import create_json_response
from loamlight.api.schemas import BoundedText, CheckSoilRequest
from loamlight.service.quality_control.control_charts import ControlChart
from loamlight.storage.check_soils import CheckSoil

router = APIRouter(prefix="/v1/check-soils", tags=[Tag.CHECK_SOILS])


class CheckSoilList(TypedDict):
    """All registered check soils."""

    check_soils: list[CheckSoil]


class ControlChartList(TypedDict):
    """A check soil's control charts, one per instrument."""

    charts: list[ControlChart]


@router.post("", response_model=CheckSoil, openapi_extra=build_request_body_schema(CheckSoilRequest))
def register_check_soil(
    body: Annotated[CheckSoilRequest, create_json_body_dependency(CheckSoilRequest)], monitor: QualityControlMonitorDep
) -> Response:
    """Register a sample id as a check soil. Its scans are then tested against control limits for instrument drift."""
    return create_json_response(vars(monitor.register_check_soil(body.sample_id, from_now=body.from_now)))


@router.get("", response_model=CheckSoilList)
def list_check_soils(monitor: QualityControlMonitorDep) -> Response:
    """List the registered check soils."""
    return create_json_response({"check_soils": monitor.list_check_soils()})


@router.get("/{soil_id}/charts", response_model=ControlChartList)
def list_control_charts(
    soil_id: IdParam,
    _slot: LargeJobSlotDep,
    monitor: QualityControlMonitorDep,
    calibration: Annotated[
        BoundedText | None, Query(description="Defaults to the calibration that predicted each chart's latest scan")
    ] = None,
) -> Response:
    """List a check soil's control charts, one per instrument."""
    return create_json_response({"charts": monitor.control_charts.list_charts(soil_id, calibration)})


@router.delete("/{soil_id}", status_code=204)
def delete_check_soil(soil_id: IdParam, monitor: QualityControlMonitorDep) -> None:
    """Delete a check soil and its control charts. Its scans and predictions remain in the prediction log."""
    monitor.delete_check_soil(soil_id)
