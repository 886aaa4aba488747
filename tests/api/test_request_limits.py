"""A request over a size limit gets a 413 response that names the limit's setting."""

import pytest

from tests.support.api_requests import get_error_detail, post_files
from tests.support.synthetic_spectra import SOIL_ASD_FILE


@pytest.fixture(scope="module")
def limited_client(shared_client_factory):
    return shared_client_factory(max_spectra=2, max_bands=3000, max_json_bytes=50_000, max_upload_bytes=200_000)


def test_rejects_json_over_max_spectra(limited_client):
    response = limited_client.post("/v1/predict", json={"spectra": [{"values": []}] * 3})
    assert "LOAMLIGHT_MAX_SPECTRA" in get_error_detail(response, 413)


def test_rejects_upload_over_max_spectra(limited_client):
    response = post_files(limited_client, dict.fromkeys("abc", SOIL_ASD_FILE))
    assert "LOAMLIGHT_MAX_SPECTRA" in get_error_detail(response, 413)


def test_rejects_spectrum_over_max_bands(limited_client):
    response = limited_client.post("/v1/predict", json={"spectra": [{"values": [0] * 3001}]})
    assert "LOAMLIGHT_MAX_BANDS" in get_error_detail(response, 413)


def test_rejects_body_over_max_json_bytes(limited_client):
    response = limited_client.post("/v1/predict", content=b" " * 50_001)
    assert "LOAMLIGHT_MAX_JSON_BYTES" in get_error_detail(response, 413)


def test_rejects_chunked_body_over_max_json_bytes(limited_client):
    response = limited_client.post("/v1/predict", content=iter([b" " * 30_000] * 2))
    assert "LOAMLIGHT_MAX_JSON_BYTES" in get_error_detail(response, 413)


def test_rejects_content_length_header_over_max_json_bytes(limited_client):
    response = limited_client.post("/v1/predict", content=b"{}", headers={"Content-Length": str(10**12)})
    assert "LOAMLIGHT_MAX_JSON_BYTES" in get_error_detail(response, 413)


def test_rejects_upload_over_max_upload_bytes(limited_client):
    response = post_files(limited_client, {"a": bytes(200_001)})
    assert "LOAMLIGHT_MAX_UPLOAD_BYTES" in get_error_detail(response, 413)


def test_rejects_body_over_max_json_values(client_factory):
    response = client_factory(max_json_values=200_000).post("/v1/predict", content=b"[" + b"[]," * 100_000)
    assert "LOAMLIGHT_MAX_JSON_VALUES" in get_error_detail(response, 413)
