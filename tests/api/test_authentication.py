"""Access control: bearer authentication with an API key, and loopback-only access without one."""

import re

import pytest
from fastapi.testclient import TestClient

from tests.support.api_requests import assert_ok_json, get_error_detail

API_KEY = "s3cret"
PUBLIC_PATHS = ["/healthz", "/readyz", "/v1/examples/synthetic-scans.zip", "/v1/examples/synthetic-lab.csv"]
INVALID_CREDENTIALS = [pytest.param({}, id="no key"), pytest.param({"Authorization": "Bearer wrong"}, id="wrong key")]


@pytest.fixture(scope="module")
def protected_client(shared_client_factory):
    """A client, without credentials, of a service that has an API key."""
    return shared_client_factory(api_key=API_KEY)


@pytest.fixture(scope="module")
def openapi_document(protected_client):
    return assert_ok_json(protected_client.get("/openapi.json"))


@pytest.mark.parametrize("headers", INVALID_CREDENTIALS)
def test_data_routes_require_api_key(protected_client, openapi_document, headers):
    status_codes = {
        (method, path): protected_client.request(method, re.sub(r"\{\w+}", "x", path), headers=headers).status_code
        for path, operations in openapi_document["paths"].items()
        if path not in PUBLIC_PATHS
        for method in operations
    }
    assert ("post", "/v1/predict") in status_codes
    assert status_codes == dict.fromkeys(status_codes, 401)


@pytest.mark.parametrize("headers", INVALID_CREDENTIALS)
@pytest.mark.parametrize("path", [*PUBLIC_PATHS, "/", "/docs", "/static/app.js"])
def test_public_routes_need_no_api_key(protected_client, path, headers):
    assert protected_client.get(path, headers=headers).status_code == 200


def test_valid_api_key_allows_any_host_header(protected_client):
    headers = {"Authorization": f"Bearer {API_KEY}", "Host": "soil.example"}
    assert protected_client.get("/v1/batches", headers=headers).status_code == 200


def test_openapi_description_explains_how_to_enter_api_key(openapi_document):
    assert "Authorize" in openapi_document["info"]["description"]


@pytest.mark.parametrize(
    "headers",
    [
        pytest.param({"Host": "localhost:8000"}, id="localhost"),
        pytest.param({"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, id="IPv6 loopback with same origin"),
    ],
)
def test_without_api_key_accepts_loopback_request(shared_client, headers):
    assert shared_client.get("/v1/batches", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        pytest.param({"Host": "localhost.evil.example"}, id="host with localhost prefix"),
        pytest.param({"Origin": "https://evil.example"}, id="origin on other host"),
        pytest.param({"Origin": "http://127.0.0.1:3000"}, id="origin on other port"),
        pytest.param({"Origin": "null"}, id="null origin"),
        pytest.param({"Sec-Fetch-Site": "cross-site"}, id="cross-site fetch"),
    ],
)
def test_without_api_key_rejects_cross_site_request(shared_client, headers):
    assert shared_client.get("/v1/batches", headers=headers).status_code == 403


def test_without_api_key_rejects_non_loopback_server_address(shared_client):
    # `base_url` only sets the ASGI scope's server address. The request stays in this process.
    client = TestClient(shared_client.app, base_url="http://soil.example")
    assert "LOAMLIGHT_API_KEY" in get_error_detail(client.get("/v1/batches", headers={"Host": "localhost"}), 403)
