"""The LitServe and plain FastAPI servers that `benchmarks.serving` compares with Loamlight.

    python -m benchmarks.baseline_servers fastapi PORT WORKERS
    python -m benchmarks.baseline_servers litserve PORT BATCH_SIZE BATCH_TIMEOUT_SECONDS zmq|mp WORKERS HTTP_SERVERS

Both use Loamlight's JSON parser, file readers, preprocessing, ONNX Runtime, postprocessing and prediction log, so they
do the same work and return the same response.
"""

import sys
from typing import Any

import litserve
import orjson
import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool

from loamlight.api.parsers.json_body import parse_json_body
from loamlight.api.responses import create_json_response
from loamlight.api.schemas import PredictRequest
from loamlight.core.arrays import to_float32_array
from loamlight.core.limits import DEFAULT_LIMITS
from loamlight.formats.batch_reader import InputFile
from loamlight.service.container import ServiceContainer
from loamlight.service.options import UploadOptions
from loamlight.service.prediction.batches import PredictionJob
from loamlight.service.settings import Settings
from loamlight.spectra.grid import ASD_GRID
from loamlight.spectra.scan import Scan


async def parse_request_arrays(request: Request) -> dict[str, Any]:
    """Parse a prediction request's JSON body into float32 arrays and the model and calibration names."""
    body = parse_json_body(await request.body(), PredictRequest, DEFAULT_LIMITS)
    return {
        "arrays": [to_float32_array(spectrum.values) for spectrum in body.spectra],
        "model": body.model,
        "calibration": body.calibration,
    }


def create_prediction_job(service: ServiceContainer, payload: dict[str, Any]) -> PredictionJob:
    """Create a job from the output of `parse_request_arrays`. The spectra must be on the ASD grid."""
    model, calibration = payload["model"], payload["calibration"]
    registry = service.calibrations
    predictor = registry.get_cached_predictor(model, calibration) or registry.get_predictor(model, calibration)
    return PredictionJob(predictor, [[Scan("1", ASD_GRID, values)] for values in payload["arrays"]], "JSON")


class BatchedLitApi(litserve.LitAPI):
    """A LitServe API with dynamic batching: one network run and one commit per batch of JSON requests or uploads."""

    def setup(self, device: str) -> None:
        self.service = ServiceContainer(Settings())

    def decode_request(self, request: Request) -> PredictionJob:
        """Create a job from a parsed JSON body or a multipart form."""
        if "arrays" in request:
            return create_prediction_job(self.service, request)
        files = [InputFile(part.filename, lambda part=part: part.file) for part in request.getlist("files")]
        return self.service.uploads.create_job(files, UploadOptions(request.get("model"), request.get("calibration")))

    def batch(self, inputs: list[PredictionJob]) -> list[PredictionJob]:
        return inputs

    def predict(self, jobs: Any) -> Any:
        """Predict a list of jobs, or the single job that LitServe passes when batching is disabled."""
        if isinstance(jobs, PredictionJob):
            return self.service.batches.predict_batch(jobs)
        return self.service.batches.predict_micro_batch(jobs)

    def encode_response(self, output: Any) -> Response:
        return Response(orjson.dumps(output), media_type="application/json")


def create_fastapi_app() -> FastAPI:
    """Create an app without batching: one network run and one commit per request."""
    app = FastAPI()
    service = ServiceContainer(Settings())

    @app.post("/v1/predict")
    async def predict_spectra(request: Request) -> Response:
        payload = await parse_request_arrays(request)
        batch = await run_in_threadpool(lambda: service.batches.predict_batch(create_prediction_job(service, payload)))
        return create_json_response(batch)

    app.get("/health")(lambda: "ok")
    return app


def run_fastapi_server(port: str, worker_count: str) -> None:
    """Serve the plain FastAPI app. The parameters are the command-line arguments."""
    uvicorn.run(
        "benchmarks.baseline_servers:create_fastapi_app",
        factory=True,
        port=int(port),
        workers=int(worker_count),
        access_log=False,
    )


def run_litserve_server(
    port: str, max_batch_size: str, batch_timeout_seconds: str, queue_type: str, worker_count: str, server_count: str
) -> None:
    """Serve `BatchedLitApi`. The parameters are the command-line arguments."""
    # LitServe has no hook for its JSON parser. With this patch, its queue carries arrays instead of lists of floats.
    Request.json = parse_request_arrays
    api = BatchedLitApi(
        max_batch_size=int(max_batch_size), batch_timeout=float(batch_timeout_seconds), api_path="/v1/predict"
    )
    server = litserve.LitServer(
        api, accelerator="cpu", workers_per_device=int(worker_count), fast_queue=queue_type == "zmq", timeout=600
    )
    server.run("127.0.0.1", int(port), int(server_count), log_level="warning", generate_client_file=False)


if __name__ == "__main__":
    framework, *server_arguments = sys.argv[1:]
    if framework == "fastapi":
        run_fastapi_server(*server_arguments)
    else:
        run_litserve_server(*server_arguments)
