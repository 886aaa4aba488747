"""Extending a calibration with more samples."""

import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail
from tests.support.calibration_requests import SITE_SPECTRA, create_site_calibration, post_calibration


@pytest.fixture(scope="module")
def original(shared_client_per_database):
    return create_site_calibration(shared_client_per_database, range(12), methods={"oc": "Dumas"})


@pytest.fixture(scope="module")
def extension(shared_client_per_database, original):
    """Adds soils 10 to 19, of which two are already in `original`."""
    return create_site_calibration(
        shared_client_per_database, range(10, 20), extends=original["id"], methods={"oc": "Dumas"}
    )


def test_extension_counts_each_sample_once(extension):
    assert extension["samples"] == 20


def test_extension_references_original(original, extension):
    assert extension["extends"] == original["id"]


@pytest.mark.usefixtures("extension")
def test_extension_does_not_modify_original(shared_client_per_database, original):
    assert assert_ok_json(shared_client_per_database.get(f"/v1/calibrations/{original['id']}")) == original


def test_rejects_extension_with_different_lab_method(shared_client_per_database, original):
    response = post_calibration(
        shared_client_per_database, range(12, 20), extends=original["id"], methods={"oc": "Walkley-Black"}
    )
    assert "never pooled" in get_error_detail(response, 409)


def test_rejects_extension_that_reuses_sample_id_for_other_soil(shared_client_per_database, original):
    spectra = [{"id": "s3", "values": SITE_SPECTRA[99].tolist(), "lab": {"clay": 20}}]
    response = post_calibration(shared_client_per_database, extends=original["id"], spectra=spectra)
    assert "'s3' already, with the scans of another soil" in get_error_detail(response, 409)
