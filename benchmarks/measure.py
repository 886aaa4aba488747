"""Functions shared by the benchmarks: input files, timing, load generation with wrk, and memory readings."""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import numpy as np

from loamlight.formats.synthetic import build_asd_file
from tests.support.servers import list_worker_pids
from tests.support.synthetic_spectra import make_synthetic_site

_WRK_SCRIPT_TEMPLATE = """
wrk.method, wrk.body = "POST", io.open("%s"):read("*a")
wrk.headers["Content-Type"] = "application/json"
function done(summary, latency)
  local errors = summary.errors
  print("RESULT", summary.requests * 1e6 / summary.duration, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
"""
_MAX_DISTINCT_FILE_COUNT = 500
_MULTIPART_BOUNDARY = b"loamlight-benchmark-4f1d0c9a7b3e5268"
MULTIPART_HEADERS = {"Content-Type": f"multipart/form-data; boundary={_MULTIPART_BOUNDARY.decode()}"}


@dataclass(frozen=True)
class LoadTestResult:
    """The throughput and latency of one wrk run."""

    requests_per_second: float
    median_ms: float
    p99_ms: float


def run_wrk(base_url: str, body: bytes, connection_count: int, duration_seconds: int) -> LoadTestResult:
    """POST `body` to `/v1/predict` repeatedly with wrk. Raises RuntimeError if any request fails."""
    with tempfile.TemporaryDirectory() as directory:
        body_path = Path(directory, "body")
        script_path = Path(directory, "post.lua")
        body_path.write_bytes(body)
        script_path.write_text(_WRK_SCRIPT_TEMPLATE % body_path)
        options = ["-t1", f"-c{connection_count}", f"-d{duration_seconds}s", "--timeout", "20s", "-s", str(script_path)]
        process = subprocess.run(
            ["wrk", *options, f"{base_url}/v1/predict"], capture_output=True, text=True, check=True
        )
    _, _, result_text = process.stdout.partition("RESULT")
    requests_per_second, median_ms, p99_ms, error_count = map(float, result_text.split())
    if error_count:
        raise RuntimeError(f"{error_count:.0f} requests to {base_url} failed.\n{process.stdout}")
    return LoadTestResult(requests_per_second, median_ms, p99_ms)


def measure_seconds(operation: Callable[[], Any], repeat_count: int = 1) -> float:
    """Return the median wall-clock duration of `repeat_count` calls to `operation`."""
    durations_seconds = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        operation()
        durations_seconds.append(time.perf_counter() - start_time)
    return float(np.median(durations_seconds))


def make_asd_files(file_count: int) -> dict[str, bytes]:
    """Return synthetic ASD files by file name. The contents repeat after `_MAX_DISTINCT_FILE_COUNT` files."""
    spectra, _ = make_synthetic_site(min(file_count, _MAX_DISTINCT_FILE_COUNT))
    contents = [build_asd_file(spectrum) for spectrum in spectra]
    return {f"s{index:05}.asd": contents[index % len(contents)] for index in range(file_count)}


def build_multipart_body(files: dict[str, bytes], **fields: str) -> bytes:
    """Encode a multipart form in advance, so that the client uses little CPU time during the measurement."""
    parts = [(f'name="{name}"', value.encode()) for name, value in fields.items()]
    parts += [(f'name="files"; filename="{file_name}"', content) for file_name, content in files.items()]
    part_template = b"--%b\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n"
    encoded_parts = (
        part_template % (_MULTIPART_BOUNDARY, disposition.encode(), content) for disposition, content in parts
    )
    return b"".join([*encoded_parts, b"--%b--\r\n" % _MULTIPART_BOUNDARY])


def post_body(url: str, body: bytes, headers: dict[str, str]) -> None:
    """POST `body` and discard the response. This uses urllib, which has low overhead and does not copy the body."""
    with urlopen(Request(url, body, headers), timeout=900) as response:
        response.read()


def read_memory_megabytes(pid: int, proc_file_name: str, field_name: str) -> list[float]:
    """Read a memory field of `/proc/PID/<proc_file_name>`, for process `pid` and then for each of its workers."""
    megabytes = []
    for process_id in [pid, *list_worker_pids(pid)]:
        text = Path(f"/proc/{process_id}/{proc_file_name}").read_text()
        kibibytes = int(re.findall(rf"^{field_name}:\s*(\d+)", text, re.MULTILINE)[0])
        megabytes.append(kibibytes * 1024 / 1e6)
    return megabytes
