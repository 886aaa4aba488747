"""Greedy selection of samples by posterior variance reduction."""

import numpy as np

from loamlight.calibration.sample_selection import select_by_variance_reduction

NOISE_VARIANCE = 0.15


def compute_posterior_covariance(covariance, observed_rows):
    noisy_covariance = covariance[np.ix_(observed_rows, observed_rows)] + NOISE_VARIANCE * np.eye(len(observed_rows))
    return covariance - covariance[:, observed_rows] @ np.linalg.inv(noisy_covariance) @ covariance[observed_rows]


def test_each_step_selects_row_with_largest_variance_reduction():
    features = np.random.default_rng(0).normal(size=(60, 8))
    covariance = features @ features.T
    expected_rows = []
    for _ in range(12):
        posterior_covariance = compute_posterior_covariance(covariance, expected_rows)
        reductions = (posterior_covariance**2).sum(axis=1) / (posterior_covariance.diagonal() + NOISE_VARIANCE)
        reductions[expected_rows] = -np.inf
        expected_rows.append(int(reductions.argmax()))
    assert select_by_variance_reduction(covariance, 12) == expected_rows
