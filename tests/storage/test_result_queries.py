"""The result feed, `GET /v1/results`: its cursor and the `superseded_by` field."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from loamlight.service.prediction.batches import WRITE_CHUNK_SIZE
from tests.support.api_requests import assert_ok_json, predict_via_api
from tests.support.calibration_requests import SITE_SPECTRA, create_site_calibration, predict_site_batch
from tests.support.synthetic_spectra import SOIL_SPECTRUM

TIMEOUT_SECONDS = 30


def read_feed(client, cursor="", page_size=7):
    """Return all results after `cursor`, and the cursor at the end of the feed."""
    results = []
    while True:
        page = assert_ok_json(client.get("/v1/results", params={"cursor": cursor, "limit": page_size}))
        if not page["results"]:
            return results, page["next"]
        results += page["results"]
        cursor = page["next"]


def get_result_ids(results):
    return [result["result_id"] for result in results]


@pytest.fixture(scope="module")
def feed(empty_database_client_factory):
    """Three consecutive reads of the feed: while a large batch is unfinished, after it finishes, and after deletion."""
    client = empty_database_client_factory()
    writer = client.service.batches._writer
    finish_batch = writer.finish_batch
    blocked_event, release_event = threading.Event(), threading.Event()

    def finish_batch_after_release(*arguments):
        blocked_event.set()
        release_event.wait(TIMEOUT_SECONDS)
        finish_batch(*arguments)

    with pytest.MonkeyPatch.context() as monkeypatch, ThreadPoolExecutor() as executor:
        monkeypatch.setattr(writer, "finish_batch", finish_batch_after_release)
        future = executor.submit(predict_via_api, client, *[SOIL_SPECTRUM] * (WRITE_CHUNK_SIZE + 2))
        assert blocked_event.wait(TIMEOUT_SECONDS)
        small_batches = [predict_via_api(client, *[SOIL_SPECTRUM] * count) for count in (1, 9, 7, 1)]
        results_while_unfinished, cursor = read_feed(client)
        release_event.set()
    large_batch = future.result()
    results_after_finish, cursor = read_feed(client, cursor, page_size=50)

    assert client.delete(f"/v1/batches/{large_batch['batch_id']}").status_code == 204
    last_batch = predict_via_api(client, SOIL_SPECTRUM)
    results_after_deletion, _ = read_feed(client, cursor)

    return SimpleNamespace(
        small_batches=small_batches,
        large_batch=large_batch,
        last_batch=last_batch,
        results_while_unfinished=results_while_unfinished,
        results_after_finish=results_after_finish,
        results_after_deletion=results_after_deletion,
    )


def test_feed_lists_only_finished_batches_in_order(feed):
    expected_results = [result for batch in feed.small_batches for result in batch["results"]]
    assert get_result_ids(feed.results_while_unfinished) == get_result_ids(expected_results)


def test_feed_includes_batch_that_began_before_cursor_and_finished_after_it(feed):
    assert get_result_ids(feed.results_after_finish) == get_result_ids(feed.large_batch["results"])


def test_cursor_stays_valid_after_its_batch_is_deleted(feed):
    assert get_result_ids(feed.results_after_deletion) == get_result_ids(feed.last_batch["results"])


def test_result_is_superseded_only_by_latest_result_for_same_scans(client_per_database):
    client = client_per_database
    calibration_id = create_site_calibration(client)["id"]
    original_batch = predict_site_batch(client, [0, 1])
    repredicted_batch = assert_ok_json(
        client.post(f"/v1/batches/{original_batch['batch_id']}/answers", json={"calibration": calibration_id})
    )
    # s0 has its original spectrum. s1 reuses the id for a different spectrum.
    resent_batch = predict_via_api(
        client, {"id": "s0", "values": SITE_SPECTRA[0]}, {"id": "s1", "values": SITE_SPECTRA[9]}
    )
    latest_s0_id = resent_batch["results"][0]["result_id"]
    latest_s1_id = repredicted_batch["results"][1]["result_id"]

    results, _ = read_feed(client)

    assert [result["superseded_by"] for result in results] == [
        *(latest_s0_id, latest_s1_id),  # The original batch.
        *(latest_s0_id, None),  # The repredicted batch.
        *(None, None),  # The resent batch.
    ]
