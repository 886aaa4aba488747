"""Storing spectra and their wavelength grids."""

import numpy as np
import pytest

from loamlight.formats.synthetic import build_asd_file
from loamlight.storage import tables
from tests.support.api_requests import assert_ok_json, get_error_detail, predict_via_api, upload_files
from tests.support.row_counts import count_rows
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM

# A splice step at 1000 nm and a missing band at 900 nm, both of which preprocessing repairs.
UNREPAIRED_SPECTRUM = np.where(WAVELENGTHS_NM == 900, np.nan, SOIL_SPECTRUM * np.where(WAVELENGTHS_NM <= 1000, 1.1, 1))


@pytest.fixture(scope="module")
def spectrum_responses(shared_client_per_database):
    """The response of `GET /v1/results/{result_id}/spectrum` for each kind of input."""
    client = shared_client_per_database
    results = predict_via_api(client, 100 * UNREPAIRED_SPECTRUM, np.full(2151, 0.3), [0.1])["results"]
    results += upload_files(client, {"short.asd": build_asd_file(SOIL_SPECTRUM[:751])})["results"]
    return {
        name: client.get(f"/v1/results/{result['result_id']}/spectrum")
        for name, result in zip(["percent", "not_soil", "unreadable", "short_range"], results, strict=True)
    }


def test_stores_input_wavelengths(spectrum_responses):
    assert assert_ok_json(spectrum_responses["percent"])["wavelengths"] == WAVELENGTHS_NM.tolist()


def test_stores_reflectance_without_repairs(spectrum_responses):
    reflectance = np.array(assert_ok_json(spectrum_responses["percent"])["reflectance"], float)
    np.testing.assert_allclose(reflectance, UNREPAIRED_SPECTRUM, rtol=1e-6)


def test_stores_spectrum_rejected_as_not_soil(spectrum_responses):
    assert assert_ok_json(spectrum_responses["not_soil"])["reflectance"][0] == pytest.approx(0.3)


def test_stores_spectrum_with_short_wavelength_range(spectrum_responses):
    assert len(assert_ok_json(spectrum_responses["short_range"])["reflectance"]) == 751


def test_spectrum_of_unreadable_input_returns_404(spectrum_responses):
    assert "could not be read" in get_error_detail(spectrum_responses["unreadable"], 404)


@pytest.mark.usefixtures("spectrum_responses")
def test_stores_each_grid_once(shared_client_per_database):
    assert count_rows(shared_client_per_database, tables.grids) == 2
