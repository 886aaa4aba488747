"""`loamlight serve` with several worker processes, which is the default on Linux with Postgres."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from tests.support.api_requests import assert_ok_json
from tests.support.servers import LOAMLIGHT_EXECUTABLE, build_environment, list_worker_pids, run_server, wait_until
from tests.support.synthetic_spectra import SINGLE_SPECTRUM_BODY

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Workers need Linux.")

REQUEST_COUNT = 40
# A batch id is a timestamp of this many hexadecimal digits, followed by random ones.
ID_TIMESTAMP_LENGTH = 16


def is_process_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until_processes_exit(pids):
    wait_until(lambda: not any(map(is_process_running, pids)))


def find_metrics_directory(pid):
    return Path(re.search(r"/dev/shm/loamlight-\w+", Path(f"/proc/{pid}/maps").read_text())[0])


def predict_on_new_connections(url):
    """Send each request on its own connection, so that the requests reach all workers. Return the batch ids."""
    with httpx2.Client(base_url=url, headers={"Connection": "close"}, timeout=30) as client:
        responses = [client.post("/v1/predict", json=SINGLE_SPECTRUM_BODY) for _ in range(REQUEST_COUNT)]
    return {assert_ok_json(response)["batch_id"] for response in responses}


@pytest.fixture(scope="module")
def killed_worker(postgres):
    """Three workers serve requests before and after one of them is killed. The server then gets SIGTERM."""
    state = SimpleNamespace()
    with run_server(postgres.create_database(), workers=3, device="cpu") as process:
        wait_until(lambda: len(list_worker_pids(process.pid)) == 3)
        state.batch_ids_before_kill = predict_on_new_connections(process.url)
        state.initial_pids = list_worker_pids(process.pid)
        state.metrics_directory = find_metrics_directory(process.pid)
        state.metrics_file_names = {path.name for path in state.metrics_directory.iterdir()}

        state.killed_pid = state.initial_pids[0]
        os.kill(state.killed_pid, signal.SIGKILL)
        state.batch_ids_after_kill = predict_on_new_connections(process.url)
        state.final_pids = list_worker_pids(process.pid)
        state.metrics_text = httpx2.get(f"{process.url}/metrics").text
    state.exit_status = process.returncode
    return state


def test_each_worker_writes_own_counter_file(killed_worker):
    assert {f"counter_{pid}.db" for pid in killed_worker.initial_pids} <= killed_worker.metrics_file_names


def test_forked_workers_generate_distinct_random_id_suffixes(killed_worker):
    suffixes = {batch_id[ID_TIMESTAMP_LENGTH:] for batch_id in killed_worker.batch_ids_before_kill}
    assert len(suffixes) == REQUEST_COUNT


def test_batch_ids_stay_unique_after_worker_is_replaced(killed_worker):
    assert len(killed_worker.batch_ids_before_kill | killed_worker.batch_ids_after_kill) == 2 * REQUEST_COUNT


def test_killed_worker_is_replaced(killed_worker):
    assert len(set(killed_worker.final_pids) - {killed_worker.killed_pid}) == 3


def test_metrics_sum_over_live_and_killed_workers(killed_worker):
    counts = re.findall(r"^loamlight_results_total\S+ (\S+)$", killed_worker.metrics_text, re.MULTILINE)
    assert sum(map(float, counts)) == 2 * REQUEST_COUNT


def test_sigterm_exits_0(killed_worker):
    assert killed_worker.exit_status == 0


def test_sigterm_removes_metrics_directory(killed_worker):
    assert not killed_worker.metrics_directory.exists()


@pytest.fixture(scope="module")
def killed_master(postgres):
    """A second server tries to listen on the port of a server with two workers. The first master is then killed."""
    database_url = postgres.create_database()
    state = SimpleNamespace()
    with run_server(database_url, workers=2, device="cpu") as process:
        command = [LOAMLIGHT_EXECUTABLE, "serve", "--port", process.url.rpartition(":")[2]]
        environment = build_environment(database_url=database_url, workers=2, device="cpu")
        state.second_server = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
        state.worker_pids = list_worker_pids(process.pid)
        state.metrics_directory = find_metrics_directory(process.pid)
        process.kill()
    return state


def test_second_server_cannot_share_port(killed_master):
    assert killed_master.second_server.returncode != 0
    assert "already in use" in killed_master.second_server.stderr


def test_workers_exit_after_master_is_killed(killed_master):
    assert len(killed_master.worker_pids) == 2
    wait_until_processes_exit(killed_master.worker_pids)


def test_workers_remove_metrics_directory_after_master_is_killed(killed_master):
    wait_until_processes_exit(killed_master.worker_pids)
    assert not killed_master.metrics_directory.exists()
