"""Exporting a batch as GeoJSON."""

import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail, predict_via_api
from tests.support.synthetic_spectra import SOIL_SPECTRUM


def request_geojson(client, *metadata_per_sample):
    spectra = [{"values": SOIL_SPECTRUM, "metadata": metadata} for metadata in metadata_per_sample]
    batch = predict_via_api(client, *spectra)
    return client.get(f"/v1/batches/{batch['batch_id']}/export?format=geojson")


@pytest.fixture(scope="module")
def features(shared_client):
    response = request_geojson(
        shared_client,
        {"Latitude": "-33,5", "Longitude (WGS84)": 151},
        {"lat": "12.5° S", "lng": "3 W"},
        {"lat": 0, "lon": 0.0},
        None,
    )
    return assert_ok_json(response)["features"]


def test_writes_one_feature_per_sample(features):
    assert len(features) == 4


@pytest.mark.parametrize(
    ("index", "expected"),
    [(0, [151, -33.5]), (1, [-3, -12.5]), (2, [0, 0])],
    ids=["decimal comma", "hemisphere letters", "zero"],
)
def test_writes_coordinates_as_longitude_then_latitude(features, index, expected):
    assert features[index]["geometry"]["coordinates"] == expected


def test_sample_without_coordinates_has_null_geometry(features):
    assert features[3]["geometry"] is None


def test_writes_predictions_as_numbers(features):
    assert isinstance(features[0]["properties"]["oc (g/kg)"], float)


def test_rejects_latitude_out_of_range(shared_client):
    response = request_geojson(shared_client, {"lat": 5800000, "lon": 5})
    assert "latitude of 1 is '5800000'" in get_error_detail(response)


def test_rejects_batch_without_coordinates(shared_client):
    response = request_geojson(shared_client, {"x": 1, "y": 2})
    assert "No sample has coordinates" in get_error_detail(response)
