"""A model's requirements on a scan's wavelengths, and conversion between wavelength ranges and band masks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loamlight.core.arrays import BoolArray
from loamlight.spectra.grid import Grid
from loamlight.spectra.repair import WavelengthRange

PREPROCESSING_REVISION = 1
"""Part of a model's version.

Increment it when a change to `prepare_scans` alters predictions, and keep the old behaviour for older bundles.
"""


@dataclass(frozen=True)
class GridRequirements:
    """A model's grid, and how much of it a scan must cover."""

    grid: Grid
    min_coverage_nm: float | None = None
    """The minimum total width of a scan's valid bands. None requires every band."""
    calibration_ranges_nm: tuple[WavelengthRange, ...] | None = None
    """The ranges that a calibration was fitted on. A scan must cover them, and is cropped to them."""

    @cached_property
    def required_bands(self) -> BoolArray:
        """A mask of the bands in `calibration_ranges_nm`, or of all bands without a calibration."""
        if self.calibration_ranges_nm:
            return build_band_mask(self.grid, self.calibration_ranges_nm)
        return np.ones(len(self.grid), bool)

    @cached_property
    def step_nm(self) -> float:
        """The mean spacing of the grid's bands."""
        return (self.grid.last_nm - self.grid.first_nm) / (len(self.grid) - 1)

    def has_sufficient_coverage(self, is_observed: BoolArray) -> BoolArray:
        """Return whether each row of the mask `is_observed`, of shape (..., bands), covers `min_coverage_nm`."""
        full_width_nm = self.step_nm * len(self.grid)
        return is_observed.sum(axis=-1) * self.step_nm >= min(self.min_coverage_nm or full_width_nm, full_width_nm)


def build_band_mask(grid: Grid, ranges_nm: Iterable[WavelengthRange]) -> BoolArray:
    """Return a mask of the bands of `grid` that lie in any of the inclusive `ranges_nm`."""
    band_mask = np.zeros(len(grid), bool)
    for range_nm in ranges_nm:
        band_mask[grid.get_band_slice(*range_nm)] = True
    return band_mask


def find_contiguous_ranges(grid: Grid, band_mask: BoolArray) -> list[WavelengthRange]:
    """Return the first and last wavelength of each run of True in `band_mask`."""
    edge_indices = np.flatnonzero(np.diff(band_mask, prepend=False, append=False))
    starts_nm = grid.wavelengths_nm[edge_indices[::2]].tolist()
    ends_nm = grid.wavelengths_nm[edge_indices[1::2] - 1].tolist()
    return list(zip(starts_nm, ends_nm, strict=True))
