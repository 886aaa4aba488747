"""Bounds on the service's memory and time under oversized, stalled and concurrent requests."""

import re
import socket
import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.api_requests import assert_ok_json, post_files
from tests.support.calibration_requests import create_site_calibration
from tests.support.oversized_requests import OVERSIZED_REQUESTS
from tests.support.servers import run_server
from tests.support.synthetic_spectra import SOIL_ASD_FILE, SOIL_SPECTRUM

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Memory is limited and measured only on Linux.")

Outcome = namedtuple("Outcome", ["status_code", "server_growth_mib", "parser_peak_mib"])

# Measured on a new server for each input.
# Status 200 is a batch of rejected results. A parser peak of 0 means that the input starts no parser process.
# Growth is the peak resident memory during the request, minus the resident memory before it.
EXPECTED_OUTCOMES = {
    "an ODS of repeated cells": Outcome(200, 1, 1100),
    "that as a lab sheet": Outcome(413, 64, 935),
    "one long string in Parquet": Outcome(200, 1, 576),
    "one long string in Excel": Outcome(200, 1, 1206),
    "one-cell rows": Outcome(413, 10, 0),
    "a million unknown keys": Outcome(413, 15, 0),
    "a million keys of metadata": Outcome(413, 24, 0),
    "23 million values in one spectrum": Outcome(413, 181, 0),
    "19,000 bands inside 1 nm": Outcome(200, 48, 0),
}
# Repeated measurements differ by about 1 MiB. The margin is for other allocators and library versions.
MEMORY_MARGIN_FACTOR = 1.15
MEMORY_MARGIN_MIB = 30
# The server starts at 167 MiB, retains up to 45 MiB from earlier requests, and has peaked at 375 MiB.
MAX_SERVER_PEAK_MIB = 550


def add_margin(measured_mib):
    return MEMORY_MARGIN_FACTOR * measured_mib + MEMORY_MARGIN_MIB


def read_peak_memory_mib(pid):
    """Return the peak resident memory (VmHWM) of process `pid`, or 0 if it has exited."""
    with suppress(FileNotFoundError, ProcessLookupError):
        if match := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(match[1]) / 1024
    return 0


def reset_peak_memory(pid):
    """Reset VmHWM, which otherwise never decreases, to the current resident memory. See proc_pid_clear_refs(5)."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def list_child_pids(pid):
    """Return the child processes of every thread of process `pid`."""
    child_pids = set()
    for thread_directory in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            child_pids.update(map(int, (thread_directory / "children").read_text().split()))
    return child_pids


def post_and_measure_parser(client, server, post_arguments):
    """Send a POST, and return its response and the highest peak memory in MiB of the processes that it starts."""
    initial_pids = list_child_pids(server.pid)
    peaks_mib = [0]
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(client.post, **post_arguments)
        # A parser process that reaches its limit exits before the response, so its peak has to be polled.
        while not wait([future], timeout=0.005).done:
            peaks_mib += map(read_peak_memory_mib, list_child_pids(server.pid) - initial_pids)
    return future.result(), max(peaks_mib)


def open_connection(server):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=40)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # CUDA's libraries would add to the resident memory.
    with run_server(f"sqlite:///{tmp_path_factory.mktemp('server') / 'log.db'}", device="cpu") as process:
        yield process


@pytest.fixture(scope="module", params=OVERSIZED_REQUESTS)
def oversized_request(request, server):
    """The expected outcome, responses and memory use of one of `OVERSIZED_REQUESTS`. It has a 30 s timeout."""
    post_arguments = OVERSIZED_REQUESTS[request.param]()
    with httpx2.Client(base_url=server.url, timeout=30, trust_env=False) as client:
        reset_peak_memory(server.pid)
        initial_mib = read_peak_memory_mib(server.pid)
        response, parser_peak_mib = post_and_measure_parser(client, server, post_arguments)
        server_peak_mib = read_peak_memory_mib(server.pid)
        next_response = client.post("/v1/predict", json={"spectra": [{"values": SOIL_SPECTRUM.tolist()}]})
    return SimpleNamespace(
        expected=EXPECTED_OUTCOMES[request.param],
        response=response,
        next_response=next_response,
        server_peak_mib=server_peak_mib,
        server_growth_mib=server_peak_mib - initial_mib,
        parser_peak_mib=parser_peak_mib,
    )


class TestOversizedRequest:
    def test_is_rejected(self, oversized_request):
        response = oversized_request.response
        assert response.status_code == oversized_request.expected.status_code
        if oversized_request.expected.status_code == 200:
            assert {result["status"] for result in response.json()["results"]} == {"rejected"}

    def test_next_prediction_succeeds(self, oversized_request):
        (result,) = assert_ok_json(oversized_request.next_response)["results"]
        assert result["predictions"]

    def test_server_memory_is_bounded(self, oversized_request):
        assert oversized_request.server_growth_mib < add_margin(oversized_request.expected.server_growth_mib)
        assert 0 < oversized_request.server_peak_mib < MAX_SERVER_PEAK_MIB

    def test_parser_process_memory_is_bounded(self, oversized_request):
        expected_peak_mib = oversized_request.expected.parser_peak_mib
        if expected_peak_mib:
            assert 0 < oversized_request.parser_peak_mib < add_margin(expected_peak_mib)
        else:
            assert oversized_request.parser_peak_mib == 0


def test_rejects_unterminated_header_with_431(server):
    with open_connection(server) as connection:
        connection.sendall(b"GET /v1/batches HTTP/1.1\r\nX-Long: " + b"a" * 70_000)
        assert connection.recv(100).startswith(b"HTTP/1.1 431")


@pytest.fixture(scope="module")
def stalled_requests(tmp_path_factory):
    """The outcome of an upload, then SIGTERM, while three requests have sent only part of their bodies."""
    partial_request = (
        b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n" + b" " * 400_000
    )
    database_url = f"sqlite:///{tmp_path_factory.mktemp('stalled') / 'log.db'}"
    with run_server(database_url) as process, ExitStack() as stack:
        connections = [stack.enter_context(open_connection(process)) for _ in range(3)]
        for connection in connections:
            connection.sendall(partial_request)
        with httpx2.Client(base_url=process.url, timeout=10, trust_env=False) as client:
            upload_response = post_files(client, {"a.asd": SOIL_ASD_FILE})
        process.terminate()
        status_lines = [connection.recv(12) for connection in connections]
        # The connections are still open here, so the exit does not depend on the clients closing them.
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout=10)
        return SimpleNamespace(upload_response=upload_response, status_lines=status_lines, exit_status=process.poll())


class TestStalledRequestBodies:
    def test_do_not_block_other_uploads(self, stalled_requests):
        (result,) = assert_ok_json(stalled_requests.upload_response)["results"]
        assert result["predictions"]

    def test_time_out_with_408(self, stalled_requests):
        assert stalled_requests.status_lines == [b"HTTP/1.1 408"] * 3

    def test_do_not_prevent_exit_after_sigterm(self, stalled_requests):
        assert stalled_requests.exit_status is not None


def test_concurrent_requests_load_calibration_once(client, monkeypatch):
    calibration_id = create_site_calibration(client)["id"]
    registry = client.service.calibrations
    load_record = Mock(wraps=registry._store.load_record)
    monkeypatch.setattr(registry._store, "load_record", load_record)

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda _: registry.get_predictor(None, calibration_id), range(8)))

    load_record.assert_called_once_with(calibration_id)
