"""The wavelength range of a calibration, and scans that cover more or less than it."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.api_requests import get_error_detail, get_message_codes, predict_via_api
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    create_site_calibration,
    get_prediction_array,
    post_calibration,
)
from tests.support.synthetic_spectra import WAVELENGTHS_NM


def make_band_mask(low_nm, high_nm):
    return (low_nm <= WAVELENGTHS_NM) & (high_nm >= WAVELENGTHS_NM)


def make_cropped_fields(indices, low_nm, high_nm):
    """Return the `spectra` and `wavelengths` of a calibration request, cropped to `low_nm` to `high_nm`."""
    mask = make_band_mask(low_nm, high_nm)
    spectra = [
        {
            "id": f"s{index}",
            "values": SITE_SPECTRA[index, mask].tolist(),
            "lab": {"clay": SITE_LAB_VALUES["clay"][index]},
        }
        for index in indices
    ]
    return {"spectra": spectra, "wavelengths": WAVELENGTHS_NM[mask].tolist()}


@pytest.fixture(scope="module")
def cropped_fit(shared_client_factory):
    """A calibration on 1350–2150 nm, and its results for the same 20 held-out soils on four ranges."""
    client = shared_client_factory()
    calibration = create_site_calibration(client, **make_cropped_fields(range(25), 1350, 2150))

    def predict_range(low_nm, high_nm):
        mask = make_band_mask(low_nm, high_nm)
        spectra = SITE_SPECTRA[25:45, mask]
        batch = predict_via_api(client, *spectra, wavelengths=WAVELENGTHS_NM[mask], calibration=calibration["id"])
        return batch["results"]

    results = {
        "same": predict_range(1350, 2150),
        "wider": predict_range(350, 2500),
        "slightly_narrower": predict_range(1350, 2140),
        "shifted": predict_range(900, 1700),
    }
    return SimpleNamespace(calibration=calibration, results=results)


def test_calibration_has_range_of_its_samples(cropped_fit):
    assert cropped_fit.calibration["report"]["ranges_nm"] == [[1350, 2150]]


@pytest.mark.parametrize("scan_range", ["same", "wider"])
def test_covering_scan_is_predicted_on_calibration_range(cropped_fit, scan_range):
    results = cropped_fit.results[scan_range]
    assert {tuple(result["range_nm"]) for result in results} == {(1350, 2150)}
    assert {result["status"] for result in results} == {"ok"}


def test_predictions_on_partial_range_match_lab_values(cropped_fit):
    actual = get_prediction_array(cropped_fit.results["same"], "clay")
    np.testing.assert_allclose(actual, SITE_LAB_VALUES["clay"][25:45], atol=6)


def test_bands_outside_calibration_range_do_not_change_predictions(cropped_fit):
    actual = get_prediction_array(cropped_fit.results["wider"], "clay")
    np.testing.assert_allclose(actual, get_prediction_array(cropped_fit.results["same"], "clay"), atol=1)


def test_repairs_slightly_narrower_scan(cropped_fit):
    results = cropped_fit.results["slightly_narrower"]
    assert all(result["predictions"] for result in results)
    assert all("bands_repaired" in get_message_codes(result) for result in results)


def test_rejects_scan_that_does_not_cover_calibration_range(cropped_fit):
    result = cropped_fit.results["shifted"][0]
    assert get_message_codes(result) == ["range_too_short"]
    assert "made on 1350–2150 nm" in result["messages"][0]["text"]


def test_extension_excludes_single_sample_with_narrower_range(client):
    original = create_site_calibration(client, **make_cropped_fields(range(25), 350, 2500))
    extension = create_site_calibration(client, extends=original["id"], **make_cropped_fields([30], 900, 1700))
    assert extension["report"]["ranges_nm"] == [[420, 2450]]
    assert extension["report"]["left_out"][0]["sample_id"] == "s30"


def test_rejects_extension_with_disjoint_range(client):
    original = create_site_calibration(client, **make_cropped_fields(range(12), 350, 1075))
    response = post_calibration(client, extends=original["id"], **make_cropped_fields(range(12, 24), 1350, 2500))
    assert "Calibrate each instrument separately" in get_error_detail(response)
