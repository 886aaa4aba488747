"""Resampling spectra to a model's grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loamlight.core.arrays import to_float32_array
from loamlight.spectra.grid import ASD_GRID, Grid, create_uniform_grid
from loamlight.spectra.resample import resample_spectra

MODEL_GRID = create_uniform_grid(420, 10, 204)


@given(seed=st.integers(0, 2**31), mean_step_nm=st.floats(0.3, 12))
def test_preserves_linear_spectrum_on_irregular_grid(seed, mean_step_nm):
    steps_nm = np.random.default_rng(seed).uniform(0.5, 1.5, int(2600 / mean_step_nm)) * mean_step_nm
    wavelengths_nm = 380 + np.cumsum(steps_nm)
    spectra = to_float32_array([0.1 + wavelengths_nm / 5000])

    (actual,) = resample_spectra(spectra, Grid.from_wavelengths(wavelengths_nm), MODEL_GRID)

    np.testing.assert_allclose(actual, 0.1 + MODEL_GRID.wavelengths_nm / 5000, atol=1e-6)


def test_only_trims_grid_that_contains_target_bands():
    spectra = to_float32_array(np.random.default_rng(0).random((3, 216)))
    actual = resample_spectra(spectra, create_uniform_grid(350, 10, 216), MODEL_GRID)
    np.testing.assert_allclose(actual, spectra[:, 7:211], atol=1e-6)


def test_downsamples_with_weighted_mean():
    spectra = to_float32_array(np.random.default_rng(0).random((1, 2151)))
    # Target band 8 is at 500 nm, and source bands 145 to 155 are at 495 to 505 nm.
    weights = np.array([1 / 8, 7 / 8, 1, 1, 1, 1, 1, 1, 1, 7 / 8, 1 / 8]) / 9

    actual = resample_spectra(spectra, ASD_GRID, MODEL_GRID)[0, 8]

    assert actual == pytest.approx(spectra[0, 145:156] @ weights, abs=1e-6)
