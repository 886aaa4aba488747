"""Descriptive statistics of lab values, and regression metrics with bootstrap confidence intervals."""

import numpy as np

from loamlight.core.arrays import Float64Array, IndexArray
from loamlight.inference.metrics import compute_regression_metrics

DESCRIPTIVE_STATISTIC_NAMES = ("Size", "Mean", "Std", "Median", "Mode", "Kurtosis", "IQR")

_RESAMPLE_COUNT = 300


def compute_descriptive_statistics(labels: Float64Array) -> list[float]:
    """Return the statistics in `DESCRIPTIVE_STATISTIC_NAMES`, as in Table 1 of Appl. Sci. 2025, 15, 7457.

    NaN labels are ignored, and the kurtosis is the excess kurtosis. If there are fewer than two distinct values, every
    statistic except the size is NaN.
    """
    values = labels[~np.isnan(labels)]
    if len(values) < 2 or not values.std():
        return [len(values)] + [np.nan] * (len(DESCRIPTIVE_STATISTIC_NAMES) - 1)
    unique_values, counts = np.unique(values, return_counts=True)
    mode = unique_values[counts.argmax()]
    lower_quartile, median, upper_quartile = np.percentile(values, [25, 50, 75])
    kurtosis = np.mean((values - values.mean()) ** 4) / values.var() ** 2 - 3
    return [len(values), values.mean(), values.std(ddof=1), median, mode, kurtosis, upper_quartile - lower_quartile]


def compute_bootstrap_metrics(predictions: Float64Array, labels: Float64Array, groups: IndexArray) -> dict[str, float]:
    """Return each regression metric with its 95% percentile interval, as `NAME`, `NAME_low` and `NAME_high`.

    This is a cluster bootstrap: it resamples whole groups. The seed is fixed, so every model gets the same resamples.
    """
    row_indices_by_group = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    group_count = len(row_indices_by_group)
    resample_metrics = []
    for group_indices in np.random.default_rng(0).integers(group_count, size=(_RESAMPLE_COUNT, group_count)):
        row_indices = np.concatenate([row_indices_by_group[index] for index in group_indices])
        resample_metrics.append(compute_regression_metrics(predictions[row_indices], labels[row_indices]))

    metrics: dict[str, float] = {}
    for name, value in compute_regression_metrics(predictions, labels).items():
        lower_bound, upper_bound = np.percentile([resample[name] for resample in resample_metrics], [2.5, 97.5])
        metrics |= {name: value, f"{name}_low": float(lower_bound), f"{name}_high": float(upper_bound)}
    return metrics
