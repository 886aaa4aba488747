"""NumPy `.npy` request bodies for `POST /v1/predict`."""

import numpy as np
import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail, predict_via_api
from tests.support.files import make_npy_file
from tests.support.synthetic_spectra import SINGLE_SPECTRUM_BODY, make_synthetic_site

SPECTRA, _ = make_synthetic_site(3)
VALID_NPY_FILE = make_npy_file(np.zeros((1, 2151), "f4"))


def get_predictions(batch):
    return [result["predictions"] for result in batch["results"]]


@pytest.mark.parametrize(
    ("array", "grid_parameters"),
    [
        pytest.param(SPECTRA, {}, id="float64"),
        pytest.param(np.asfortranarray(SPECTRA, ">f4"), {}, id="big-endian float32 in Fortran order"),
        pytest.param(SPECTRA[:, 50:], {"first_nm": 400, "step_nm": 1}, id="grid in query"),
    ],
)
def test_npy_body_gives_same_predictions_as_json(shared_client, array, grid_parameters):
    expected = get_predictions(predict_via_api(shared_client, *SPECTRA, model="rese-ap"))
    query = {"model": "rese-ap", **grid_parameters}
    response = shared_client.post("/v1/predict", params=query, content=make_npy_file(array))
    assert get_predictions(assert_ok_json(response)) == expected


def test_rejects_query_options_with_json_body(shared_client):
    response = shared_client.post("/v1/predict?model=rese-ap", json=SINGLE_SPECTRUM_BODY)
    assert "go in the body" in get_error_detail(response)


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        pytest.param(make_npy_file(np.array([{}]), allow_pickle=True), "floats", id="pickled objects"),
        pytest.param(
            VALID_NPY_FILE.replace(b"(1, 2151), }   ", b"(9999, 2151), }"), "does not fit", id="shape larger than data"
        ),
        pytest.param(VALID_NPY_FILE[:30], "damaged", id="truncated header"),
        pytest.param(make_npy_file(np.zeros(9)), "first_nm", id="unknown grid"),
    ],
)
def test_rejects_invalid_npy_body(shared_client, body, expected_message):
    assert expected_message in get_error_detail(shared_client.post("/v1/predict", content=body))
