"""The assembled application: static files, middleware and metrics."""

import mimetypes
import re

import pytest
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.testclient import TestClient

from loamlight.api.application import create_app
from tests.support.api_requests import predict_via_api
from tests.support.synthetic_spectra import SINGLE_SPECTRUM_BODY, SOIL_SPECTRUM


def read_metrics(client):
    """Return the value of each `loamlight_` series, by its name and labels without that prefix."""
    series = re.findall(r"^loamlight_(\S+) (\S+)$", client.get("/metrics").text, re.MULTILINE)
    return {name: float(value) for name, value in series}


def test_serves_javascript_media_type_despite_system_mapping(client_factory):
    mimetypes.add_type("text/plain", ".js")
    assert client_factory().get("/static/app.js").headers["Content-Type"].startswith("text/javascript")


def test_predict_fast_path_passes_through_added_middleware(client):
    app = create_app(client.service)
    app.add_middleware(GZipMiddleware)
    with TestClient(app, base_url="http://127.0.0.1") as gzip_client:
        response = gzip_client.post("/v1/predict", json=SINGLE_SPECTRUM_BODY)
    assert response.headers["Content-Encoding"] == "gzip"


@pytest.fixture(scope="module")
def metric_increments(shared_client):
    """The change in each series after one request with two invalid spectra and a valid one."""
    initial_values = read_metrics(shared_client)
    predict_via_api(shared_client, [0.1], [0.2], SOIL_SPECTRUM)
    return {name: value - initial_values.get(name, 0) for name, value in read_metrics(shared_client).items()}


@pytest.mark.parametrize(
    ("series_name", "expected_increment"),
    [
        ('results_total{status="rejected"}', 2),
        ("batch_size_sum", 3),
        ("queue_seconds_count", 1),
        ("compute_seconds_count", 1),
        ("commit_seconds_count", 1),
        ('request_seconds_count{route="/v1/predict",status="200"}', 1),
    ],
)
def test_prediction_increments_metric(metric_increments, series_name, expected_increment):
    assert metric_increments[series_name] == expected_increment
