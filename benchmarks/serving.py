"""Compare Loamlight with LitServe and plain FastAPI, on loopback with a real Postgres. Requires wrk and Linux.

The servers are measured in interleaved rounds, so that drift in the machine's speed affects them equally. Each server
is suspended while the others are measured, and each reported metric is the median over the rounds.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import orjson
import pandas

import loamlight
from benchmarks.measure import (
    MULTIPART_HEADERS,
    build_multipart_body,
    make_asd_files,
    measure_seconds,
    post_body,
    run_wrk,
)
from benchmarks.scale import print_scaling_report, print_startup_report
from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from loamlight.formats.synthetic import build_zip_archive
from loamlight.models.bundle import open_bundle
from loamlight.service.container import ServiceContainer
from loamlight.service.prediction.batches import WRITE_CHUNK_SIZE
from loamlight.service.settings import Settings
from tests.support.servers import (
    LOAMLIGHT_EXECUTABLE,
    PostgresServer,
    build_environment,
    find_free_port,
    find_postgres_bin_directory,
    wait_until_ready,
)
from tests.support.synthetic_spectra import SOIL_SPECTRUM, make_synthetic_site

FILE_COUNT = 5000
# LitServe's form parser accepts at most 1,000 files, and it uses more than one core only for concurrent requests.
LITSERVE_FILES_PER_REQUEST = 250
CONNECTION_COUNT = 32

# A baseline's configuration is both its display name and its arguments to `benchmarks.baseline_servers`.
LOAMLIGHT_CONFIG = "Loamlight"
FASTAPI_CONFIG = f"fastapi {min(os.cpu_count() or 1, 4)}"
# Maximum batch size, batch timeout in seconds, queue type, inference worker count and HTTP server count.
LITSERVE_CONFIGS = [
    "litserve 1 0 zmq 1 1",
    "litserve 1 0 zmq 2 2",
    "litserve 32 0.005 mp 1 2",
    "litserve 32 0.005 zmq 1 1",
    "litserve 16 0.005 zmq 2 2",
]
REQUEST_FIELDS_BY_CASE = {
    "rese-ap": {"model": "rese-ap"},
    "default": {"model": "default"},
    "calibrated": {"calibration": "site"},
}
RUNTIME_METRIC_KEY = ("bare runtime", "rate")

Metrics = dict[tuple[str, str], float]
"""Values by (server configuration, metric name)."""


def build_predict_body(case: str) -> bytes:
    """Build the JSON body of a single-spectrum prediction request."""
    return orjson.dumps({"spectra": [{"values": SOIL_SPECTRUM.round(6).tolist()}], **REQUEST_FIELDS_BY_CASE[case]})


class BenchmarkServer:
    """A server with its own database and process group. After `warm_up`, it runs only inside `resume`."""

    def __init__(self, config: str, postgres: PostgresServer, device: str, calibration_file: bytes) -> None:
        port = str(find_free_port())
        self.config = config
        self.url = f"http://127.0.0.1:{port}"
        if config == LOAMLIGHT_CONFIG:
            command = [LOAMLIGHT_EXECUTABLE, "serve", "--port", port]
        else:
            framework, *server_arguments = config.split()
            command = [sys.executable, "-m", "benchmarks.baseline_servers", framework, port, *server_arguments]
        database_url = postgres.create_database()
        with closing(ServiceContainer(Settings(database_url=database_url), preload_models=False)) as service:
            service.calibrations.import_file(calibration_file)
        self._process = subprocess.Popen(
            command,
            env=build_environment(database_url=database_url, device=device) | {"OPENBLAS_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.pid = self._process.pid

    def warm_up(self) -> None:
        """Wait until the server is ready, send it one second of load for each case, then suspend it."""
        health_path = "/readyz" if self.config == LOAMLIGHT_CONFIG else "/health"
        wait_until_ready(self.url + health_path, self._process)
        for case in REQUEST_FIELDS_BY_CASE:
            run_wrk(self.url, build_predict_body(case), CONNECTION_COUNT, duration_seconds=1)
        self._suspend_processes()

    @contextmanager
    def resume(self) -> Iterator[str]:
        """Resume the server for the duration of the block, and yield its base URL."""
        os.killpg(self.pid, signal.SIGCONT)
        yield self.url
        self._suspend_processes()

    def close(self) -> None:
        """Kill the server and wait for its main process to exit."""
        if self.config == LOAMLIGHT_CONFIG:
            self._process.kill()
            os.killpg(self.pid, signal.SIGCONT)
        else:
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()

    def _suspend_processes(self) -> None:
        # Let the requests that were in flight when wrk exited finish first.
        time.sleep(0.5)
        os.killpg(self.pid, signal.SIGSTOP)


def build_upload_bodies(files_per_request: int, **fields: str) -> dict[str, list[bytes]]:
    """Split `FILE_COUNT` ASD files into request bodies, once as separate multipart files and once as zip archives."""
    files = list(make_asd_files(FILE_COUNT).items())
    chunks = [dict(files[start : start + files_per_request]) for start in range(0, FILE_COUNT, files_per_request)]
    return {
        "multipart": [build_multipart_body(chunk, **fields) for chunk in chunks],
        "zip": [build_multipart_body({"all.zip": build_zip_archive(chunk)}, **fields) for chunk in chunks],
    }


def measure_files_per_second(url: str, bodies: list[bytes]) -> float:
    """Upload `bodies`, which together hold `FILE_COUNT` files, with up to three concurrent requests."""
    with ThreadPoolExecutor(3) as executor:
        return FILE_COUNT / measure_seconds(
            lambda: list(executor.map(lambda body: post_body(url, body, MULTIPART_HEADERS), bodies))
        )


def create_runtime_benchmark(model_name: str, device: str) -> Callable[[], float]:
    """Return a function that measures the spectra per second of ONNX Runtime alone, without a server."""
    model = open_bundle(SHIPPED_MODELS_DIRECTORY / model_name, "onnx", device)
    runtime = model.load_runtime()
    spectra, _ = make_synthetic_site(FILE_COUNT, wavelengths_nm=model.grid.wavelengths_nm)
    # Use the service's chunk size. Chunks of this size run on one core.
    chunks = np.split(spectra.astype(np.float32), range(WRITE_CHUNK_SIZE, FILE_COUNT, WRITE_CHUNK_SIZE))
    return lambda: FILE_COUNT / measure_seconds(lambda: [runtime.run(chunk) for chunk in chunks])


def measure_servers(
    servers: list[BenchmarkServer], case: str, device: str, round_count: int, duration_seconds: int
) -> Metrics:
    """Measure every server for `round_count` rounds, print each metric's median and range, and return the medians."""
    request_fields = REQUEST_FIELDS_BY_CASE[case]
    single_upload_bodies = build_upload_bodies(FILE_COUNT, **request_fields)
    chunked_upload_bodies = build_upload_bodies(LITSERVE_FILES_PER_REQUEST, **request_fields)
    measure_runtime_rate = create_runtime_benchmark(request_fields.get("model", "default"), device)
    predict_body = build_predict_body(case)

    def measure_server(config: str, base_url: str) -> dict[str, float]:
        serial_result = run_wrk(base_url, predict_body, connection_count=1, duration_seconds=2)
        concurrent_result = run_wrk(base_url, predict_body, CONNECTION_COUNT, duration_seconds)
        metrics = {
            "rate": concurrent_result.requests_per_second,
            "p99": concurrent_result.p99_ms,
            "median": serial_result.median_ms,
        }
        # The plain FastAPI server has no upload route.
        if config == FASTAPI_CONFIG:
            return metrics
        upload_url = base_url + ("/v1/batches" if config == LOAMLIGHT_CONFIG else "/v1/predict")
        for upload_format, bodies in chunked_upload_bodies.items():
            metrics[upload_format] = measure_files_per_second(upload_url, bodies)
        if config == LOAMLIGHT_CONFIG:
            for upload_format, bodies in single_upload_bodies.items():
                metrics[f"one {upload_format}"] = measure_files_per_second(upload_url, bodies)
        return metrics

    measurements = defaultdict(list)
    for _ in range(round_count):
        measurements[RUNTIME_METRIC_KEY].append(measure_runtime_rate())
        for server in servers:
            with server.resume() as base_url:
                server_metrics = measure_server(server.config, base_url)
            for metric_name, value in server_metrics.items():
                measurements[server.config, metric_name].append(value)

    print(f"\n{case}")
    for (config, metric_name), values in measurements.items():
        print(f"{config:26} {metric_name:13} {median(values):9.2f}  ({min(values):.2f} to {max(values):.2f})")
    return {key: median(values) for key, values in measurements.items()}


def print_comparison(metrics: Metrics) -> None:
    """Print Loamlight's metrics as ratios to those of the best LitServe configuration and of plain FastAPI."""

    def format_ratios(
        metric_name: str, select_best: Callable[..., float] = max, loamlight_metric_name: str | None = None
    ) -> str:
        loamlight_value = metrics[LOAMLIGHT_CONFIG, loamlight_metric_name or metric_name]
        litserve_value = select_best(metrics[config, metric_name] for config in LITSERVE_CONFIGS)
        text = f"{loamlight_value / litserve_value:.2f} × LitServe's best"
        if (FASTAPI_CONFIG, metric_name) in metrics:
            text += f", {loamlight_value / metrics[FASTAPI_CONFIG, metric_name]:.2f} × plain FastAPI's"
        return text

    print(f"\nRequests per second on {CONNECTION_COUNT} connections: {format_ratios('rate')}")
    print(f"p99 latency on {CONNECTION_COUNT} connections: {format_ratios('p99', min)}")
    print(f"Median latency on one connection: {format_ratios('median', min)}")
    for upload_format in ("multipart", "zip"):
        for metric_name, description in (
            (f"one {upload_format}", "one request"),
            (upload_format, f"requests of {LITSERVE_FILES_PER_REQUEST}"),
        ):
            server_ratios = format_ratios(upload_format, loamlight_metric_name=metric_name)
            runtime_ratio = metrics[LOAMLIGHT_CONFIG, metric_name] / metrics[RUNTIME_METRIC_KEY]
            print(
                f"{FILE_COUNT} files as {upload_format}, in {description}: {server_ratios}, "
                f"{runtime_ratio:.2f} × bare runtime's"
            )


def build_calibration_file() -> bytes:
    """Return the `.cal` file of a calibration named "site", fitted on 25 synthetic samples."""
    spectra, lab_values = make_synthetic_site(25)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "site.cal")
        loamlight.calibrate(spectra, pandas.DataFrame(lab_values), name="site").save(path)
        return path.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="inference device for every server")
    parser.add_argument("--seconds", type=int, default=10, help="duration of each load test on 32 connections")
    parser.add_argument("--rounds", type=int, default=5, help="number of measurements per server and case")
    parser.add_argument("--cases", nargs="+", choices=REQUEST_FIELDS_BY_CASE, default=list(REQUEST_FIELDS_BY_CASE))
    arguments = parser.parse_args()
    with ExitStack() as stack:
        postgres = stack.enter_context(closing(PostgresServer(find_postgres_bin_directory())))
        calibration_file = build_calibration_file()
        servers = [
            stack.enter_context(closing(BenchmarkServer(config, postgres, arguments.device, calibration_file)))
            for config in [LOAMLIGHT_CONFIG, *LITSERVE_CONFIGS, FASTAPI_CONFIG]
        ]
        for server in servers:
            server.warm_up()
        for case in arguments.cases:
            print_comparison(measure_servers(servers, case, arguments.device, arguments.rounds, arguments.seconds))
        loamlight_server = servers[0]
        with loamlight_server.resume() as base_url:
            print_scaling_report(base_url, loamlight_server.pid, build_predict_body("rese-ap"), arguments.rounds)
        print_startup_report(postgres, arguments.device)


if __name__ == "__main__":
    main()
