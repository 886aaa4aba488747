"""Correcting the steps at detector splices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loamlight
from loamlight.core.arrays import to_float32_array
from loamlight.spectra.grid import ASD_GRID, FOSS_GRID
from loamlight.spectra.splices import correct_splices, get_default_splices
from tests.support.api_requests import get_message_codes
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM


@given(first_gain=st.floats(0.8, 1.25), last_gain=st.floats(0.8, 1.25), splice_nm=st.sampled_from([1800.0, 1830.0]))
def test_scales_outer_detectors_to_middle_detector(first_gain, last_gain, splice_nm):
    gains = np.select([WAVELENGTHS_NM <= 1000, splice_nm < WAVELENGTHS_NM], [first_gain, last_gain], 1)
    (actual,) = correct_splices(to_float32_array([SOIL_SPECTRUM * gains]), ASD_GRID, (1000.0, splice_nm))
    np.testing.assert_allclose(actual, SOIL_SPECTRUM, rtol=2e-4)


def test_corrected_reflectance_stays_positive():
    # The step at 1000 nm exceeds the first band's value, so an additive correction would make that band negative.
    spectrum = np.where(WAVELENGTHS_NM <= 1000, np.linspace(0.002, 0.5, 2151), 0.02)
    assert correct_splices(to_float32_array([spectrum]), ASD_GRID, (1000.0,)).min() > 0


def test_corrects_foss_grid_only_at_1100_nm():
    wavelengths_nm = FOSS_GRID.wavelengths_nm
    foss_step = np.where(wavelengths_nm < 1100, 1.1, 1)
    asd_step = np.where(wavelengths_nm <= 1000, 1.05, 1)
    spectra = to_float32_array([0.3 * foss_step * asd_step])

    (actual,) = correct_splices(spectra, FOSS_GRID, get_default_splices(FOSS_GRID))

    np.testing.assert_allclose(actual, 0.3 * asd_step, rtol=1e-5)


@pytest.fixture(scope="module")
def results_by_step_size():
    gains = {"small": 0.95, "large": 0.66}
    spectra = [SOIL_SPECTRUM * np.where(WAVELENGTHS_NM <= 1000, gain, 1) for gain in gains.values()]
    return dict(zip(gains, loamlight.predict(spectra), strict=True))


def test_does_not_warn_of_small_step(results_by_step_size):
    assert "detector_step" not in get_message_codes(results_by_step_size["small"])


def test_warns_of_large_step_with_its_wavelength(results_by_step_size):
    messages = results_by_step_size["large"]["messages"]
    (warning,) = [message for message in messages if message["code"] == "detector_step"]
    assert "1000 nm" in warning["text"]
