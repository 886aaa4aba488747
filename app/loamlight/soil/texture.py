"""Normalisation of clay, silt and sand to 100%, and the USDA texture classes (Soil Survey Manual, 2017, chapter 3)."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from itertools import product

import numpy as np
from numpy.typing import NDArray

IntervalEstimate = tuple[float, float, float]
"""A value, and the lower and upper bound of its 90% interval."""

# Particle diameters at the boundaries of the USDA silt fraction.
_MIN_SILT_UM = 2
_MAX_USDA_SILT_UM = 50
# Captures the silt–sand boundary from a size range such as "2–63 µm" or "63–2000 µm".
_SILT_LIMIT_PATTERN = re.compile(r"(?<![\d.])2\s*[–-]\s*(\d\d)\s*[µμu]m|(\d\d)\s*[–-]\s*2000\s*[µμu]m")

# The 10th, 30th, 50th, 70th and 90th percentiles of a normal distribution, in half-widths of its 90% interval.
_QUINTILE_MIDPOINTS = (-0.78, -0.32, 0, 0.32, 0.78)
_MIN_SINGLE_CLASS_PROBABILITY = 0.7
_MIN_CLASS_PAIR_PROBABILITY = 0.85
# The limit on the sum of the two narrowest intervals' widths.
_MAX_TOTAL_WIDTH_PERCENT = 45


def compute_usda_silt_fraction(limit_um: float) -> float:
    """Return the mass fraction of silt up to `limit_um` (63 µm in ISO) that is USDA silt, which ends at 50 µm.

    Mass is assumed to be uniformly distributed over the logarithm of particle size.
    """
    return math.log(_MAX_USDA_SILT_UM / _MIN_SILT_UM) / math.log(limit_um / _MIN_SILT_UM)


def infer_usda_silt_fraction(methods: Mapping[str, str]) -> float | None:
    """Return the USDA silt fraction for the size limit in the lab `methods` of silt or sand, by default 50 µm.

    Return None for a lower limit, such as 20 µm, from which no USDA class can be derived.
    """
    matches = (_SILT_LIMIT_PATTERN.search(methods.get(name, "")) for name in ("silt", "sand"))
    limit_um = next((int(match[1] or match[2]) for match in matches if match), _MAX_USDA_SILT_UM)
    return compute_usda_silt_fraction(limit_um) if limit_um >= _MAX_USDA_SILT_UM else None


def classify_texture(clay: float, silt: float, sand: float, usda_silt_fraction: float = 1) -> str:
    """Return the USDA class of three percentages. `usda_silt_fraction` of `silt` is silt, and the remainder sand."""
    silt, sand = silt * usda_silt_fraction, sand + silt * (1 - usda_silt_fraction)
    if silt + 1.5 * clay < 15:
        return "sand"
    if silt + 2 * clay < 30:
        return "loamy sand"
    if clay >= 35 and sand > 45:
        return "sandy clay"
    if clay >= 40:
        return "silty clay" if silt >= 40 else "clay"
    if clay >= 27 and sand <= 45:
        return "clay loam" if sand > 20 else "silty clay loam"
    if clay >= 20 and silt < 28:
        return "sandy clay loam"
    if silt >= 50:
        return "silt" if silt >= 80 and clay < 12 else "silt loam"
    return "loam" if clay >= 7 and sand <= 52 else "sandy loam"


def normalize_texture(fractions: NDArray[np.float64]) -> NDArray[np.float64]:
    """Adjust each row of `fractions`, of shape (samples, 3), to percentages with one decimal that sum to 100."""
    shifted_fractions = np.maximum(fractions + (100 - fractions.sum(axis=1, keepdims=True)) / 3, 0)
    # Round the cumulative sums and then take their differences, so that rounding preserves the total.
    percentages = (shifted_fractions.cumsum(axis=1) * (100 / shifted_fractions.sum(axis=1, keepdims=True))).round(1)
    percentages[:, 1:] -= percentages[:, :-1].copy()
    return percentages


def find_probable_texture_classes(
    clay: IntervalEstimate, silt: IntervalEstimate, sand: IntervalEstimate, usda_silt_fraction: float = 1
) -> list[str]:
    """Return the predicted class if it is probable, it and the next class if together they are, or an empty list.

    The two fractions with the narrowest intervals are assumed to have independent errors. The third is the remainder.
    """
    estimates = [clay, silt, sand]
    widths = [upper - lower for _, lower, upper in estimates]
    first_index, second_index, remainder_index = sorted(range(3), key=widths.__getitem__)
    if widths[first_index] + widths[second_index] > _MAX_TOTAL_WIDTH_PERCENT:
        return []

    class_counts = Counter[str]()
    percentages = [0.0] * 3
    for first_percent, second_percent in product(
        _compute_quintile_midpoints(*estimates[first_index]), _compute_quintile_midpoints(*estimates[second_index])
    ):
        percentages[first_index] = first_percent
        percentages[second_index] = second_percent
        percentages[remainder_index] = max(100 - first_percent - second_percent, 0)
        clay_percent, silt_percent, sand_percent = percentages
        class_counts[classify_texture(clay_percent, silt_percent, sand_percent, usda_silt_fraction)] += 1

    clay_percent, silt_percent, sand_percent = (value for value, _, _ in estimates)
    predicted_class = classify_texture(clay_percent, silt_percent, sand_percent, usda_silt_fraction)
    total_count = class_counts.total()
    predicted_class_count = class_counts.pop(predicted_class, 0)
    if predicted_class_count >= _MIN_SINGLE_CLASS_PROBABILITY * total_count:
        return [predicted_class]
    second_class, second_class_count = class_counts.most_common(1)[0]
    if predicted_class_count + second_class_count >= _MIN_CLASS_PAIR_PROBABILITY * total_count:
        return [predicted_class, second_class]
    return []


def _compute_quintile_midpoints(value: float, lower: float, upper: float) -> list[float]:
    """Return five equally probable values for an estimate whose interval may be asymmetric."""
    return [value + offset * (upper - value if offset > 0 else value - lower) for offset in _QUINTILE_MIDPOINTS]
