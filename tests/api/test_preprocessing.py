"""`POST /v1/preprocess`, which returns the networks' input channels."""

import numpy as np
import pytest

from tests.support.api_requests import assert_ok_json
from tests.support.synthetic_spectra import SOIL_SPECTRUM


@pytest.fixture(scope="module")
def response_body(shared_client):
    """The response for an unreadable spectrum followed by a valid one."""
    body = {"spectra": [{"values": [0.1]}, {"values": SOIL_SPECTRUM.tolist()}], "model": "rese-ap"}
    return assert_ok_json(shared_client.post("/v1/preprocess", json=body))


def test_rejected_spectrum_has_no_channels(response_body):
    assert response_body["results"][0]["channels"] is None


def test_valid_spectrum_has_network_input_shape(response_body):
    assert np.shape(response_body["results"][1]["channels"]) == (4, 128)


def test_response_labels_both_axes(response_body):
    assert len(response_body["channels"]) == 4
    assert len(response_body["wavelengths"]) == 128


@pytest.mark.usefixtures("response_body")
def test_preprocessing_logs_no_batch(shared_client):
    assert assert_ok_json(shared_client.get("/v1/batches"))["batches"] == []
