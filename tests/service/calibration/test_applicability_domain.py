"""Flagging scans that differ from a calibration's samples in moisture, mineralogy or carbon content."""

from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.formats.synthetic import simulate_soil_reflectance
from tests.support.api_requests import get_message_codes, predict_via_api
from tests.support.calibration_requests import SITE_LAB_VALUES, SITE_SPECTRA, create_site_calibration
from tests.support.synthetic_spectra import WAVELENGTHS_NM

HELD_OUT_SPECTRA = SITE_SPECTRA[25:65]


def make_absorption_band(center_nm, width_nm):
    return np.exp(-(((WAVELENGTHS_NM - center_nm) / width_nm) ** 2))


def simulate_moisture(spectra):
    return spectra * (0.6 - 0.3 * make_absorption_band(1940, 90) - 0.15 * make_absorption_band(1450, 70))


@pytest.fixture(scope="module")
def calibrations(shared_client_factory):
    """The ids of two calibrations on the same 25 soils, scanned dry and moist."""
    client = shared_client_factory()
    scan_noise = np.random.default_rng(1).normal(0, 2e-4, (25, len(WAVELENGTHS_NM)))
    carbon = SITE_LAB_VALUES["oc"] + np.random.default_rng(5).normal(0, 3, 125).clip(-8, 8)
    moist_spectra = [
        {"id": f"s{index}", "values": spectrum.tolist(), "lab": {"oc": carbon[index]}}
        for index, spectrum in enumerate(simulate_moisture(SITE_SPECTRA[:25] + scan_noise))
    ]
    ids = {
        "dry": create_site_calibration(client, name="Dry")["id"],
        "moist": create_site_calibration(client, name="Moist", spectra=moist_spectra)["id"],
    }
    return SimpleNamespace(client=client, ids=ids)


@pytest.mark.parametrize(
    ("moisture_state", "spectra", "expected_code"),
    [
        pytest.param("dry", simulate_moisture(HELD_OUT_SPECTRA), "moist", id="moist_scans_with_dry_calibration"),
        pytest.param("moist", HELD_OUT_SPECTRA, "other_moisture", id="dry_scans_with_moist_calibration"),
        pytest.param(
            "dry",
            HELD_OUT_SPECTRA * (1 - 0.01 * make_absorption_band(2320, 25)),
            "outside_calibration",
            id="additional_mineral",
        ),
        pytest.param(
            "dry",
            [simulate_soil_reflectance(WAVELENGTHS_NM, humus=1.35, clay=0.5, iron=0.5)],
            "outside_calibration",
            id="carbon_above_lab_range",
        ),
    ],
)
def test_flags_scans_outside_calibration_domain(calibrations, moisture_state, spectra, expected_code):
    results = predict_via_api(calibrations.client, *spectra, calibration=calibrations.ids[moisture_state])["results"]
    assert {result["status"] for result in results} == {"unfamiliar"}
    assert {get_message_codes(result)[0] for result in results} == {expected_code}


def test_moist_calibration_accepts_moist_scans(calibrations):
    spectra = simulate_moisture(HELD_OUT_SPECTRA)
    results = predict_via_api(calibrations.client, *spectra, calibration=calibrations.ids["moist"])["results"]
    assert np.mean([result["status"] == "ok" for result in results]) > 0.8
