"""The route that predicts from spectra in a JSON or NumPy `.npy` body."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from loamlight.api.dependencies import IdempotencyKeyHeader, ServiceContainerDep, build_idempotency_key
from loamlight.api.openapi import FILE_SCHEMA, Tag, build_query_parameter_schemas, build_request_body_schema
from loamlight.api.parsers.json_body import MAX_SMALL_BODY_BYTES, parse_json_body, to_request_validation_error
from loamlight.api.parsers.npy import NpyPredictQuery
from loamlight.api.parsers.streaming import read_stream, spool_body_and_acquire_slot, stream_body_with_limit
from loamlight.api.responses import create_json_response, serialize_result_chunks
from loamlight.api.schemas import PredictRequest
from loamlight.calibration.predictor import Predictor
from loamlight.core.errors import LoamlightError
from loamlight.core.limits import Limits
from loamlight.inference.prediction import PREDICTION_CHUNK_SIZE
from loamlight.service.prediction.batches import PredictionJob
from loamlight.spectra.samples import Sample
from loamlight.storage.records import Batch

router = APIRouter(prefix="/v1", tags=[Tag.PREDICTIONS])

_NPY_MAGIC = b"\x93NUMPY"
_PREDICT_REQUEST_SCHEMA: dict[str, Any] = build_request_body_schema(PredictRequest)
_PREDICT_REQUEST_SCHEMA["parameters"] = build_query_parameter_schemas(NpyPredictQuery)
_PREDICT_REQUEST_SCHEMA["requestBody"]["content"]["application/x-npy"] = {"schema": FILE_SCHEMA}


class _ParsedPredictRequest(NamedTuple):
    model: str | None
    calibration: str | None
    samples: list[Sample]
    source: str
    instrument: str | None


@router.post("/predict", response_model=Batch, openapi_extra=_PREDICT_REQUEST_SCHEMA)
async def predict_spectra(
    request: Request, service: ServiceContainerDep, idempotency_key: IdempotencyKeyHeader = None
) -> Response:
    """Predict soil properties with 90% prediction intervals from spectra, and log them as one batch.

    An invalid spectrum gets the status `rejected` and does not affect the other results.

    For bulk input, send a NumPy `.npy` float array of shape (spectra, bands). The query parameters apply only to a
    `.npy` body.
    """

    def create_job(body: bytes, parsed_request: _ParsedPredictRequest, predictor: Predictor) -> PredictionJob:
        return PredictionJob(
            predictor,
            parsed_request.samples,
            parsed_request.source,
            build_idempotency_key(idempotency_key, request, [body]),
            parsed_request.instrument or None,
        )

    def predict_large_request(read_body: Callable[[], bytes], parsed_request: _ParsedPredictRequest | None) -> Response:
        body = read_body()
        parsed_request = parsed_request or _parse_predict_request(request, body, service.settings)
        predictor = service.calibrations.get_predictor(parsed_request.model, parsed_request.calibration)
        return create_json_response(
            service.batches.predict_batch(create_job(body, parsed_request, predictor), serialize_result_chunks)
        )

    stream = stream_body_with_limit(request, service.settings, "max_json_bytes")
    body_prefix = await read_stream(stream, MAX_SMALL_BODY_BYTES + 1)
    parsed_request = None
    if len(body_prefix) <= MAX_SMALL_BODY_BYTES:
        # `body_prefix` is the whole body. It is parsed on the event loop, and micro-batched if it has few enough scans.
        parsed_request = _parse_predict_request(request, body_prefix, service.settings)
        scan_count = sum(map(len, parsed_request.samples))
        if scan_count <= PREDICTION_CHUNK_SIZE:
            state = request.app.state
            predictor = await state.predictor_cache.get_predictor(parsed_request.model, parsed_request.calibration)
            job = create_job(body_prefix, parsed_request, predictor)
            return create_json_response(await state.batcher.submit(job, scan_count))
    async with spool_body_and_acquire_slot(request, body_prefix, stream) as read_body:
        return await run_in_threadpool(predict_large_request, read_body, parsed_request)


def _parse_predict_request(request: Request, body: bytes, limits: Limits) -> _ParsedPredictRequest:
    """Parse a `.npy` or JSON body. The pydantic model is not returned, so its Python floats are freed immediately."""
    if body.startswith(_NPY_MAGIC):
        try:
            query = NpyPredictQuery.model_validate(dict(request.query_params))
        except ValidationError as error:
            raise to_request_validation_error(error, "query") from None
        samples = query.parse_samples(body, limits)
        return _ParsedPredictRequest(query.model, query.calibration, samples, "Array", query.instrument)
    if request.scope["query_string"] and NpyPredictQuery.model_fields.keys() & request.query_params.keys():
        raise LoamlightError("With JSON, `model` and the other options go in the body, not in the query string.")
    json_body = parse_json_body(body, PredictRequest, limits)
    samples = json_body.to_samples(limits)
    return _ParsedPredictRequest(json_body.model, json_body.calibration, samples, "JSON", json_body.instrument)
