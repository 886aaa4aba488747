"""The batch service: error isolation within a micro-batch, and the progress of an upload."""

from types import SimpleNamespace

import pytest

from loamlight.core.arrays import to_float32_array
from loamlight.service.prediction.batches import PredictionJob
from loamlight.spectra.grid import ASD_GRID
from loamlight.spectra.scan import Scan
from loamlight.storage.batch_writer import IdempotencyKey
from tests.support.api_requests import assert_ok_json
from tests.support.synthetic_spectra import SOIL_SPECTRUM

UPLOAD_SAMPLE_COUNT = 1400


def make_sample(sample_id):
    return [Scan(sample_id, ASD_GRID, to_float32_array(SOIL_SPECTRUM))]


def test_database_error_fails_only_its_own_job_in_micro_batch(postgres, client_factory):
    client = client_factory(database_url=postgres.create_database())
    predictor = client.service.calibrations.get_predictor("rese-ap", None)
    # Postgres rejects text that contains a NUL character.
    jobs = [PredictionJob(predictor, [make_sample(sample_id)], "test") for sample_id in ("a", "nul\0", "c")]

    first_batch, error, last_batch = client.service.batches.predict_micro_batch(jobs)

    assert isinstance(error, Exception)
    logged_ids = [batch["batch_id"] for batch in assert_ok_json(client.get("/v1/batches"))["batches"]]
    assert logged_ids == [last_batch["batch_id"], first_batch["batch_id"]]


@pytest.fixture(scope="module")
def upload(shared_client_per_database):
    """A finished upload with the idempotency key "key", and its progress before its first and last samples."""
    service = shared_client_per_database.service
    progress_records = []

    def iter_samples():
        for index in range(UPLOAD_SAMPLE_COUNT):
            if index in (0, UPLOAD_SAMPLE_COUNT - 1):
                progress_records.append(service.batches.get_progress("key"))
            yield make_sample(str(index))

    predictor = service.calibrations.get_predictor(None, None)
    job = PredictionJob(predictor, iter_samples(), "test", IdempotencyKey("key", "digest"))
    batch = service.batches.predict_batch(job)
    initial_progress, late_progress = progress_records
    return SimpleNamespace(batch=batch, initial_progress=initial_progress, late_progress=late_progress)


def test_progress_starts_at_zero(upload):
    assert upload.initial_progress["answered"] == 0


def test_progress_counts_results_during_upload(upload):
    assert upload.late_progress["answered"] >= 256


def test_progress_has_no_batch_id_during_upload(upload):
    assert upload.late_progress["batch_id"] is None


def test_progress_has_batch_id_after_upload(shared_client_per_database, upload):
    progress = assert_ok_json(shared_client_per_database.get("/v1/batches/progress?key=key"))
    assert progress == {"batch_id": upload.batch["batch_id"], "answered": 0}
