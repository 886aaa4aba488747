"""Detection of white reference scans, and the report on their deviation and drift within a batch."""

import re
from collections.abc import Iterable

import numpy as np
from typing_extensions import TypedDict

from loamlight.core.arrays import BoolArray, Float32Array
from loamlight.spectra.grid import Grid
from loamlight.spectra.repair import clip_extreme_values
from loamlight.spectra.scan import Scan

MAX_WHITE_REFERENCE_DRIFT = 0.02

# One range per detector, excluding the noisy edges and the water vapour bands.
_STABLE_RANGES_NM = ((450, 1300), (1500, 1750), (2000, 2300))

_MIN_CLEAN_PANEL_MEDIAN = 0.9
_MAX_CLEAN_PANEL_RANGE = 0.12
# (minimum median, maximum 5–95% range divided by the median) of a panel that is dirty or has a stale reference.
_DIRTY_PANEL_LIMITS = (0.55, 0.15)
_GRAY_PANEL_LIMITS = (0.35, 0.02)
# Soil is much darker in the blue. Without blue bands a pale sand is nearly flat too, so the limits are stricter.
_PANEL_LIMITS_WITHOUT_BLUE = (0.75, 0.025)
_MAX_BLUE_NM = 470

_QUANTILE_LEVELS = np.array([[0.05], [0.5], [0.95]])


def compute_median_and_range(reflectance: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return each row's median, and the range from its 5th to its 95th percentile, ignoring NaN."""
    # NaN is unequal to itself, and sorts last.
    quantile_indices = ((reflectance == reflectance).sum(axis=1) * _QUANTILE_LEVELS).astype(int)
    lower_quantiles, medians, upper_quantiles = np.sort(reflectance)[np.arange(len(reflectance)), quantile_indices]
    return medians, upper_quantiles - lower_quantiles


def detect_white_references(
    reflectance: Float32Array, grid: Grid, medians: Float32Array, value_ranges: Float32Array
) -> BoolArray:
    """Return which rows are white reference scans, given the result of `compute_median_and_range(reflectance)`."""

    def is_within_limits(min_median: float, max_relative_range: float) -> BoolArray:
        return (medians > min_median) & (value_ranges < max_relative_range * medians)

    has_blue_bands = ~np.isnan(reflectance[:, grid.get_band_slice(0, _MAX_BLUE_NM)]).all(axis=1)
    is_clean_panel = (medians > _MIN_CLEAN_PANEL_MEDIAN) & (value_ranges < _MAX_CLEAN_PANEL_RANGE)
    is_degraded_panel = np.where(
        has_blue_bands,
        is_within_limits(*_DIRTY_PANEL_LIMITS) | is_within_limits(*_GRAY_PANEL_LIMITS),
        is_within_limits(*_PANEL_LIMITS_WITHOUT_BLUE),
    )
    return is_clean_panel | is_degraded_panel


def is_white_reference_spectrum(reflectance: Float32Array, grid: Grid) -> bool:
    """Return whether one preprocessed spectrum, of shape (bands,), is a white reference scan."""
    spectra = reflectance[None]
    return bool(detect_white_references(spectra, grid, *compute_median_and_range(spectra))[0])


def is_white_reference_name(name: str) -> bool:
    """Return whether the last path component of `name` has a word that denotes a white reference."""
    base_name = name.rpartition("/")[2].lower()
    return bool(re.search(r"(?<![a-z])(white|spectralon|panel|wr)(?![a-z])|whiteref", base_name))


class WhiteReferenceScan(TypedDict):
    """One white reference scan. `deviation` is the largest |reflectance − 1| among the three detectors' ranges."""

    id: str
    scanned_at: str | None
    reflectance: float
    deviation: float


class WhiteReferenceReport(TypedDict):
    """The white reference check of a batch.

    `drift` is the range of the scans' reflectance, and is null with fewer than two scans. `passed` is null with none.
    """

    white_references: list[WhiteReferenceScan]
    drift: float | None
    limit: float
    passed: bool | None


def build_white_reference_report(scans: Iterable[Scan]) -> WhiteReferenceReport:
    """Check the deviation and drift of white reference `scans`, whose values must be reflectance."""
    summaries = [_summarize_scan(scan) for scan in scans]
    if not summaries:
        return {"white_references": [], "drift": None, "limit": MAX_WHITE_REFERENCE_DRIFT, "passed": None}
    drift = round(float(np.ptp([summary["reflectance"] for summary in summaries])), 4) if len(summaries) > 1 else None
    has_passed = max(drift or 0, *(summary["deviation"] for summary in summaries)) <= MAX_WHITE_REFERENCE_DRIFT
    return {"white_references": summaries, "drift": drift, "limit": MAX_WHITE_REFERENCE_DRIFT, "passed": has_passed}


def _summarize_scan(scan: Scan) -> WhiteReferenceScan:
    assert scan.grid and scan.values is not None
    values = clip_extreme_values(scan.values)
    segments = [values[scan.grid.get_band_slice(*range_nm)] for range_nm in _STABLE_RANGES_NM]
    segment_medians = [np.nanmedian(segment) for segment in segments if np.isfinite(segment).any()]
    medians = np.array(segment_medians or [np.nanmedian(values)])
    return {
        "id": scan.name,
        "scanned_at": scan.scanned_at,
        "reflectance": round(float(medians.mean()), 4),
        "deviation": round(float(np.abs(medians - 1).max()), 4),
    }
