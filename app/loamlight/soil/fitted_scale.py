"""The scale that models and calibrations fit on: the square root for a skewed property, and otherwise lab units."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def to_fitted_scale(values: ArrayLike, is_skewed: ArrayLike) -> NDArray[np.float64]:
    """Convert from lab units. `is_skewed` broadcasts against `values`. Negative skewed values are clipped to 0."""
    return np.where(is_skewed, np.sqrt(np.maximum(values, 0)), values)


def from_fitted_scale(values: ArrayLike, is_skewed: ArrayLike) -> NDArray[np.float64]:
    """Convert to lab units. `is_skewed` broadcasts against `values`. Negative skewed values are clipped to 0."""
    return np.where(is_skewed, np.maximum(values, 0) ** 2, values)


def compute_fitted_scale_slope(fitted_value: float) -> float:
    """Return d(lab units) / d(fitted scale) of a skewed property at `fitted_value`."""
    return 2 * fitted_value
