"""Regression metrics and interval coverage, in lab units."""

import numpy as np

from loamlight.core.arrays import BoolArray, Float64Array
from loamlight.models.manifest import HoldoutMetrics
from loamlight.soil.fitted_scale import to_fitted_scale

MIN_TEST_SAMPLE_COUNT = 5


def compute_regression_metrics(predicted_values: Float64Array, measured_values: Float64Array) -> dict[str, float]:
    """Return `r2`, `rmse`, `rpiq` (the interquartile range divided by the RMSE) and `bias` (predicted − measured)."""
    errors = predicted_values - measured_values
    rmse = compute_rms(errors)
    lower_quartile, upper_quartile = np.percentile(measured_values, [25, 75])
    return {
        "r2": 1 - rmse**2 / max(float(measured_values.var()), 1e-12),
        "rmse": rmse,
        "rpiq": float(upper_quartile - lower_quartile) / max(rmse, 1e-12),
        "bias": float(np.mean(errors)),
    }


def compute_property_metrics(
    estimates: Float64Array, lab_values: Float64Array, is_topsoil: BoolArray, *, is_skewed: bool
) -> HoldoutMetrics | None:
    """Compute one property's metrics from `estimates`, whose rows are (value, lower, upper).

    NaN in `lab_values` is a missing value. Return None if too few values are present, or if they are all equal.
    """
    is_measured = ~np.isnan(lab_values)
    measured_values = lab_values[is_measured]
    if len(measured_values) < MIN_TEST_SAMPLE_COUNT or np.ptp(measured_values) == 0:
        return None
    predicted_values, lower_bounds, upper_bounds = estimates[is_measured].T
    is_covered = (lower_bounds <= measured_values) & (measured_values <= upper_bounds)
    # Stratify by the predicted value, because a user does not know the measured value.
    ranks = np.argsort(np.argsort(predicted_values, kind="stable"))
    terciles = ranks * 3 // len(predicted_values)
    subset_masks = {
        "low": terciles == 0,
        "middle": terciles == 1,
        "high": terciles == 2,
        "topsoil": is_topsoil[is_measured],
    }
    fitted_scale_values = to_fitted_scale([predicted_values, measured_values], is_skewed)
    return HoldoutMetrics(
        samples=len(measured_values),
        **compute_regression_metrics(predicted_values, measured_values),
        r2_fitted_scale=compute_regression_metrics(*fitted_scale_values)["r2"],
        coverage=float(is_covered.mean()),
        coverage_by_part={
            name: float(is_covered[mask].mean())
            for name, mask in subset_masks.items()
            if mask.sum() >= MIN_TEST_SAMPLE_COUNT
        },
    )


def compute_rms(errors: Float64Array) -> float:
    """Return the root mean square of `errors`."""
    return float(np.sqrt(np.mean(errors**2)))
