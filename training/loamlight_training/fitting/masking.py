"""Random band masking, which trains one network for the wavelength ranges of many instruments."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from loamlight.core.arrays import Float32Array
from loamlight.spectra.coverage import WATER_VAPOR_RANGES_NM
from loamlight.spectra.grid import Grid
from loamlight_training.preprocessing.scaling import REFLECTANCE_FLOOR

INSTRUMENT_RANGES_NM = {
    "FT-NIR, NeoSpectra": (1350, 2500),
    "FOSS NIR": (1100, 2500),
    "Veris": (430, 2150),
    "Two detectors": (350, 1700),
    "Pocket sensor, long": (1350, 2150),
    "Pocket sensor, InGaAs": (900, 1700),
    "HandHeld": (325, 1075),
}

# The probability of each kind of gap, relative to the probability of cropping.
_GAP_PROBABILITY_FACTOR = 0.25
_MAX_GAP_HALF_WIDTH_NM = 80
_INSTRUMENT_RANGE_PROBABILITY = 0.5
_JITTER_PROBABILITY = 0.7
_JITTER_STD_NM = 25


class RangeSampler(nn.Module):
    """Samples band masks for wavelength ranges of at least `min_width_nm`. It is disabled if that is None."""

    wavelengths_nm: Tensor
    instrument_ranges_nm: Tensor

    def __init__(self, grid: Grid, min_width_nm: float | None) -> None:
        super().__init__()
        self.first_nm = grid.first_nm
        self.grid_width_nm = grid.last_nm - grid.first_nm
        self.min_width_nm = min(min_width_nm or math.inf, self.grid_width_nm)
        self.min_band_count = int(0.9 * len(grid) * self.min_width_nm / self.grid_width_nm)
        self.is_enabled = min_width_nm is not None
        self.register_buffer("wavelengths_nm", torch.tensor(grid.wavelengths_nm).float())
        self.register_buffer("instrument_ranges_nm", torch.tensor(list(INSTRUMENT_RANGES_NM.values())).float())

    def sample_band_mask(self, observed_mask: Tensor, crop_probability: float) -> Tensor:
        """Return `observed_mask` (spectra, bands) with further bands removed at random.

        With `crop_probability`, a row is cropped to an instrument's range or a random range. Independently, it can
        lose the water vapour bands or a short random gap. A row left with under `min_band_count` bands is unchanged.
        """
        if not self.is_enabled or not crop_probability:
            return observed_mask
        wavelengths_nm = self.wavelengths_nm
        draws = torch.rand(9, len(observed_mask), 1, device=wavelengths_nm.device)
        range_draws, mask_draws = draws.split([4, 5])
        crop_draws, *water_width_draws, water_gap_draws, random_gap_draws = mask_draws
        gap_probability = _GAP_PROBABILITY_FACTOR * crop_probability

        ranges_nm = self._sample_ranges_nm(*range_draws)
        is_in_range = (wavelengths_nm >= ranges_nm[:, :1]) & (wavelengths_nm <= ranges_nm[:, 1:])
        band_mask = (crop_draws >= crop_probability) | is_in_range

        for (low_nm, high_nm), width_draws in zip(WATER_VAPOR_RANGES_NM, water_width_draws, strict=True):
            half_width_nm = (high_nm - low_nm) * (0.3 + 0.5 * width_draws)
            is_in_gap = (wavelengths_nm - (low_nm + high_nm) / 2).abs() < half_width_nm
            band_mask = band_mask & ~(is_in_gap & (water_gap_draws < gap_probability))

        # The clamp centres a third of the random gaps on each end of the grid.
        center_nm = self.first_nm + (3 * torch.rand_like(crop_draws) - 1).clamp(0, 1) * self.grid_width_nm
        is_in_gap = (wavelengths_nm - center_nm).abs() < _MAX_GAP_HALF_WIDTH_NM * torch.rand_like(crop_draws)
        band_mask = band_mask & ~(is_in_gap & (random_gap_draws < gap_probability)) & observed_mask
        return torch.where(band_mask.sum(dim=1, keepdim=True) >= self.min_band_count, band_mask, observed_mask)

    def _sample_ranges_nm(
        self, width_draws: Tensor, start_draws: Tensor, jitter_draws: Tensor, instrument_draws: Tensor
    ) -> Tensor:
        """Return the first and last wavelength of one range per row. Each argument is uniform, of shape (rows, 1)."""
        width_nm = self.min_width_nm + width_draws * (self.grid_width_nm - self.min_width_nm)
        # The clamp makes a random range often start or end with the grid, as real instruments' ranges do.
        start_nm = self.first_nm + (1.4 * start_draws - 0.2).clamp(0, 1) * (self.grid_width_nm - width_nm)
        random_ranges_nm = torch.cat([start_nm, start_nm + width_nm], dim=1)
        instrument_indices = torch.randint(len(self.instrument_ranges_nm), (len(width_nm),), device=width_nm.device)
        instrument_ranges_nm = self.instrument_ranges_nm[instrument_indices]
        jitter_nm = _JITTER_STD_NM * torch.randn_like(instrument_ranges_nm) * (jitter_draws < _JITTER_PROBABILITY)
        is_instrument_range = instrument_draws < _INSTRUMENT_RANGE_PROBABILITY
        return torch.where(is_instrument_range, instrument_ranges_nm + jitter_nm, random_ranges_nm)


def interpolate_missing_bands(reflectance: Float32Array) -> Tensor:
    """Interpolate NaN bands linearly, since augmentation needs finite input, and clamp to `REFLECTANCE_FLOOR`."""
    filled_reflectance = reflectance.copy()
    band_indices = np.arange(reflectance.shape[1])
    for row_index in np.flatnonzero(np.isnan(reflectance).any(axis=1)):
        spectrum = reflectance[row_index]
        is_observed = ~np.isnan(spectrum)
        filled_reflectance[row_index] = np.interp(band_indices, band_indices[is_observed], spectrum[is_observed])
    return torch.tensor(filled_reflectance).clamp(min=REFLECTANCE_FLOOR)


def mask_missing_bands(reflectance: Tensor, observed_mask: Tensor) -> Tensor:
    """Return `reflectance` with NaN where `observed_mask` is false."""
    return reflectance.masked_fill(~observed_mask, torch.nan)
