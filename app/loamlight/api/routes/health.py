"""Routes for health probes and Prometheus metrics."""

from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST
from typing_extensions import TypedDict

from loamlight.api.dependencies import BatchReaderDep
from loamlight.api.openapi import Tag
from loamlight.service.metrics import render_metrics

router = APIRouter(tags=[Tag.HEALTH])


class HealthResponse(TypedDict):
    """The response of a successful health probe."""

    status: Literal["ok"]


@router.get("/healthz")
async def check_liveness() -> HealthResponse:
    """Check that the process is running."""
    return {"status": "ok"}


@router.get("/readyz")
def check_readiness(batch_reader: BatchReaderDep) -> HealthResponse:
    """Check that the models are loaded and the database is reachable."""
    batch_reader.check_connection()
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics() -> Response:
    """Return this replica's metrics in the Prometheus text format."""
    return Response(render_metrics(), media_type=CONTENT_TYPE_LATEST)
