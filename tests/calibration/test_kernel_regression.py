"""Nadaraya–Watson kernel regression and its relevance weights."""

import numpy as np
import pytest

from loamlight.calibration.regression.kernel_regression import (
    compute_relevance_weights,
    predict_leave_one_group_out,
    predict_nadaraya_watson,
)

FEATURES = np.random.default_rng(0).normal(size=(60, 6))
RELEVANT_FEATURE_INDEX = 2
TARGET = FEATURES[:, RELEVANT_FEATURE_INDEX]


def test_prediction_is_kernel_weighted_mean():
    # At the second query both kernel values underflow, and the result must still be the nearest target.
    predictions = predict_nadaraya_watson(
        features=np.array([[0.0], [99.0]]),
        training_features=np.array([[0.0], [1.0]]),
        training_target=np.array([2.0, 5.0]),
        relevance_weights=np.ones(1),
    )
    assert predictions == pytest.approx([(2 + 5 / np.e) / (1 + 1 / np.e), 5])


def test_uncorrelated_features_get_negligible_weight():
    weights = compute_relevance_weights(FEATURES, TARGET)
    assert np.delete(weights, RELEVANT_FEATURE_INDEX).max() < 0.02 * weights[RELEVANT_FEATURE_INDEX]


def test_leave_one_group_out_predictions_ignore_own_group_targets():
    groups = np.arange(60) // 3
    is_first_group = groups == 0
    expected = predict_leave_one_group_out(FEATURES, TARGET, groups)
    actual = predict_leave_one_group_out(FEATURES, TARGET + 9 * is_first_group, groups)
    assert actual[is_first_group] == pytest.approx(expected[is_first_group])
