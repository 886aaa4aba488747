"""Writing and deleting batches: durability, atomicity, and scans that several batches share."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx2
import numpy as np
import pytest
from sqlalchemy import update

from loamlight.core.arrays import to_float32_array
from loamlight.core.errors import LoamlightError, NotFoundError
from loamlight.formats.synthetic import build_asd_file
from loamlight.service.prediction.batches import WRITE_CHUNK_SIZE, PredictionJob
from loamlight.spectra.grid import ASD_GRID
from loamlight.spectra.scan import Scan
from loamlight.storage import tables
from tests.support.api_requests import assert_ok_json, get_error_detail, post_files, predict_via_api, upload_files
from tests.support.row_counts import count_rows
from tests.support.servers import run_server, wait_until
from tests.support.synthetic_spectra import SOIL_ASD_FILE, SOIL_SPECTRUM

REPLICATE_SPECTRA = [{"sample_id": "S", "values": SOIL_SPECTRUM}] * 2


def get_batch_path(batch):
    return f"/v1/batches/{batch['batch_id']}"


def make_asd_files(file_count):
    return {f"{index}.asd": SOIL_ASD_FILE for index in range(file_count)}


def make_samples(sample_count):
    return [[Scan("S", ASD_GRID, to_float32_array(SOIL_SPECTRUM))] for _ in range(sample_count)]


def clear_result_ids(batch):
    return [result | {"result_id": ""} for result in batch["results"]]


def test_batches_are_unchanged_after_server_is_killed(database_url):
    spectrum_with_special_values = {
        "id": "Ñ '\"; DROP TABLE results; --",
        "values": SOIL_SPECTRUM,
        "metadata": {"z": "\0", "a": [1.5, None, 2**60]},
    }
    with run_server(database_url) as process, httpx2.Client(base_url=process.url, timeout=60) as client:
        expected_batches = [
            predict_via_api(client, spectrum_with_special_values, [0.1], *REPLICATE_SPECTRA),
            upload_files(client, make_asd_files(WRITE_CHUNK_SIZE + 1) | {"empty": b""}),
        ]
        process.kill()
    with run_server(database_url) as process:
        responses = [httpx2.get(process.url + get_batch_path(batch)) for batch in expected_batches]
    assert [assert_ok_json(response) for response in responses] == expected_batches


def test_upload_that_fails_after_first_chunks_is_rolled_back(client_factory, database_url):
    client = client_factory(database_url=database_url, max_bands=3000)
    files = make_asd_files(2 * WRITE_CHUNK_SIZE + 1) | {"long.asd": build_asd_file(np.ones(3001))}
    assert "MAX_BANDS" in get_error_detail(post_files(client, files, model="rese-ap"), 413)
    assert count_rows(client, tables.batches) == 0
    assert count_rows(client, tables.scans) == 0


@pytest.fixture(scope="module")
def reprediction(empty_database_client_factory):
    """A batch of four scans and its reprediction, and the state of the database after each of them is deleted."""
    client = empty_database_client_factory()
    state = SimpleNamespace()
    state.original_batch = predict_via_api(client, 100 * SOIL_SPECTRUM, [0.1], *REPLICATE_SPECTRA)
    original_path = get_batch_path(state.original_batch)
    state.repredicted_batch = assert_ok_json(client.post(f"{original_path}/answers", json={}))

    state.delete_response = client.delete(original_path)
    state.get_response_after_deletion = client.get(original_path)
    state.scan_count_after_first_deletion = count_rows(client, tables.scans)

    client.delete(get_batch_path(state.repredicted_batch))
    state.final_row_counts = {
        table.name: count_rows(client, table) for table in (tables.scans, tables.results, tables.result_scans)
    }
    return state


def test_reprediction_reproduces_results(reprediction):
    assert clear_result_ids(reprediction.repredicted_batch) == clear_result_ids(reprediction.original_batch)


def test_delete_returns_204(reprediction):
    assert reprediction.delete_response.status_code == 204


def test_deleted_batch_returns_404(reprediction):
    assert reprediction.get_response_after_deletion.status_code == 404


def test_deletion_keeps_scans_that_another_batch_references(reprediction):
    assert reprediction.scan_count_after_first_deletion == 4


def test_deleting_last_batch_removes_its_scans_and_results(reprediction):
    assert reprediction.final_row_counts == {"scans": 0, "results": 0, "result_scans": 0}


@pytest.fixture(scope="module", params=[0, 1], ids=["no samples remain", "one sample remains"])
def unfinished_batch(request, empty_database_client_factory):
    """The state of the database while a job is paused after two chunks, and the error with which it then resumes."""
    client = empty_database_client_factory()
    service = client.service
    state = SimpleNamespace()

    def iter_samples():
        yield from make_samples(2 * WRITE_CHUNK_SIZE)
        wait_until(lambda: count_rows(client, tables.results) == 2 * WRITE_CHUNK_SIZE)
        state.batches_response = client.get("/v1/batches")
        state.results_response = client.get("/v1/results?sample_id=S")

        service.batches.delete_abandoned_batches()
        state.result_count_after_early_cleanup = count_rows(client, tables.results)

        with service.database.begin_transaction() as connection:
            connection.execute(update(tables.batches).values(created_at=datetime.now(UTC) - timedelta(days=1)))
        service.batches.delete_abandoned_batches()
        state.scan_count_after_late_cleanup = count_rows(client, tables.scans)
        yield from make_samples(request.param)

    job = PredictionJob(service.calibrations.get_predictor("rese-ap", None), iter_samples(), "test")
    with pytest.raises(LoamlightError) as error_info:
        service.batches.predict_batch(job)
    state.error = error_info.value
    return state


def test_unfinished_batch_is_not_listed(unfinished_batch):
    assert assert_ok_json(unfinished_batch.batches_response)["batches"] == []


def test_results_of_unfinished_batch_are_not_listed(unfinished_batch):
    assert assert_ok_json(unfinished_batch.results_response)["results"] == []


def test_cleanup_keeps_recent_unfinished_batch(unfinished_batch):
    assert unfinished_batch.result_count_after_early_cleanup == 2 * WRITE_CHUNK_SIZE


def test_cleanup_deletes_batch_unfinished_for_one_day(unfinished_batch):
    assert unfinished_batch.scan_count_after_late_cleanup == 0


def test_job_fails_after_its_batch_is_deleted_as_abandoned(unfinished_batch):
    assert "deleted as abandoned" in str(unfinished_batch.error)


def test_deletion_concurrent_with_reprediction_leaves_no_scans(client_per_database):
    client = client_per_database
    # Repeated, because the order of the three concurrent requests varies.
    for _ in range(6):
        original_path = get_batch_path(predict_via_api(client, *[SOIL_SPECTRUM] * 40, model="rese-ap"))
        repredicted_path = get_batch_path(assert_ok_json(client.post(f"{original_path}/answers")))
        with ThreadPoolExecutor(3) as executor:
            future = executor.submit(client.post, f"{original_path}/answers")
            delete_responses = list(executor.map(client.delete, (original_path, repredicted_path)))
        assert [response.status_code for response in delete_responses] == [204, 204]

        # The concurrent reprediction returns 404 if the deletion came first. Otherwise it creates a third batch.
        response = future.result()
        if response.status_code != 404:
            assert client.delete(get_batch_path(assert_ok_json(response))).status_code == 204
        assert count_rows(client, tables.scans) == 0


@pytest.mark.parametrize("spectrum_count", [1, WRITE_CHUNK_SIZE + 1], ids=["one chunk", "two chunks"])
def test_reprediction_of_deleted_scans_raises_not_found(shared_client_per_database, spectrum_count):
    service = shared_client_per_database.service
    batch_id = predict_via_api(shared_client_per_database, *[SOIL_SPECTRUM] * spectrum_count)["batch_id"]
    predictor = service.calibrations.get_predictor(None, None)
    job = service.batches.create_reprediction_job(batch_id, predictor, group_by=None, instrument=None)
    service.batches.delete_batch(batch_id)
    with pytest.raises(NotFoundError, match="deleted while"):
        service.batches.predict_batch(job)
