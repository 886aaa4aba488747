"""The service when a resource is exhausted: the prediction queue, the slots for large requests, or the disk."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from sqlalchemy import event

from tests.support.api_requests import assert_ok_json, get_error_detail, get_predicted_values, predict_via_api
from tests.support.servers import wait_until
from tests.support.synthetic_spectra import SINGLE_SPECTRUM_BODY, SOIL_SPECTRUM, make_synthetic_site

TIMEOUT_SECONDS = 30
MAX_WAITING_LARGE_REQUESTS = 16
QUEUED_SPECTRA, _ = make_synthetic_site(4)
QUEUED_MODEL_NAMES = ["default", "default", "rese-ap", "default"]


@pytest.fixture(scope="module")
def full_prediction_queue(shared_client_factory):
    """One request blocks the batcher, three more fill its queue, and a fifth overflows it."""
    client = shared_client_factory(max_queued_spectra=3)
    batcher = client.app.state.batcher
    process_batch = batcher._process_batch
    release_event = threading.Event()
    micro_batch_sizes = []

    def process_batch_after_release(jobs):
        micro_batch_sizes.append(len(jobs))
        release_event.wait(TIMEOUT_SECONDS)
        return process_batch(jobs)

    with pytest.MonkeyPatch.context() as monkeypatch, ThreadPoolExecutor(4) as executor:
        monkeypatch.setattr(batcher, "_process_batch", process_batch_after_release)
        futures = [executor.submit(predict_via_api, client, QUEUED_SPECTRA[0])]
        wait_until(lambda: micro_batch_sizes)
        futures += [
            executor.submit(predict_via_api, client, QUEUED_SPECTRA[index], model=QUEUED_MODEL_NAMES[index])
            for index in (1, 2, 3)
        ]
        wait_until(lambda: len(batcher._queue) == 3)
        overflow_response = client.post("/v1/predict", json=SINGLE_SPECTRUM_BODY)
        release_event.set()
    return SimpleNamespace(
        client=client,
        micro_batch_sizes=micro_batch_sizes,
        overflow_response=overflow_response,
        batches=[future.result() for future in futures],
    )


def test_queued_requests_form_one_micro_batch(full_prediction_queue):
    assert full_prediction_queue.micro_batch_sizes == [1, 3]


def test_full_prediction_queue_returns_503_with_retry_after(full_prediction_queue):
    response = full_prediction_queue.overflow_response
    assert response.status_code == 503
    assert response.headers["Retry-After"] == "2"


@pytest.mark.parametrize("index", range(4), ids="request {}".format)
def test_micro_batched_prediction_matches_individual_prediction(full_prediction_queue, index):
    individual_batch = predict_via_api(
        full_prediction_queue.client, QUEUED_SPECTRA[index], model=QUEUED_MODEL_NAMES[index]
    )
    expected = get_predicted_values(individual_batch["results"][0])
    actual = get_predicted_values(full_prediction_queue.batches[index]["results"][0])
    # Texture fractions are rounded to 0.1, so a floating-point difference can change them by that much.
    assert actual == pytest.approx(expected, rel=2e-3, abs=0.11)


@pytest.fixture(scope="module")
def full_large_request_queue(shared_client_factory):
    """One large request blocks the only slot, others fill the queue, and then a large and a small request arrive."""
    client = shared_client_factory(max_large_requests=1)
    limiter = client.app.state.large_job_limiter
    release_event = threading.Event()
    started_calls = []
    request_count = 1 + MAX_WAITING_LARGE_REQUESTS
    state = SimpleNamespace()

    def suggest_samples_after_release(*arguments):
        started_calls.append(arguments)
        release_event.wait(TIMEOUT_SECONDS)
        return {}

    with pytest.MonkeyPatch.context() as monkeypatch, ThreadPoolExecutor(request_count) as executor:
        monkeypatch.setattr(client.service.sample_selection, "suggest_samples", suggest_samples_after_release)
        futures = [executor.submit(client.get, "/v1/batches/a/suggestions") for _ in range(request_count)]
        wait_until(lambda: started_calls and limiter.statistics().tasks_waiting == MAX_WAITING_LARGE_REQUESTS)
        state.overflow_response = client.post("/v1/calibrations", json={})
        state.small_batch = predict_via_api(client, SOIL_SPECTRUM)
        state.running_count = len(started_calls)
        release_event.set()
    state.queued_responses = [future.result() for future in futures]
    return state


def test_max_large_requests_limits_concurrency(full_large_request_queue):
    assert full_large_request_queue.running_count == 1


def test_full_large_request_queue_returns_503(full_large_request_queue):
    assert full_large_request_queue.overflow_response.status_code == 503


def test_small_prediction_bypasses_large_request_queue(full_large_request_queue):
    assert len(full_large_request_queue.small_batch["results"]) == 1


def test_queued_large_requests_succeed(full_large_request_queue):
    assert {response.status_code for response in full_large_request_queue.queued_responses} == {200}


@pytest.fixture(scope="module")
def full_disk(shared_client_factory):
    """A service with one logged batch whose SQLite file cannot grow, and its response to another prediction."""
    client = shared_client_factory()
    predict_via_api(client, SOIL_SPECTRUM)

    def limit_page_count(connection, *_):
        sqlite3.Connection.execute(connection, "PRAGMA max_page_count = 1")

    event.listen(client.service.database._engine, "checkout", limit_page_count)
    return SimpleNamespace(client=client, response=client.post("/v1/predict", json=SINGLE_SPECTRUM_BODY))


def test_full_disk_returns_503_with_cause(full_disk):
    assert "disk is full" in get_error_detail(full_disk.response, 503)


def test_full_disk_leaves_only_earlier_batch_in_log(full_disk):
    assert len(assert_ok_json(full_disk.client.get("/v1/batches"))["batches"]) == 1
