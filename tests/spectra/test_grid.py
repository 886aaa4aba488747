"""Sorting and deduplicating input wavelengths with `get_band_order`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loamlight.core.arrays import to_float32_array
from loamlight.core.errors import LoamlightError
from loamlight.spectra.grid import ASD_GRID, get_band_order
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM


@given(seed=st.integers(0, 2**31), nm_per_unit=st.sampled_from([1, 1000]))
def test_sorts_shuffled_bands(seed, nm_per_unit):
    permutation = np.random.default_rng(seed).permutation(len(WAVELENGTHS_NM))

    band_order = get_band_order(WAVELENGTHS_NM[permutation] / nm_per_unit)

    assert band_order.grid == ASD_GRID
    actual = band_order.reorder_values(to_float32_array(SOIL_SPECTRUM[permutation]))
    np.testing.assert_array_equal(actual, to_float32_array(SOIL_SPECTRUM))


def test_averages_values_of_duplicate_wavelength():
    band_order = get_band_order([*WAVELENGTHS_NM, 1000])
    values = band_order.reorder_values(to_float32_array([*np.full(len(WAVELENGTHS_NM), 0.2), 0.4]))
    assert values[WAVELENGTHS_NM == 1000].item() == pytest.approx(0.3)


def test_rejects_many_duplicate_wavelengths():
    with pytest.raises(LoamlightError, match="repeats, the first being 350 nm"):
        get_band_order([*WAVELENGTHS_NM, *WAVELENGTHS_NM])
