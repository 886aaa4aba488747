"""Extraction of a network's input channels from full-range and partial-range spectra."""

import numpy as np
import pytest
import torch

from loamlight_training.preprocessing.channels import ChannelExtractor
from loamlight_training.preprocessing.epo import EpoProjection
from loamlight_training.preprocessing.fractional import build_derivative_matrix

CHANNEL_NAMES = ["absorbance", "snv-reflectance", "absorbance:0.6", "snv-absorbance:1", "reflectance:2"]
SOURCE_NAMES = ["reflectance", "absorbance", "snv-reflectance", "snv-absorbance", "epo"]

SPECTRA = torch.tensor(np.random.default_rng(0).normal(0.3, 0.05, size=(50, 30))).float()
MISSING_BAND_COUNT = 10
OBSERVED_MASK = (torch.arange(30) >= MISSING_BAND_COUNT).float().expand(50, -1)
PARTIAL_SPECTRA = SPECTRA.masked_fill(OBSERVED_MASK == 0, torch.nan)
BATCH_WITH_CONSTANT_SPECTRA = torch.cat([SPECTRA[:2], torch.zeros(1, 30), torch.full((1, 30), 0.5)])


def create_extractor_for_source(source_name):
    """Return an extractor of the source's derivatives of orders 0, 0.6 and 2."""
    channel_names = [source_name, f"{source_name}:0.6", f"{source_name}:2"]
    return ChannelExtractor(channel_names, SPECTRA, EpoProjection(SPECTRA, SPECTRA**2, 2))


@pytest.mark.parametrize("channel_name", CHANNEL_NAMES)
def test_channel_of_masked_spectrum_equals_channel_of_cropped_spectrum(channel_name):
    cropped_spectra = SPECTRA[:, MISSING_BAND_COUNT:]
    cropped_extractor = ChannelExtractor([channel_name], cropped_spectra, None)
    expected = cropped_extractor._compute_unscaled_channels(cropped_spectra, torch.ones_like(cropped_spectra))

    extractor = ChannelExtractor([channel_name, "observed"], SPECTRA, None)
    actual = extractor._compute_unscaled_channels(SPECTRA, OBSERVED_MASK)

    np.testing.assert_allclose(actual[:, :1, MISSING_BAND_COUNT:], expected, atol=1e-5)


@pytest.mark.parametrize("channel_name", CHANNEL_NAMES)
def test_missing_bands_are_0_in_spectral_channel_and_minus_1_in_mask_channel(channel_name):
    spectral_channel, mask_channel = ChannelExtractor([channel_name, "observed"], SPECTRA, None)(PARTIAL_SPECTRA)[0]

    assert spectral_channel[:MISSING_BAND_COUNT].tolist() == [0] * MISSING_BAND_COUNT
    assert mask_channel[:MISSING_BAND_COUNT].tolist() == [-1] * MISSING_BAND_COUNT


def test_derivative_channel_equals_grunwald_letnikov_derivative():
    expected = (SPECTRA - SPECTRA[:, :1]).double() @ build_derivative_matrix(1.4, 30)

    extractor = ChannelExtractor(["reflectance:1.4"], SPECTRA, None)
    actual = extractor._compute_unscaled_channels(SPECTRA, torch.ones_like(SPECTRA))

    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("source_name", SOURCE_NAMES)
def test_channels_are_finite_for_constant_spectra(source_name):
    assert create_extractor_for_source(source_name)(BATCH_WITH_CONSTANT_SPECTRA).isfinite().all()


@pytest.mark.parametrize("source_name", SOURCE_NAMES)
def test_channels_are_independent_of_other_rows_in_batch(source_name):
    extractor = create_extractor_for_source(source_name)
    batch_channels = extractor(BATCH_WITH_CONSTANT_SPECTRA)
    first_row_channels = extractor(BATCH_WITH_CONSTANT_SPECTRA[:1])
    np.testing.assert_allclose(batch_channels[:1], first_row_channels, atol=1e-4)
