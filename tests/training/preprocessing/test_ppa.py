"""Piecewise pooling averaging (PPA) with integer and fractional bin sizes."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from loamlight_training.preprocessing.ppa import build_ppa_matrix


def make_spectra(band_count):
    return torch.tensor(np.random.default_rng(0).normal(size=(2, band_count)))


def test_pools_4200_bands_into_bins_of_32_as_in_paper():
    spectra = make_spectra(4200)
    expected = spectra[:, :4096].reshape(2, 128, 32).mean(2)
    np.testing.assert_allclose(spectra @ build_ppa_matrix(4200, 128), expected, atol=1e-12)


@given(st.integers(133, 255))
def test_fractional_bins_cover_whole_range_of_coarse_grid(band_count):
    spectra = make_spectra(band_count)
    expected = spectra.repeat_interleave(128, dim=1).reshape(2, 128, band_count).mean(2)
    np.testing.assert_allclose(spectra @ build_ppa_matrix(band_count, 128), expected, atol=1e-12)
