"""The error responses to malformed prediction requests and uploads."""

import json

import numpy as np
import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail, post_files
from tests.support.synthetic_spectra import SOIL_ASD_FILE, SOIL_SPECTRUM

VALID_BODY = {"spectra": [{"values": SOIL_SPECTRUM.tolist()}]}
# As JSON, these exceed `MAX_SMALL_BODY_BYTES`, so the service parses the body as a large one.
LARGE_BODY_SPECTRA = [{"values": SOIL_SPECTRUM.tolist(), "id": 7, "metadata": {"a": [1, None]}}] * 9

# Each case is a body and a part of its error message.
MALFORMED_BODY_CASES = {
    "NaN value": ('{"spectra": [{"values": [0.123456, NaN]}]}', "send null"),
    "string value": ('{"spectra": [{"values": [0.123456, "NA"]}]}', "'values', 1"),
    "NaN in metadata": ('{"spectra": [{"values": [0.123456], "metadata": {"a": NaN}}]}', "send null"),
    "NUL in id": ('{"spectra": [{"values": [0.123456], "id": "a\\u0000"}]}', "'id'"),
    "unknown quantity": ('{"spectra": [{"values": [0.123456]}], "quantity": "counts"}', "'quantity'"),
    "unknown field": ('{"spectra": [{"values": [0.123456]}], "quantitty": "percent"}', "'quantitty'"),
    "duplicate wavelengths": ('{"spectra": [{"values": [0.123456]}], "wavelengths": [5, 5]}', "`wavelengths`"),
    "no spectra": ('{"spectra": []}', "'spectra'"),
    "truncated": ('{"spectra": [{"values": [0.123456', "Invalid JSON"),
    "deeply nested": ("[" * 100_000, "Invalid JSON"),
}


@pytest.mark.parametrize(("body", "expected_message"), MALFORMED_BODY_CASES.values(), ids=MALFORMED_BODY_CASES)
def test_malformed_json_error_gives_cause_without_echoing_values(shared_client, body, expected_message):
    detail = get_error_detail(shared_client.post("/v1/predict", content=body))
    assert expected_message in detail
    assert "0.123456" not in detail


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(b'{"\xff": 1}', id="top-level key"),
        pytest.param(b'{"spectra": [{"\xff": 1}]}', id="spectrum key"),
        pytest.param(b'{"spectra": [{"id": "\xff"}]}', id="string value"),
    ],
)
def test_rejects_json_with_invalid_utf_8(shared_client, body):
    assert "json_invalid" in get_error_detail(shared_client.post("/v1/predict", content=body))


def test_large_body_gives_same_result_as_small_body(shared_client):
    small_batch = assert_ok_json(shared_client.post("/v1/predict", json={"spectra": LARGE_BODY_SPECTRA[:1]}))
    large_batch = assert_ok_json(shared_client.post("/v1/predict", json={"spectra": LARGE_BODY_SPECTRA}))
    assert large_batch["results"][8] | {"result_id": ""} == small_batch["results"][0] | {"result_id": ""}


@pytest.mark.parametrize(
    ("invalid_fields", "expected_message"),
    [
        pytest.param({"spectra": [*LARGE_BODY_SPECTRA, {"values": ["x"]}]}, "'spectra', 9, 'values'", id="string"),
        pytest.param({"spectra": [*LARGE_BODY_SPECTRA, {"values": [np.nan]}]}, "send null", id="NaN"),
        pytest.param({"modle": 1}, "'modle'", id="unknown field"),
    ],
)
def test_large_body_error_gives_cause(shared_client, invalid_fields, expected_message):
    body = json.dumps({"spectra": LARGE_BODY_SPECTRA} | invalid_fields)
    assert expected_message in get_error_detail(shared_client.post("/v1/predict", content=body))


def test_accepts_idempotency_key_of_max_length(shared_client):
    response = shared_client.post("/v1/predict", json=VALID_BODY, headers={"Idempotency-Key": "k" * 200})
    assert response.status_code == 200


def test_rejects_idempotency_key_over_max_length(shared_client):
    response = shared_client.post("/v1/predict", json=VALID_BODY, headers={"Idempotency-Key": "k" * 201})
    assert "Idempotency-Key" in get_error_detail(response)


def test_unknown_calibration_returns_404(shared_client):
    response = shared_client.post("/v1/predict", json=VALID_BODY | {"calibration": "none"})
    assert "no calibration" in get_error_detail(response, 404)


def test_unsupported_method_returns_405(shared_client):
    assert shared_client.put("/v1/predict", json=VALID_BODY).status_code == 405


def test_rejects_upload_that_is_not_multipart(shared_client):
    assert "multipart" in get_error_detail(shared_client.post("/v1/batches", json={}))


def test_rejects_upload_with_wrong_file_field(shared_client):
    response = shared_client.post("/v1/batches", files={"file": ("a.asd", SOIL_ASD_FILE)})
    assert "Files go in files" in get_error_detail(response)


def test_rejects_upload_with_unknown_quantity(shared_client):
    assert "'quantity'" in get_error_detail(post_files(shared_client, {"a.asd": SOIL_ASD_FILE}, quantity="counts"))


def test_rejects_upload_without_closing_boundary(shared_client):
    body = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\nabc'
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert "closing boundary" in get_error_detail(shared_client.post("/v1/batches", content=body, headers=headers))
