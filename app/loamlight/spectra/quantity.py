"""Inference and validation of a spectrum's quantity (reflectance, percent, absorbance), and its conversion."""

import math
from dataclasses import dataclass

import numpy as np

from loamlight.core.arrays import Float32Array, Float64Array
from loamlight.spectra.grid import Grid
from loamlight.spectra.repair import clip_extreme_values
from loamlight.spectra.scan import Quantity
from loamlight.spectra.white_reference import compute_median_and_range

# Limits on a spectrum's median, by quantity.
_MIN_MEDIAN = -0.1
_MAX_REFLECTANCE = 1.5
_MAX_ABSORBANCE = 3.5
_MAX_PERCENT = 150
_MAX_PER_10000 = 15_000

_VISIBLE_RANGE_NM = (430, 500)
_INFRARED_RANGE_NM = (1100, 1300)
# Soil reflects at least 1.3 times as much at 1100–1300 nm as at 430–500 nm, so its absorbance falls by 0.11 or more.
_MIN_ABSORBANCE_DECREASE = 0.05
_MIN_REFLECTANCE_RATIO = 1.15

# Fallback for a scan that lacks one of those ranges: soil is much darker in the visible than at 750–1070 nm.
_DARK_RANGES_NM = ((430, 560), (560, 650))
_BRIGHT_RANGE_NM = (750, 1070)
_MIN_RELATIVE_VISIBLE_DEPTH = 0.1
# Absorption bands of water and clay minerals, deepest first: (left shoulder, band, right shoulder, minimum relative
# depth). A band lies below the continuum between its shoulders in reflectance, and above it in absorbance.
_ABSORPTION_BANDS = (
    ((1830, 1870), (1900, 1940), (2060, 2130), 0.01),
    ((1330, 1375), (1400, 1430), (1480, 1540), 0.007),
)
# A white reference has a median near 1 and a narrow 5–95% range.
_MAX_WHITE_REFERENCE_OFFSET = 0.1
_MAX_WHITE_REFERENCE_RANGE = 0.02


@dataclass(frozen=True, slots=True)
class SpectrumShape:
    """The statistics that identify a spectrum's quantity. A median is NaN if the spectrum has no band in its range."""

    overall_median: float
    visible_median: float
    infrared_median: float
    has_absorption_dips: bool | None = None
    """Whether absorption bands are minima, as in reflectance. None if ambiguous, or if both range medians exist."""

    @property
    def has_range_medians(self) -> bool:
        """Whether the spectrum has values in both the visible and the infrared range."""
        return not math.isnan(self.visible_median + self.infrared_median)

    @property
    def is_absorbance_like(self) -> bool:
        """Whether the values are highest where soil absorbs, and small enough to be absorbance."""
        is_decreasing = self.visible_median - self.infrared_median > _MIN_ABSORBANCE_DECREASE
        return (is_decreasing or self.has_absorption_dips is False) and self.overall_median < _MAX_ABSORBANCE

    @property
    def is_reflectance_like(self) -> bool:
        """Whether the values are lowest where soil absorbs."""
        is_increasing = self.infrared_median > _MIN_REFLECTANCE_RATIO * self.visible_median > 0
        return is_increasing or self.has_absorption_dips is True


def compute_spectrum_shapes(values: Float32Array, grid: Grid) -> list[SpectrumShape]:
    """Compute the shape of each row of `values`, which is (spectra, bands) with NaN for a missing band."""
    band_stride = max(1, len(grid) // 100)
    overall_medians = _compute_row_medians(values[:, ::band_stride])
    visible_medians = _compute_row_medians(values[:, grid.get_band_slice(*_VISIBLE_RANGE_NM)])
    infrared_medians = _compute_row_medians(values[:, grid.get_band_slice(*_INFRARED_RANGE_NM)])
    is_range_missing = [
        math.isnan(visible + infrared) for visible, infrared in zip(visible_medians, infrared_medians, strict=True)
    ]
    dip_flags = _detect_absorption_dips(values, grid) if any(is_range_missing) else [None] * len(values)
    return [
        SpectrumShape(
            overall_medians[row],
            visible_medians[row],
            infrared_medians[row],
            dip_flags[row] if is_range_missing[row] else None,
        )
        for row in range(len(values))
    ]


def _detect_absorption_dips(values: Float32Array, grid: Grid) -> list[bool | None]:
    """Return, per row, whether absorption features are minima, or None if no feature is significant.

    The first significant feature decides: the visible ranges, then each absorption band.
    """
    values = clip_extreme_values(values)

    def compute_range_medians(range_nm: tuple[int, int]) -> Float64Array:
        return np.array(_compute_row_medians(values[:, grid.get_band_slice(*range_nm)]))

    bright_medians = compute_range_medians(_BRIGHT_RANGE_NM)
    features = [
        (compute_range_medians(range_nm), bright_medians, _MIN_RELATIVE_VISIBLE_DEPTH) for range_nm in _DARK_RANGES_NM
    ]
    for left_nm, band_nm, right_nm, min_depth in _ABSORPTION_BANDS:
        right_weight = (sum(band_nm) - sum(left_nm)) / (sum(right_nm) - sum(left_nm))
        continuum = compute_range_medians(left_nm) * (1 - right_weight) + compute_range_medians(right_nm) * right_weight
        features.append((compute_range_medians(band_nm), continuum, min_depth))

    dip_flags: list[bool | None] = [None] * len(values)
    noise = np.array(_compute_row_medians(np.abs(np.diff(values, 2))))
    # Iterate in reverse, so that the first significant feature overwrites the others.
    for band_medians, continuum, min_depth in reversed(features):
        is_significant = np.abs(continuum - band_medians) > np.maximum(min_depth * np.abs(continuum), noise)
        for row in np.flatnonzero(is_significant):
            dip_flags[row] = bool(band_medians[row] < continuum[row])

    # A white reference has no absorption features, but it is reflectance.
    medians, value_ranges = compute_median_and_range(values)
    is_near_one = np.abs(medians - 1) < _MAX_WHITE_REFERENCE_OFFSET
    for row in np.flatnonzero(is_near_one & (value_ranges < _MAX_WHITE_REFERENCE_RANGE + 2 * noise)):
        dip_flags[row] = True
    return dip_flags


def _compute_row_medians(values: Float32Array) -> list[float]:
    """Return each row's upper median, ignoring NaN. `np.nanmedian` is 20 times slower on a single row."""
    if not values.shape[1]:
        return [np.nan] * len(values)
    # NaN is unequal to itself, and sorts last.
    median_indices = (values == values).sum(axis=1) // 2
    medians: list[float] = np.sort(values, axis=1)[np.arange(len(values)), median_indices].tolist()
    return medians


def infer_quantity(shape: SpectrumShape) -> Quantity | None:
    """Infer the quantity of a soil spectrum from its shape. Return None if the shape is ambiguous."""
    if shape.is_absorbance_like:
        return "absorbance"
    if shape.overall_median > _MAX_ABSORBANCE:
        return "percent"
    if not shape.has_range_medians and not shape.has_absorption_dips:
        return None
    return "percent" if shape.overall_median > _MAX_REFLECTANCE else "reflectance"


def find_quantity_mismatch(
    shape: SpectrumShape, declared_quantity: Quantity | None, *, is_quantity_certain: bool
) -> str | None:
    """Return an error text if `shape` contradicts `declared_quantity` or fits no supported quantity, else None."""
    median = shape.overall_median
    median_text = f"The median value is {median:.3g}"
    if declared_quantity == "per-10000":
        is_in_range = _MAX_PERCENT < median < _MAX_PER_10000
        return None if is_in_range else f"{median_text}, which is not reflectance × 10,000."
    if declared_quantity == "kubelka-munk":
        is_in_range = 0 <= median < _MAX_PERCENT
        return None if is_in_range else f"{median_text}, outside the Kubelka-Munk range of 0 to {_MAX_PERCENT}."
    if median > _MAX_PERCENT or median < _MIN_MEDIAN:
        text = (
            f"{median_text}, which is not reflectance, percent or absorbance. "
            "Export reflectance, not counts or radiance."
        )
        if 0 < median < 10_000 and not is_quantity_certain:
            text += " If the values are reflectance × 10,000, state the `quantity` per-10000."
        return text
    if is_quantity_certain and median > _MAX_REFLECTANCE * (100 if declared_quantity == "percent" else 1):
        return f"{median_text}, far brighter than the white reference. Take a new white reference and scan again."
    if is_quantity_certain or declared_quantity is None:
        return None

    conflict_text = f"but the quantity is declared as {declared_quantity}. Correct `quantity`."
    if declared_quantity != "absorbance" and shape.is_absorbance_like:
        return f"The values are highest where soil absorbs, as absorbance is, {conflict_text}"
    max_median = {"reflectance": _MAX_REFLECTANCE, "absorbance": _MAX_ABSORBANCE}.get(declared_quantity, np.inf)
    if median > max_median:
        return f"{median_text}, which indicates percent, {conflict_text}"
    if declared_quantity == "percent" and median < _MAX_REFLECTANCE:
        return f"{median_text}, which indicates reflectance from 0 to 1, {conflict_text}"
    if declared_quantity == "absorbance" and shape.is_reflectance_like:
        return f"The values are lowest where soil absorbs, as reflectance is, {conflict_text}"
    return None


def to_reflectance(values: Float32Array, quantity: Quantity | None) -> Float32Array:
    """Convert `values` to reflectance from 0 to 1. For reflectance or None, return `values` without copying."""
    if quantity == "percent":
        return values / np.float32(100)
    if quantity == "per-10000":
        return values / np.float32(10_000)
    if quantity == "kubelka-munk":
        # The inverse of F(R) = (1 − R)² / 2R, rearranged to avoid catastrophic cancellation.
        remission = values.clip(0, 1e6)
        return 1 / (1 + remission + np.sqrt(remission * (remission + 2)))
    if quantity == "absorbance":
        return np.power(np.float32(10), -values.clip(-30, 30))
    return values
