"""FastAPI dependencies: service components, concurrency slots and shared parameter types."""

import hashlib
from collections.abc import AsyncIterator, Iterable
from typing import Annotated, Any

from anyio import CapacityLimiter
from fastapi import Depends, Header, Path, Query, Request

from loamlight.core.errors import ServiceOverloadedError
from loamlight.core.ids import ID_PATTERN, NO_NUL_PATTERN
from loamlight.models.registry import ModelRegistry
from loamlight.service.calibration.fitting import CalibrationService
from loamlight.service.calibration.registry import CalibrationRegistry
from loamlight.service.container import ServiceContainer
from loamlight.service.exports import ExportService
from loamlight.service.prediction.batches import BatchService
from loamlight.service.prediction.uploads import UploadService
from loamlight.service.quality_control.monitor import QualityControlMonitor
from loamlight.service.sample_selection import SampleSelectionService
from loamlight.service.scan_queries import ScanQueries
from loamlight.service.settings import Settings
from loamlight.service.validation.batch_means import BatchMeansService
from loamlight.service.validation.validations import ValidationService
from loamlight.storage.batch_reader import BatchReader
from loamlight.storage.batch_writer import IdempotencyKey
from loamlight.storage.lab_results import LabResultStore
from loamlight.storage.result_queries import ResultQueries

IDEMPOTENCY_KEY_HEADER = "Idempotency-Key"
MAX_IDEMPOTENCY_KEY_LENGTH = 200

_MAX_WAITING_REQUESTS_PER_SLOT = 16


def _inject_component(attribute_name: str) -> Any:
    """Create a dependency that returns the attribute `attribute_name` of the `ServiceContainer`."""

    # Async, because FastAPI runs a synchronous dependency in its thread pool.
    async def get_component(request: Request) -> Any:
        return getattr(request.app.state.service, attribute_name)

    return Depends(get_component)


async def _get_service_container(request: Request) -> ServiceContainer:
    return request.app.state.service


ServiceContainerDep = Annotated[ServiceContainer, Depends(_get_service_container)]
SettingsDep = Annotated[Settings, _inject_component("settings")]
ModelRegistryDep = Annotated[ModelRegistry, _inject_component("models")]
BatchReaderDep = Annotated[BatchReader, _inject_component("batch_reader")]
BatchServiceDep = Annotated[BatchService, _inject_component("batches")]
UploadServiceDep = Annotated[UploadService, _inject_component("uploads")]
ScanQueriesDep = Annotated[ScanQueries, _inject_component("scan_queries")]
CalibrationRegistryDep = Annotated[CalibrationRegistry, _inject_component("calibrations")]
CalibrationServiceDep = Annotated[CalibrationService, _inject_component("calibration_service")]
SampleSelectionServiceDep = Annotated[SampleSelectionService, _inject_component("sample_selection")]
ValidationServiceDep = Annotated[ValidationService, _inject_component("validations")]
BatchMeansServiceDep = Annotated[BatchMeansService, _inject_component("batch_means")]
QualityControlMonitorDep = Annotated[QualityControlMonitor, _inject_component("quality_control")]
ExportServiceDep = Annotated[ExportService, _inject_component("exports")]
ResultQueriesDep = Annotated[ResultQueries, _inject_component("result_queries")]
LabResultStoreDep = Annotated[LabResultStore, _inject_component("lab_results")]

IdParam = Annotated[str, Path(pattern=NO_NUL_PATTERN, max_length=100)]
ModelNameParam = Annotated[
    str, Path(pattern=NO_NUL_PATTERN, max_length=200, openapi_examples={"default": {"value": "default"}})
]
CalibrationReferenceParam = Annotated[
    str, Path(pattern=NO_NUL_PATTERN, max_length=500, description="A calibration's id or name")
]
BeforeIdParam = Annotated[str | None, Query(pattern=ID_PATTERN, description="The `next` value of the previous page")]
PageSizeParam = Annotated[int, Query(ge=1, le=1000)]
IdempotencyKeyHeader = Annotated[
    str | None,
    Header(
        alias=IDEMPOTENCY_KEY_HEADER,
        max_length=MAX_IDEMPOTENCY_KEY_LENGTH,
        description="Repeating a request with the same key returns the original batch",
    ),
]


def get_large_job_limiter(request: Request) -> CapacityLimiter:
    """Return the limiter of concurrent large jobs, which bounds memory use and the latency of small requests.

    Raises ServiceOverloadedError if its queue is full.
    """
    limiter: CapacityLimiter = request.app.state.large_job_limiter
    _check_queue_capacity(limiter)
    return limiter


def _check_queue_capacity(limiter: CapacityLimiter) -> None:
    if limiter.statistics().tasks_waiting >= _MAX_WAITING_REQUESTS_PER_SLOT * limiter.total_tokens:
        raise ServiceOverloadedError


async def _acquire_large_job_slot(request: Request) -> AsyncIterator[None]:
    async with get_large_job_limiter(request):
        yield


async def _acquire_batch_read_slot(request: Request) -> AsyncIterator[None]:
    limiter: CapacityLimiter = request.app.state.batch_read_limiter
    _check_queue_capacity(limiter)
    async with limiter:
        yield


LargeJobSlotDep = Annotated[None, Depends(_acquire_large_job_slot, scope="function")]
"""Holds a large-job concurrency slot while the route function runs."""
BatchReadSlotDep = Annotated[None, Depends(_acquire_batch_read_slot, scope="function")]
"""Holds the concurrency slot for reading a whole batch. It is separate so that reads do not queue behind uploads."""


def build_idempotency_key(
    header_value: str | None, request: Request, body_chunks: Iterable[bytes]
) -> IdempotencyKey | None:
    """Pair the `Idempotency-Key` header with a SHA-256 digest of the query string and `body_chunks`.

    Returns None, without consuming `body_chunks`, if `header_value` is None or empty.
    """
    if not header_value:
        return None
    digest = hashlib.sha256(request.scope["query_string"])
    for chunk in body_chunks:
        digest.update(b"%d:" % len(chunk))
        digest.update(chunk)
    return IdempotencyKey(header_value, digest.hexdigest())
