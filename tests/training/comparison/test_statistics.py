"""Descriptive statistics, and regression metrics with cluster bootstrap intervals."""

import numpy as np
import pytest
from scipy import stats

from loamlight_training.comparison.statistics import (
    DESCRIPTIVE_STATISTIC_NAMES,
    compute_bootstrap_metrics,
    compute_descriptive_statistics,
)

GROUP_COUNT = 100
ROWS_PER_GROUP = 4
# The rows of a group have the same error, so the effective sample size is GROUP_COUNT.
ERRORS = np.repeat(np.random.default_rng(0).normal(size=GROUP_COUNT), ROWS_PER_GROUP)


@pytest.fixture(scope="module")
def bootstrap_metrics():
    labels = np.arange(len(ERRORS), dtype=float)
    return compute_bootstrap_metrics(labels + ERRORS, labels, np.arange(len(ERRORS)) // ROWS_PER_GROUP)


def test_descriptive_statistics_match_scipy_on_non_missing_values():
    values = np.random.default_rng(0).poisson(4, 500).astype(float)
    expected = {
        "Size": 500,
        "Mean": values.mean(),
        "Std": stats.tstd(values),
        "Median": np.median(values),
        "Mode": stats.mode(values).mode,
        "Kurtosis": stats.kurtosis(values),
        "IQR": stats.iqr(values),
    }

    statistics = compute_descriptive_statistics(np.append(values, np.nan))

    assert dict(zip(DESCRIPTIVE_STATISTIC_NAMES, statistics, strict=True)) == pytest.approx(expected)


def test_bootstrap_interval_width_depends_on_group_count(bootstrap_metrics):
    expected_width = 2 * 1.96 * ERRORS.std() / np.sqrt(GROUP_COUNT)
    assert bootstrap_metrics["bias_high"] - bootstrap_metrics["bias_low"] == pytest.approx(expected_width, rel=0.15)


def test_bootstrap_point_estimate_is_metric_of_all_rows(bootstrap_metrics):
    assert bootstrap_metrics["rmse"] == pytest.approx(np.sqrt(np.mean(ERRORS**2)))


def test_bootstrap_interval_contains_point_estimate(bootstrap_metrics):
    assert bootstrap_metrics["rmse_low"] < bootstrap_metrics["rmse"] < bootstrap_metrics["rmse_high"]
