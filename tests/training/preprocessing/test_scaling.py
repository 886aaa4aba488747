"""Absorbance, the standard normal variate (SNV) and per-band scaling."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from loamlight_training.preprocessing.scaling import BandScaler, apply_snv, to_absorbance


def test_absorbance_is_capped_at_3_for_nonpositive_reflectance():
    np.testing.assert_allclose(to_absorbance(torch.tensor([1, 0.1, 0, -1.0])), [0, 1, 3, 3], atol=1e-6)


@given(st.floats(0.1, 10), st.floats(-5, 5))
def test_snv_is_invariant_to_gain_and_offset(gain, offset):
    spectra = torch.tensor(np.random.default_rng(0).normal(size=(3, 50)))
    expected = (spectra - spectra.mean(1, keepdim=True)) / spectra.std(1, keepdim=True, correction=0)
    np.testing.assert_allclose(apply_snv(gain * spectra + offset), expected, atol=1e-5)


def test_band_scaler_returns_asinh_of_z_score():
    training_channels = torch.tensor(np.random.default_rng(0).normal(3, 2, size=(20_000, 1, 4)))
    scaled_channels = BandScaler(training_channels)(torch.tensor([[[3.0, 5, -197, 1]]]))
    np.testing.assert_allclose(scaled_channels[0, 0], np.arcsinh([0, 1, -100, -1]), atol=0.04)
