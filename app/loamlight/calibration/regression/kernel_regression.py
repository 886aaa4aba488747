"""Nadaraya–Watson kernel regression: a mean of the lab values, weighted by similarity to the query sample.

On its own it is less accurate than the Gaussian process. Its errors are different and it never extrapolates, so with
few samples a blend of the two has a lower error.
"""

import numpy as np

from loamlight.core.arrays import Float64Array, IndexArray

MAX_KERNEL_REGRESSION_SAMPLES = 100

# The blend weight is the maximum up to `_MAX_GROUPS_FOR_FULL_WEIGHT` groups, then falls as 1 / n_groups.
_MAX_BLEND_WEIGHT = 0.25
_MAX_GROUPS_FOR_FULL_WEIGHT = 30
# The squared bandwidth h² in k(x, x') = exp(−‖x − x'‖² / h²), as a fraction of the mean squared distance between two
# training samples.
_RELATIVE_SQUARED_BANDWIDTH = 0.08
# A feature's weight is its absolute correlation with the target, raised to this power.
_RELEVANCE_EXPONENT = 4
# Guards against division by zero.
_CORRELATION_EPSILON = 1e-12
_BANDWIDTH_EPSILON = 1e-30


def compute_blend_weight(group_count: int) -> float:
    """Return the weight w in the blend (1 − w) · Gaussian process + w · kernel regression."""
    return _MAX_BLEND_WEIGHT * min(1, _MAX_GROUPS_FOR_FULL_WEIGHT / group_count)


def compute_relevance_weights(features: Float64Array, target: Float64Array) -> Float64Array:
    """Compute each feature's weight in the kernel's distance, divided by the bandwidth h.

    `features` is (n_samples, n_features), `target` is (n_samples,), and the result is (n_features,).
    """
    centered_features = features - features.mean(axis=0)
    feature_stds = features.std(axis=0)
    cross_products = centered_features.T @ (target - target.mean())
    correlations = cross_products / (len(target) * feature_stds * target.std() + _CORRELATION_EPSILON)
    weights = np.abs(correlations) ** _RELEVANCE_EXPONENT
    # The mean squared distance between two weighted samples is 2 Σⱼ (wⱼ σⱼ)².
    squared_bandwidth = 2 * _RELATIVE_SQUARED_BANDWIDTH * np.sum((weights * feature_stds) ** 2)
    return weights / np.sqrt(squared_bandwidth + _BANDWIDTH_EPSILON)


def predict_nadaraya_watson(
    features: Float64Array,
    training_features: Float64Array,
    training_target: Float64Array,
    relevance_weights: Float64Array,
) -> Float64Array:
    """Compute ŷ(x) = Σᵢ k(x, xᵢ) yᵢ / Σᵢ k(x, xᵢ) with a Gaussian kernel k, as (n_queries,).

    Args:
        features: (n_queries, n_features).
        training_features: (n_samples, n_features).
        training_target: (n_samples,).
        relevance_weights: (n_features,), from `compute_relevance_weights`.
    """
    from scipy.special import softmax

    weighted_features = features * relevance_weights
    weighted_training_features = training_features * relevance_weights
    training_squared_norms = np.vecdot(weighted_training_features, weighted_training_features)
    # log k = −‖x − xᵢ‖² = 2 x · xᵢ − ‖xᵢ‖² − ‖x‖², and softmax cancels the last term. The matrix product is 3–5 times
    # as fast as SciPy's cdist.
    log_kernel = 2 * weighted_features @ weighted_training_features.T - training_squared_norms
    return softmax(log_kernel, axis=1) @ training_target


def predict_leave_one_group_out(features: Float64Array, target: Float64Array, groups: IndexArray) -> Float64Array:
    """Return the (n_samples,) leave-one-group-out predictions. The relevance weights are refitted in each fold."""
    predictions = np.empty_like(target)
    for group in np.unique(groups):
        is_held_out = groups == group
        training_features, training_target = features[~is_held_out], target[~is_held_out]
        relevance_weights = compute_relevance_weights(training_features, training_target)
        predictions[is_held_out] = predict_nadaraya_watson(
            features[is_held_out], training_features, training_target, relevance_weights
        )
    return predictions
