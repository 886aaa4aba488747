"""Batches are returned and logged completely at each size where the service changes its code path."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.service.prediction.batches import WRITE_CHUNK_SIZE
from tests.support.api_requests import assert_ok_json
from tests.support.files import make_npy_file
from tests.support.synthetic_spectra import make_synthetic_site

SPECTRUM_COUNTS = [1, 32, 33, 128, 129, WRITE_CHUNK_SIZE, WRITE_CHUNK_SIZE + 1, 3 * WRITE_CHUNK_SIZE]


# With `spectrum_count` as a second module-scoped parameter, pytest would restart the service for each count.
@pytest.fixture(scope="module")
def prediction_factory(shared_client_per_database):
    """A function that predicts a batch of `spectrum_count` spectra, once for each count and kind of database."""

    @cache
    def predict_batch(spectrum_count):
        spectra = make_synthetic_site(spectrum_count)[0].astype(np.float32)
        response = shared_client_per_database.post("/v1/predict?model=rese-ap", content=make_npy_file(spectra))
        return SimpleNamespace(spectra=spectra, response=response, batch=assert_ok_json(response))

    return predict_batch


@pytest.fixture(params=SPECTRUM_COUNTS, ids="{} spectra".format)
def prediction(request, prediction_factory):
    return prediction_factory(request.param)


def test_content_length_matches_body(prediction):
    assert int(prediction.response.headers["Content-Length"]) == len(prediction.response.content)


def test_returns_one_result_per_spectrum_in_order(prediction):
    expected_ids = [str(index + 1) for index in range(len(prediction.spectra))]
    assert [result["id"] for result in prediction.batch["results"]] == expected_ids


def test_logged_batch_equals_response(shared_client_per_database, prediction):
    response = shared_client_per_database.get(f"/v1/batches/{prediction.batch['batch_id']}")
    assert assert_ok_json(response) == prediction.batch


def test_logs_last_spectrum_exactly(shared_client_per_database, prediction):
    result_id = prediction.batch["results"][-1]["result_id"]
    logged_spectrum = assert_ok_json(shared_client_per_database.get(f"/v1/results/{result_id}/spectrum"))
    assert np.array_equal(np.float32(logged_spectrum["reflectance"]), prediction.spectra[-1])
