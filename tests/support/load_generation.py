"""Concurrent load on a server process, and a check that its database holds every acknowledged batch."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2

from loamlight.formats.synthetic import build_zip_archive
from tests.support.api_requests import assert_ok_json, post_files
from tests.support.synthetic_spectra import SINGLE_SPECTRUM_BODY, SOIL_ASD_FILE

ARCHIVE_NAME = "a.zip"
ARCHIVE_FILE_COUNT = 400
SOIL_ARCHIVE = build_zip_archive({f"{index}.asd": SOIL_ASD_FILE for index in range(ARCHIVE_FILE_COUNT)})

_MAX_LOAD_SECONDS = 60


def create_http_client(url):
    """Return a client for the server at `url`, which ignores the environment's proxy settings."""
    return httpx2.Client(base_url=url, timeout=60, trust_env=False)


def _post_archive(client):
    return post_files(client, {ARCHIVE_NAME: SOIL_ARCHIVE}, model="rese-ap")


def _post_single_spectrum(client):
    return client.post("/v1/predict", json=SINGLE_SPECTRUM_BODY)


@contextmanager
def generate_load(url):
    """Send archives from one thread and single spectra from four, until the block ends or for at most a minute.

    Yield a list to which the threads append each response. Transport errors are ignored.
    """
    responses = []
    stop_event = threading.Event()
    deadline = time.monotonic() + _MAX_LOAD_SECONDS

    def send_until_stopped(send_request):
        with create_http_client(url) as client:
            while not stop_event.is_set() and time.monotonic() < deadline:
                with suppress(httpx2.TransportError):
                    responses.append(send_request(client))

    request_senders = [_post_archive] + [_post_single_spectrum] * 4
    with ThreadPoolExecutor(len(request_senders)) as executor:
        futures = [executor.submit(send_until_stopped, send_request) for send_request in request_senders]
        try:
            yield responses
        finally:
            stop_event.set()
    # Re-raise any exception from a thread.
    for future in futures:
        future.result()


def _list_batch_summaries(client):
    summaries = []
    query = {"limit": 1000}
    while True:
        page = assert_ok_json(client.get("/v1/batches", params=query))
        summaries += page["batches"]
        if page["next"] is None:
            return summaries
        query["before"] = page["next"]


def assert_batches_durable(url, responses):
    """Assert that the server at `url` stores each successful response's batch unchanged, and no partial batch."""
    response_batches = [response.json() for response in responses if response.is_success]
    acknowledged_batches = {batch["batch_id"]: batch for batch in response_batches}
    assert acknowledged_batches, "No request succeeded."

    with create_http_client(url) as client:
        sources_by_id = {summary["batch_id"]: summary["source"] for summary in _list_batch_summaries(client)}
        stored_batches = {batch_id: assert_ok_json(client.get(f"/v1/batches/{batch_id}")) for batch_id in sources_by_id}

    for batch_id, batch in acknowledged_batches.items():
        assert batch_id in stored_batches, f"Batch {batch_id} was acknowledged, but is not stored."
        assert stored_batches[batch_id] == batch, f"Stored batch {batch_id} differs from its response."
    for batch_id, batch in stored_batches.items():
        result_count = len(batch["results"])
        expected_count = ARCHIVE_FILE_COUNT if sources_by_id[batch_id] == ARCHIVE_NAME else 1
        assert result_count == expected_count, f"Batch {batch_id} has {result_count} of {expected_count} results."
