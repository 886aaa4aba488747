"""Checks that a scan covers enough of a model's grid, and exclusion of the wavelength ranges with invalid values."""

from functools import lru_cache

import numpy as np

from loamlight.core.arrays import BoolArray, Float32Array
from loamlight.core.messages import Message, create_message
from loamlight.spectra.grid import Grid
from loamlight.spectra.grid_requirements import GridRequirements, build_band_mask, find_contiguous_ranges
from loamlight.spectra.repair import MAX_GAP_NM, WavelengthRange, format_wavelength_ranges

WATER_VAPOR_RANGES_NM = ((1345, 1455), (1790, 1960))
MAX_INTERPOLATED_FRACTION = 0.05
"""The fraction of a calibration's bands that may be interpolated for a scan that lacks them."""

# A model band this far beyond either end of a scan still counts as covered.
_RANGE_TOLERANCE_NM = 2
# Values next to a corrupted or blanked range are usually invalid too.
_GAP_MARGIN_NM = 10
# After an exclusion, shorter runs of valid bands are excluded too.
_MIN_CONTIGUOUS_RANGE_NM = 40


@lru_cache(maxsize=64)
def find_covered_bands(grid: Grid, requirements: GridRequirements) -> tuple[Grid, slice]:
    """Return the model's bands within both `grid` and the required range, as a grid and as a slice of the model's."""
    model_grid = requirements.grid
    required_nm = model_grid.wavelengths_nm[requirements.required_bands]
    low_nm = max(grid.first_nm - _RANGE_TOLERANCE_NM, required_nm[0])
    high_nm = min(grid.last_nm + _RANGE_TOLERANCE_NM, required_nm[-1])
    band_slice = model_grid.get_band_slice(low_nm, high_nm)
    return Grid.from_wavelengths(model_grid.wavelengths_nm[band_slice]), band_slice


def check_range_coverage(grid: Grid, requirements: GridRequirements) -> Message | None:
    """Return a `range_too_short` error if a scan on `grid` cannot meet `requirements`, else None."""
    text = _describe_insufficient_coverage(grid, requirements)
    return create_message("range_too_short", text) if text else None


@lru_cache(maxsize=64)
def _describe_insufficient_coverage(grid: Grid, requirements: GridRequirements) -> str | None:
    _, band_slice = find_covered_bands(grid, requirements)
    is_covered = np.zeros(len(requirements.grid), bool)
    is_covered[band_slice] = True
    if _has_enough_bands(is_covered, requirements):
        return None
    if requirements.calibration_ranges_nm:
        calibration_ranges = format_wavelength_ranges(list(requirements.calibration_ranges_nm))
        return (
            f"The scan covers {grid} nm, and the calibration was made on {calibration_ranges}. "
            "Calibrate with scans of this range."
        )
    if requirements.min_coverage_nm:
        return (
            f"The scan covers {grid} nm and the model needs at least {requirements.min_coverage_nm:g} nm within "
            f"{requirements.grid} nm. Train a model on this range."
        )
    return (
        f"The scan covers {grid} nm and the model needs {requirements.grid} nm. "
        "Use the `default` model, or train one on this range."
    )


def _has_enough_bands(is_observed: BoolArray, requirements: GridRequirements) -> bool:
    """Return whether the observed bands suffice for the calibration if there is one, and otherwise for the model."""
    if requirements.calibration_ranges_nm:
        return bool(np.mean(~is_observed[requirements.required_bands]) <= MAX_INTERPOLATED_FRACTION)
    return bool(requirements.has_sufficient_coverage(is_observed))


def mask_zeroed_bands(reflectance: Float32Array) -> Float32Array:
    """Replace exact zeros with NaN in place, and return `reflectance`.

    Instrument software often writes zeros for the water vapour bands. A row that is at least half zeros is a black
    scan, and is not changed.
    """
    is_zero = reflectance == 0
    if is_zero.any():
        reflectance[is_zero & (is_zero.mean(axis=1, keepdims=True) < 0.5)] = np.nan
    return reflectance


def exclude_wavelength_ranges(
    spectrum: Float32Array, invalid_ranges_nm: list[WavelengthRange], requirements: GridRequirements
) -> tuple[Message | None, list[Message]]:
    """Set `invalid_ranges_nm` and a margin around them to NaN, in place, and return `(error, notes)`.

    `spectrum` is on the model's grid. If too few bands would remain, it is not changed and `error` is set. Missing
    bands that a calibration requires are interpolated.
    """
    grid = requirements.grid
    is_observed = ~np.isnan(spectrum)
    padded_ranges_nm = ((low_nm - _GAP_MARGIN_NM, high_nm + _GAP_MARGIN_NM) for low_nm, high_nm in invalid_ranges_nm)
    is_valid = is_observed & ~build_band_mask(grid, padded_ranges_nm)
    if invalid_ranges_nm:
        is_valid = _remove_short_ranges(is_valid, grid)
    excluded_ranges_nm = find_contiguous_ranges(grid, is_observed & ~is_valid)
    if not _has_enough_bands(is_valid, requirements):
        cause = "The calibration needs them" if requirements.calibration_ranges_nm else "Too few valid bands remain"
        text = f"Values are missing or invalid at {format_wavelength_ranges(excluded_ranges_nm)}."
        return create_message("bad_values", f"{text} {cause}: take a new white reference and scan again."), []

    spectrum[~is_valid] = np.nan
    if requirements.calibration_ranges_nm:
        is_missing = requirements.required_bands & ~is_valid
        if is_missing.any():
            wavelengths_nm = grid.wavelengths_nm
            spectrum[is_missing] = np.interp(wavelengths_nm[is_missing], wavelengths_nm[is_valid], spectrum[is_valid])
            missing_ranges = format_wavelength_ranges(find_contiguous_ranges(grid, is_missing))
            text = f"The calibration needs {missing_ranges}, which was interpolated from the neighbouring bands."
            return None, [create_message("bands_repaired", text)]
    if not excluded_ranges_nm:
        return None, []
    return None, [_build_exclusion_note(invalid_ranges_nm, excluded_ranges_nm)]


def _remove_short_ranges(band_mask: BoolArray, grid: Grid) -> BoolArray:
    long_ranges_nm = (
        (low_nm, high_nm)
        for low_nm, high_nm in find_contiguous_ranges(grid, band_mask)
        if high_nm - low_nm >= _MIN_CONTIGUOUS_RANGE_NM
    )
    return build_band_mask(grid, long_ranges_nm)


def _build_exclusion_note(
    invalid_ranges_nm: list[WavelengthRange], excluded_ranges_nm: list[WavelengthRange]
) -> Message:
    overlapping_ranges_nm = sorted(
        (low_nm, high_nm)
        for low_nm, high_nm in invalid_ranges_nm
        if any(start_nm <= high_nm and low_nm <= end_nm for start_nm, end_nm in excluded_ranges_nm)
    )
    invalid_ranges = format_wavelength_ranges(overlapping_ranges_nm or excluded_ranges_nm)
    excluded_ranges = format_wavelength_ranges(excluded_ranges_nm)
    text = f"Values are missing, zero or invalid in {invalid_ranges}, so {excluded_ranges} was not used."
    return create_message("bands_left_out", text)


def find_corrupted_vapor_ranges(
    spectrum: Float32Array, spike_ranges_nm: list[WavelengthRange], grid: Grid
) -> list[WavelengthRange]:
    """Return the water vapour ranges that contain a missing band or a spike, and are not entirely missing.

    On a coarse grid, the other bands of such a range can pass the spike test although they are corrupted too.
    """
    is_corrupted = np.isnan(spectrum) | build_band_mask(grid, spike_ranges_nm)
    corrupted_ranges_nm: list[WavelengthRange] = []
    for range_nm in WATER_VAPOR_RANGES_NM:
        band_slice = grid.get_band_slice(*range_nm)
        if is_corrupted[band_slice].any() and np.isfinite(spectrum[band_slice]).any():
            corrupted_ranges_nm.append(range_nm)
    return corrupted_ranges_nm


def build_missing_bands_error(gaps_nm: list[WavelengthRange]) -> Message:
    """Build the `bad_values` error of a model that requires every band."""
    return create_message(
        "bad_values",
        f"Values are missing or invalid at {format_wavelength_ranges(gaps_nm)}, and only gaps up to {MAX_GAP_NM} nm "
        "can be interpolated. Scan again; outdoors, water vapour absorbs the signal at 1400 and 1900 nm unless you "
        "use a contact probe.",
    )
