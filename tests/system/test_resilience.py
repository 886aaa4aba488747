"""Durability and recovery after signals, database outages and retries. REPEAT_KILLS sets the number of SIGKILLs."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail, post_files, predict_via_api
from tests.support.load_generation import (
    ARCHIVE_FILE_COUNT,
    SOIL_ARCHIVE,
    assert_batches_durable,
    create_http_client,
    generate_load,
)
from tests.support.servers import list_worker_pids, run_server, wait_until
from tests.support.synthetic_spectra import SINGLE_SPECTRUM_BODY, SOIL_SPECTRUM


def test_batches_are_durable_after_sigkill_under_load(database_url):
    all_responses = []
    for kill_index in range(int(os.environ.get("REPEAT_KILLS", 2))):
        with run_server(database_url) as server, generate_load(server.url) as responses:
            wait_until(lambda: len(responses) > 10)
            # Vary the delay, so that each SIGKILL interrupts a different stage of an upload.
            time.sleep(0.09 * (kill_index % 10))
            server.kill()
        all_responses += responses

    with run_server(database_url) as server:
        assert_batches_durable(server.url, all_responses)


def test_in_flight_upload_completes_after_sigterm(database_url):
    archives = {f"{index}.zip": SOIL_ARCHIVE for index in range(4)}
    with run_server(database_url) as server, create_http_client(server.url) as client, ThreadPoolExecutor() as executor:
        upload_future = executor.submit(post_files, client, archives)
        # The metric appears when the upload's first results are counted.
        wait_until(lambda: "loamlight_results_total{" in client.get("/metrics").text)
        server.terminate()

        batch = assert_ok_json(upload_future.result())
        assert len(batch["results"]) == len(archives) * ARCHIVE_FILE_COUNT
        server.wait(timeout=30)


@pytest.fixture(scope="module")
def outage(postgres):
    """A server that has recovered from a Postgres crash under load, with its responses."""
    with run_server(postgres.create_database()) as server, create_http_client(server.url) as client:
        with generate_load(server.url) as load_responses:
            wait_until(lambda: len(load_responses) > 10)
            postgres.stop()
            try:
                predict_response = client.post("/v1/predict", json=SINGLE_SPECTRUM_BODY, timeout=10)
                readiness_response = client.get("/readyz")
                liveness_response = client.get("/healthz")
            finally:
                postgres.start()
            wait_until(lambda: load_responses[-1].is_success and client.get("/readyz").is_success)
        yield SimpleNamespace(
            server_url=server.url,
            predict_response=predict_response,
            readiness_response=readiness_response,
            liveness_response=liveness_response,
            load_responses=load_responses,
        )


class TestPostgresOutage:
    def test_prediction_returns_503_with_retry_after(self, outage):
        assert outage.predict_response.status_code == 503
        assert outage.predict_response.headers["Retry-After"] == "2"

    def test_readiness_probe_fails(self, outage):
        assert outage.readiness_response.status_code == 503

    def test_liveness_probe_succeeds(self, outage):
        assert outage.liveness_response.status_code == 200

    def test_concurrent_requests_fail_only_with_503(self, outage):
        assert {response.status_code for response in outage.load_responses} == {200, 503}

    def test_batches_are_durable(self, outage):
        assert_batches_durable(outage.server_url, outage.load_responses)


@pytest.fixture
def postgres_client(postgres, client_factory):
    """A client whose service has an open Postgres connection in its pool."""
    client = client_factory(database_url=postgres.create_database())
    predict_via_api(client, SOIL_SPECTRUM)
    return client


def test_first_request_succeeds_after_postgres_restarts_while_idle(postgres, postgres_client):
    postgres.stop()
    postgres.start()
    time.sleep(0.2)

    (result,) = predict_via_api(postgres_client, SOIL_SPECTRUM)["results"]

    assert result["predictions"]


def test_slow_query_on_responsive_postgres_does_not_time_out(postgres_client):
    with postgres_client.service.database.connect() as connection:
        assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(2.4)").scalar() == 1


@contextmanager
def suspend_postgres(postgres):
    """Suspend the cluster's processes, so that its connections stay open but get no response."""
    postmaster_pid = int((postgres.directory / "data" / "postmaster.pid").read_text().split()[0])
    with ExitStack() as stack:

        def suspend_process(pid):
            os.kill(pid, signal.SIGSTOP)
            stack.callback(os.kill, pid, signal.SIGCONT)

        # A suspended postmaster neither starts nor reaps a backend, so the list of its children stays valid.
        suspend_process(postmaster_pid)
        for pid in list_worker_pids(postmaster_pid):
            suspend_process(pid)
        yield


@pytest.mark.skipif(sys.platform != "linux", reason="This test needs /proc.")
def test_prediction_returns_503_until_suspended_postgres_resumes(postgres, postgres_client):
    def post_prediction():
        return postgres_client.post("/v1/predict", json=SINGLE_SPECTRUM_BODY)

    # The in-process client has no timeout, so the request runs in a thread. Postgres resumes before it is joined.
    with ThreadPoolExecutor(1) as executor, suspend_postgres(postgres):
        response = executor.submit(post_prediction).result(timeout=20)

    assert response.status_code == 503
    wait_until(lambda: post_prediction().is_success)


@pytest.fixture(scope="module")
def idempotent_requests(shared_client_per_database):
    """The outcome of three requests with one Idempotency-Key: the original, its retry, and one with another body."""
    client = shared_client_per_database

    def post_prediction(body):
        return client.post("/v1/predict", json=body, headers={"Idempotency-Key": "a"})

    return SimpleNamespace(
        original_response=post_prediction(SINGLE_SPECTRUM_BODY),
        retry_response=post_prediction(SINGLE_SPECTRUM_BODY),
        different_body_response=post_prediction(SINGLE_SPECTRUM_BODY | {"model": None}),
        stored_batches=assert_ok_json(client.get("/v1/batches"))["batches"],
    )


class TestIdempotencyKey:
    def test_retry_returns_original_batch(self, idempotent_requests):
        original_batch = assert_ok_json(idempotent_requests.original_response)
        assert assert_ok_json(idempotent_requests.retry_response) == original_batch

    def test_rejects_reuse_with_different_body(self, idempotent_requests):
        assert "another request" in get_error_detail(idempotent_requests.different_body_response, 409)

    def test_stores_one_batch_per_key(self, idempotent_requests):
        assert len(idempotent_requests.stored_batches) == 1
