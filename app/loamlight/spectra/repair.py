"""Interpolation over spikes and short gaps, and detection of the gaps that are too wide to interpolate."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from loamlight.core.arrays import BoolArray, Float32Array, Float64Array
from loamlight.spectra.grid import Grid

WavelengthRange = tuple[float, float]
"""The lowest and the highest wavelength in nm, inclusive."""

MAX_GAP_NM = 30

_MIN_REFLECTANCE = -0.02
_MAX_REFLECTANCE = 1.5
# A band is a spike if it is above or below both neighbours by more than offset + slope × band spacing.
# Real absorption bands are less steep than that slope.
_SPIKE_THRESHOLD_OFFSET = 0.005
_SPIKE_THRESHOLD_SLOPE_PER_NM = 0.008
_MIN_NOISE_JUMP = 0.1
_MAX_LISTED_RANGE_COUNT = 6
# Far above any measured value, and far below the float32 maximum of 3.4e38.
_MAX_ABSOLUTE_VALUE = 1e30


@dataclass(slots=True)
class RepairReport:
    """The ranges of one spectrum that were interpolated, and the gaps that were too wide for a valid result."""

    interpolated_ranges_nm: list[WavelengthRange] = field(default_factory=list)
    unrecoverable_ranges_nm: list[WavelengthRange] = field(default_factory=list)

    @property
    def repaired_ranges_nm(self) -> list[WavelengthRange]:
        """The interpolated ranges that do not overlap an unrecoverable range."""
        return [
            (low_nm, high_nm)
            for low_nm, high_nm in self.interpolated_ranges_nm
            if not any(low_nm <= end_nm and start_nm <= high_nm for start_nm, end_nm in self.unrecoverable_ranges_nm)
        ]


def clip_extreme_values(values: Float32Array) -> Float32Array:
    """Return a copy of unvalidated `values` whose sums and differences cannot overflow float32. NaN is preserved."""
    return values.clip(-_MAX_ABSOLUTE_VALUE, _MAX_ABSOLUTE_VALUE)


def repair_bands(
    reflectance: Float32Array, grid: Grid, required_grid: Grid
) -> tuple[Float32Array, dict[int, RepairReport]]:
    """Interpolate over missing values, out-of-range values and spikes in `reflectance`, which is (spectra, bands).

    Return a repaired copy, and reports by row index for the affected rows, limited to the range of `required_grid`.
    Wide gaps are reported as unrecoverable but interpolated too, so that the non-soil checks can still run.
    """
    is_valid = (reflectance >= _MIN_REFLECTANCE) & (reflectance <= _MAX_REFLECTANCE)
    repaired_spectra = np.where(is_valid, reflectance, np.float32(np.nan))
    steps = np.diff(repaired_spectra, axis=1)
    left_steps, right_steps = steps[:, :-1], steps[:, 1:]
    spike_heights = np.maximum(np.minimum(left_steps, -right_steps), np.minimum(-left_steps, right_steps))
    is_valid[:, 1:-1] &= ~(spike_heights > _compute_spike_thresholds(grid))

    max_gap_nm, has_grid_gap = _compute_gap_limit(grid, required_grid)
    affected_rows = range(len(reflectance)) if has_grid_gap else np.flatnonzero(~is_valid.all(axis=1)).tolist()
    required_slice = grid.get_band_slice(required_grid.first_nm, required_grid.last_nm)
    reports = {}
    for row in affected_rows:
        spectrum = repaired_spectra[row]
        valid_mask = is_valid[row] & ~_detect_noisy_bands(reflectance[row], grid)
        valid_nm = grid.wavelengths_nm[valid_mask]
        if len(valid_nm):
            spectrum[~valid_mask] = np.interp(grid.wavelengths_nm[~valid_mask], valid_nm, spectrum[valid_mask])
        else:
            spectrum[:] = 0
        interpolated_nm = grid.wavelengths_nm[required_slice][~valid_mask[required_slice]]
        reports[row] = RepairReport(
            group_wavelengths_into_ranges(interpolated_nm), _find_gaps(valid_nm, required_grid, max_gap_nm)
        )
    return repaired_spectra, reports


def find_unrecoverable_gaps(values: Float32Array, grid: Grid, required_grid: Grid) -> list[WavelengthRange]:
    """Return the gaps of one spectrum, within the range of `required_grid`, that are too wide to interpolate."""
    max_gap_nm, _ = _compute_gap_limit(grid, required_grid)
    return _find_gaps(grid.wavelengths_nm[~np.isnan(values)], required_grid, max_gap_nm)


def _detect_noisy_bands(spectrum: Float32Array, grid: Grid) -> BoolArray:
    """Return a mask of the bands between closely spaced large jumps. They are noise even if a value is in range."""
    jump_threshold = np.maximum(_MIN_NOISE_JUMP, 2 * _compute_spike_thresholds(grid).max(initial=0))
    is_jump = np.abs(np.diff(spectrum.clip(-10, 10))) > jump_threshold
    is_noisy = np.zeros(len(grid), dtype=bool)
    for low_nm, high_nm in group_wavelengths_into_ranges(grid.wavelengths_nm[1:][is_jump]):
        band_slice = grid.get_band_slice(low_nm, high_nm)
        is_noisy[band_slice.start : band_slice.stop - 1] = True
    return is_noisy


@lru_cache(maxsize=32)
def _compute_spike_thresholds(grid: Grid) -> Float32Array:
    """Return the spike threshold of each band except the first and the last."""
    spacings_nm = np.gradient(grid.wavelengths_nm)[1:-1]
    return (_SPIKE_THRESHOLD_OFFSET + _SPIKE_THRESHOLD_SLOPE_PER_NM * spacings_nm).astype(np.float32)


@lru_cache(maxsize=32)
def _compute_gap_limit(grid: Grid, required_grid: Grid) -> tuple[float, bool]:
    """Return the maximum width in nm of a gap that may be interpolated, and whether `grid` itself has a wider gap."""
    max_gap_nm = max(MAX_GAP_NM, float(np.diff(required_grid.wavelengths_nm).max()))
    return max_gap_nm, bool(_find_gaps(grid.wavelengths_nm, required_grid, max_gap_nm))


def _find_gaps(valid_nm: Float64Array, required_grid: Grid, max_gap_nm: float) -> list[WavelengthRange]:
    first_nm, last_nm = required_grid.first_nm, required_grid.last_nm
    # A gap at either end has a neighbour on one side only, so its limit is half of `max_gap_nm`.
    start_nm = first_nm - max_gap_nm / 2
    end_nm = last_nm + max_gap_nm / 2
    edges_nm = np.concatenate([[start_nm], valid_nm.clip(start_nm, end_nm), [end_nm]])
    gap_indices = np.flatnonzero(np.diff(edges_nm) > max_gap_nm)
    return [tuple(edges_nm[index : index + 2].clip(first_nm, last_nm).tolist()) for index in gap_indices]


def group_wavelengths_into_ranges(wavelengths_nm: Float64Array) -> list[WavelengthRange]:
    """Merge ascending wavelengths into ranges, joining neighbours that are at most half of `MAX_GAP_NM` apart."""
    ranges_nm: list[WavelengthRange] = []
    for wavelength_nm in wavelengths_nm.tolist():
        start_nm = wavelength_nm
        if ranges_nm and wavelength_nm - ranges_nm[-1][1] <= MAX_GAP_NM / 2:
            start_nm, _ = ranges_nm.pop()
        ranges_nm.append((start_nm, wavelength_nm))
    return ranges_nm


def format_wavelength_ranges(ranges_nm: list[WavelengthRange]) -> str:
    """Format ranges for a message, as in "640, 1350–1450 nm". Ranges after the sixth are only counted."""
    labels = [
        f"{low_nm:g}" if low_nm == high_nm else f"{low_nm:g}–{high_nm:g}"
        for low_nm, high_nm in ranges_nm[:_MAX_LISTED_RANGE_COUNT]
    ]
    text = f"{', '.join(labels)} nm"
    omitted_count = len(ranges_nm) - len(labels)
    return f"{text} and {omitted_count} more ranges" if omitted_count else text
