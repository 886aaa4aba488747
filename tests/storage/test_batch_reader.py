"""Listing, filtering and paging the logged batches."""

import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail, predict_via_api, upload_files
from tests.support.synthetic_spectra import SOIL_ASD_FILE, SOIL_SPECTRUM


@pytest.fixture(scope="module")
def client(shared_client_per_database):
    return shared_client_per_database


@pytest.fixture(scope="module")
def batch_ids(client):
    """The ids of four batches, oldest first: samples S0, S1 and S0 with rese-ap, then an upload with the default."""
    batches = [
        predict_via_api(client, {"sample_id": sample_id, "values": SOIL_SPECTRUM}, model="rese-ap")
        for sample_id in ("S0", "S1", "S0")
    ]
    batches.append(upload_files(client, {"day 1/S1.asd": SOIL_ASD_FILE, "100%.asd": b""}))
    return [batch["batch_id"] for batch in batches]


def list_batches(client, **query):
    return assert_ok_json(client.get("/v1/batches", params=query))


def get_batch_indices(page, batch_ids):
    return [batch_ids.index(batch["batch_id"]) for batch in page["batches"]]


def test_first_page_has_newest_batches(client, batch_ids):
    page = list_batches(client, limit=3)
    assert get_batch_indices(page, batch_ids) == [3, 2, 1]
    assert page["next"] == batch_ids[1]


def test_last_page_has_remaining_batches(client, batch_ids):
    page = list_batches(client, limit=3, before=batch_ids[1])
    assert get_batch_indices(page, batch_ids) == [0]
    assert page["next"] is None


@pytest.mark.parametrize(
    ("query", "expected_indices"),
    [
        pytest.param({"model": "rese-ap", "sample_id": "S0"}, [2, 0], id="model and sample id"),
        pytest.param({"model": "rese-ap"}, [2, 1, 0], id="model"),
        pytest.param({"search": "DAY"}, [3], id="search ignores case"),
        pytest.param({"search": "S1"}, [3, 1], id="search matches file names and sample ids"),
        pytest.param({"search": "%"}, [3], id="search escapes SQL wildcard"),
        pytest.param({"since": "2999-01-01"}, [], id="since future date"),
        pytest.param({"until": "2999-01-01T00:00+02:00"}, [3, 2, 1, 0], id="until future time with offset"),
        pytest.param({"since": "0001-01-01T00:00+05:00"}, [3, 2, 1, 0], id="since time that underflows in UTC"),
    ],
)
def test_filters_batches(client, batch_ids, query, expected_indices):
    assert get_batch_indices(list_batches(client, **query), batch_ids) == expected_indices


def test_lists_results_of_sample_newest_first(client, batch_ids):
    results = assert_ok_json(client.get("/v1/results", params={"sample_id": "S1"}))["results"]
    assert [result["batch_id"] for result in results] == [batch_ids[3], batch_ids[1]]
    assert [result["id"] for result in results] == ["day 1/S1.asd", "S1"]


@pytest.mark.usefixtures("batch_ids")
def test_batch_summary_counts_results_by_status(client):
    counts = list_batches(client)["batches"][0]["counts"]
    assert counts["ok"] + counts["unfamiliar"] == 1
    assert counts["rejected"] == 1


def test_unknown_batch_id_returns_404(client):
    assert "no batch" in get_error_detail(client.get("/v1/batches/nothing"), 404)


def test_rejects_batch_id_with_nul_character(client):
    assert "batch_id" in get_error_detail(client.get("/v1/batches/%00"))
