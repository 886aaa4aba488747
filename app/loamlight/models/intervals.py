"""Conversion of a graph's values and half-widths to values and 90% intervals in lab units, within physical limits."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from loamlight.core.arrays import BoolArray, Float32Array
from loamlight.models.manifest import PropertySpec
from loamlight.soil.fitted_scale import from_fitted_scale
from loamlight.soil.properties import TEXTURE_FRACTIONS
from loamlight.soil.texture import normalize_texture

NOMINAL_COVERAGE = 0.9
Z_SCORE_90 = 1.645

# JSON has no infinity, so an open interval without a physical limit ends at this multiple of `open_beyond`.
_UNBOUNDED_LIMIT_FACTOR = 100

EstimateArray = NDArray[np.float64]
"""(spectra, properties, 3): the value, and the lower and upper bound of its interval."""


class IntervalEstimator:
    """Computes the conformal prediction intervals of a model's properties."""

    def __init__(self, properties: Mapping[str, PropertySpec]) -> None:
        specs = properties.values()
        self._is_skewed = np.array([spec.skewed for spec in specs])[:, None]
        self._minimums = np.array([-np.inf if spec.minimum is None else spec.minimum for spec in specs])[:, None]
        self._maximums = np.array([np.inf if spec.maximum is None else spec.maximum for spec in specs])[:, None]
        self._interval_factors = np.array([spec.interval_factor for spec in specs])
        self._unfamiliar_margins = np.array([spec.unfamiliar_margin for spec in specs])
        self._lab_margins = np.array([spec.lab_margin for spec in specs])

        # A threshold of None becomes NaN, which compares false with every value.
        self._lower_thresholds, self._upper_thresholds = np.array([spec.open_beyond for spec in specs], float).T
        finite_limits = _UNBOUNDED_LIMIT_FACTOR * np.fmax(abs(self._lower_thresholds), abs(self._upper_thresholds))
        physical_limits = np.hstack([self._minimums, self._maximums]).T
        self._open_lower_bounds, self._open_upper_bounds = np.where(
            np.isinf(physical_limits), [-finite_limits, finite_limits], physical_limits
        )

        names = list(properties)
        has_texture = set(TEXTURE_FRACTIONS) <= set(names)
        self._texture_indices = [names.index(name) for name in TEXTURE_FRACTIONS] if has_texture else []

    def compute_estimates(
        self, values: Float32Array, unscaled_half_widths: Float32Array, is_unfamiliar: BoolArray
    ) -> EstimateArray:
        """Scale the graph's half-widths by the conformal factors, add the margins, and convert to lab units.

        `values` is (spectra, properties) and `unscaled_half_widths` is (spectra, 2, properties), both on the fitted
        scale. The rows in `is_unfamiliar` get an additional margin.
        """
        margins = np.hypot(self._lab_margins, is_unfamiliar[:, None, None] * self._unfamiliar_margins)
        half_widths = np.hypot(unscaled_half_widths * self._interval_factors, margins)
        lower_bounds = values - half_widths[:, 0]
        upper_bounds = values + half_widths[:, 1]
        return self.convert_to_lab_units(np.stack([values, lower_bounds, upper_bounds], axis=2))

    def extend_open_ended_intervals(self, estimates: EstimateArray) -> BoolArray:
        """For each value outside `open_beyond`, set its outer bound to the property's limit, in place.

        Return the (spectra, properties) mask of those values. Networks underestimate extremes that are rare in the
        training data, and there are too few held-out rows to measure by how much.
        """
        is_below = estimates[..., 0] < self._lower_thresholds
        is_above = estimates[..., 0] > self._upper_thresholds
        np.copyto(estimates[..., 1], self._open_lower_bounds, where=is_below)
        np.copyto(estimates[..., 2], self._open_upper_bounds, where=is_above)
        return is_below | is_above

    def convert_to_lab_units(self, fitted_estimates: EstimateArray) -> EstimateArray:
        """Invert the square root, clip to each property's limits, and normalise clay, silt and sand to sum to 100."""
        estimates = from_fitted_scale(fitted_estimates, self._is_skewed).clip(self._minimums, self._maximums)
        if self._texture_indices:
            estimates[:, self._texture_indices, 0] = normalize_texture(estimates[:, self._texture_indices, 0])
        return estimates


def round_estimates(estimates: EstimateArray) -> EstimateArray:
    """Round to four significant digits, with 0 to 6 decimals, and widen each interval to contain its value."""
    scale = 10.0 ** np.clip(3 - np.floor(np.log10(np.abs(estimates) + 1e-12)), 0, 6)
    rounded_estimates: EstimateArray = np.rint(estimates * scale) / scale
    values = rounded_estimates[..., 0]
    rounded_estimates[..., 1] = np.minimum(rounded_estimates[..., 1], values)
    rounded_estimates[..., 2] = np.maximum(rounded_estimates[..., 2], values)
    return rounded_estimates
