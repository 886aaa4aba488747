"""The parts of `benchmarks.serving` that have no baseline: start-up time, memory, and very large uploads."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

import httpx2
import numpy as np

from benchmarks.measure import (
    MULTIPART_HEADERS,
    build_multipart_body,
    make_asd_files,
    measure_seconds,
    post_body,
    read_memory_megabytes,
)
from tests.support.servers import PostgresServer, run_server


def measure_upload_seconds(base_url: str, file_count: int, repeat_count: int = 1) -> float:
    """Return the median duration of an upload of `file_count` ASD files in one request."""
    body = build_multipart_body(make_asd_files(file_count), model="rese-ap")
    return measure_seconds(lambda: post_body(f"{base_url}/v1/batches", body, MULTIPART_HEADERS), repeat_count)


def measure_p99_ms_during_upload(base_url: str, predict_body: bytes) -> float:
    """Return the p99 latency of single predictions while another process uploads 20,000 files."""
    timings = []
    # Each prediction opens a new connection, so that some of them reach the worker that handles the upload.
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as executor,
        httpx2.Client(headers={"Connection": "close"}, timeout=60) as client,
    ):
        upload_future = executor.submit(measure_upload_seconds, base_url, 20_000)
        while not upload_future.done():
            start_time = time.perf_counter()
            client.post(f"{base_url}/v1/predict", content=predict_body).raise_for_status()
            timings.append((start_time, time.perf_counter() - start_time))
            time.sleep(0.02)
    # Exclude the predictions sent while the other process was still starting and building its request body.
    last_start_time, _ = timings[-1]
    upload_start_time = last_start_time - upload_future.result()
    latencies_seconds = [latency for start_time, latency in timings if start_time > upload_start_time]
    return 1000 * float(np.percentile(latencies_seconds, 99))


def print_scaling_report(base_url: str, pid: int, predict_body: bytes, round_count: int) -> None:
    """Print how upload time scales with file count, the prediction latency during an upload, and peak memory."""
    upload_seconds = [
        (measure_upload_seconds(base_url, 2000, repeat_count=3), measure_upload_seconds(base_url, 20_000))
        for _ in range(round_count)
    ]
    small_upload_seconds, large_upload_seconds = np.median(upload_seconds, axis=0)
    print(
        f"2,000 files {small_upload_seconds:.2f} s, 20,000 files {large_upload_seconds:.2f} s: "
        f"{large_upload_seconds / small_upload_seconds:.1f} ×"
    )
    p99_ms = [measure_p99_ms_during_upload(base_url, predict_body) for _ in range(round_count)]
    print(
        f"A single prediction's p99 during 20,000 files: {median(p99_ms):.0f} ms "
        f"({min(p99_ms):.0f} to {max(p99_ms):.0f})"
    )
    print(f"Peak memory of the largest process: {max(read_memory_megabytes(pid, 'status', 'VmHWM')):.0f} MB")


def print_startup_report(postgres: PostgresServer, device: str) -> None:
    """Print the median time from launch to readiness over three starts, and the idle memory of the last one."""
    database_url = postgres.create_database()
    startup_seconds = []
    for _ in range(3):
        start_time = time.perf_counter()
        with run_server(database_url, device=device) as process:
            startup_seconds.append(time.perf_counter() - start_time)
            time.sleep(1)
            anonymous_megabytes = read_memory_megabytes(process.pid, "smaps_rollup", "Pss_Anon")
            file_backed_megabytes = read_memory_megabytes(process.pid, "status", "RssFile")
    print(f"Start to ready: {median(startup_seconds):.2f} s")
    # PSS counts anonymous pages that the workers share only once. Shared libraries are counted in full with RSS,
    # because PSS would divide them among the suspended baseline servers too.
    idle_megabytes = sum(anonymous_megabytes) + max(file_backed_megabytes)
    print(f"Idle memory of all {len(anonymous_megabytes)} processes: {idle_megabytes:.0f} MB")
