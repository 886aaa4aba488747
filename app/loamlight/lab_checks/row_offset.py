"""Detecting a lab sheet whose values are offset by one row from their ids, as after an inserted or deleted cell."""

from collections.abc import Sequence

import numpy as np

from loamlight.calibration.common_range import check_samples_on_common_range
from loamlight.calibration.regression.features import BlockScaler, compute_feature_blocks
from loamlight.calibration.regression.kernels import compute_gram_matrices
from loamlight.core.arrays import Float64Array, IndexArray
from loamlight.inference.input_validation import AcceptedSamples
from loamlight.lab.results import LabSample
from loamlight.lab_checks.units import MAX_CHECKED_SAMPLES
from loamlight.models.model import Model

_MIN_ROW_COUNT = 8
_MIN_OFFSET_ROW_COUNT = 5
# A property is tested only if a smaller fraction of its values is missing.
_MAX_MISSING_FRACTION = 0.2
# An offset is reported from this log likelihood ratio of the shifted order over the sheet's order.
_MIN_LOG_LIKELIHOOD_RATIO = 7

# The fixed hyperparameters of the Gaussian process.
_LINEAR_WEIGHT = 0.1
_MATERN_WEIGHT = 0.4
_NOISE_VARIANCE = 0.25


def detect_row_offset(model: Model, samples: Sequence[LabSample]) -> str | None:
    """Return a warning if the lab values fit the spectra much better when shifted by one row, and otherwise None.

    `samples` must be in the sheet's order. Each hypothesis shifts the values up or down from one row onwards, and is
    scored by the marginal likelihood of a Gaussian process. Raises LoamlightError if the samples have no common range.
    """
    checked_samples, accepted_samples, _ = check_samples_on_common_range(
        model, [sample.scans for sample in samples[:MAX_CHECKED_SAMPLES]]
    )
    valid_samples = [samples[index] for index, sample in enumerate(checked_samples) if sample.accepted_scans]
    row_count = len(valid_samples)
    if not accepted_samples or row_count < _MIN_ROW_COUNT:
        return None
    precision = _compute_precision_matrix(accepted_samples)
    # Each hypothesis is a start row and a shift. The first is the null hypothesis, the sheet's own order.
    hypotheses = [(0, 0)]
    hypotheses += [(start, shift) for start in range(row_count - _MIN_OFFSET_ROW_COUNT + 1) for shift in (1, -1)]
    rows = np.arange(row_count)
    permutations = np.array(
        [np.concatenate([rows[:start], np.roll(rows[start:], shift)]) for start, shift in hypotheses]
    )
    log_ratios_by_property = []
    for name in {name for sample in valid_samples for name in sample.lab_values}:
        lab_values = np.array([sample.lab_values.get(name, np.nan) for sample in valid_samples])
        if np.mean(np.isnan(lab_values)) < _MAX_MISSING_FRACTION and np.nanstd(lab_values) > 0:
            log_ratios_by_property.append(_compute_log_likelihood_ratios(lab_values, permutations, precision))
    if not log_ratios_by_property:
        return None
    # Soil properties are correlated, so the sum over k properties is divided by √k.
    log_ratios = np.sum(log_ratios_by_property, axis=0) / np.sqrt(len(log_ratios_by_property))
    if log_ratios.max() < _MIN_LOG_LIKELIHOOD_RATIO:
        return None
    start, shift = hypotheses[int(log_ratios.argmax())]
    direction = "down" if shift > 0 else "up"
    return (
        f"The ids may be mismatched: from about {valid_samples[start].id} on, the values fit the spectra far better "
        f"one row {direction}. Check the sheet for an inserted or deleted cell."
    )


def _compute_precision_matrix(accepted_samples: AcceptedSamples) -> Float64Array:
    """Compute the Gaussian process's (K + σ²I)⁻¹, (n_rows, n_rows)."""
    blocks = compute_feature_blocks(accepted_samples.reflectance, accepted_samples.outputs.values)
    scaler = BlockScaler.fit(blocks)
    features = scaler.transform(blocks)
    matern_gram = compute_gram_matrices(scaler.extract_shape_features(features)).matern
    covariance = 1 + _LINEAR_WEIGHT * features @ features.T + _MATERN_WEIGHT * matern_gram
    return np.linalg.inv(covariance + _NOISE_VARIANCE * np.eye(len(covariance))).astype(np.float64, copy=False)


def _compute_log_likelihood_ratios(
    lab_values: Float64Array, permutations: IndexArray, precision: Float64Array
) -> Float64Array:
    """Compute the log likelihood ratio of each permutation of `lab_values` over the first, as (n_hypotheses,).

    `lab_values` is (n_rows,), and its NaNs are imputed with the median. `permutations` is (n_hypotheses, n_rows).
    """
    lab_values = np.where(np.isnan(lab_values), np.nanmedian(lab_values), lab_values)
    # Centred ranks, so that one extreme value, such as a peat's, does not dominate.
    ranks = (lab_values[:, None] > lab_values).sum(axis=1) - (lab_values[:, None] < lab_values).sum(axis=1)
    permuted_ranks = ranks[permutations]
    quadratic_forms = np.einsum("oi,ij,oj->o", permuted_ranks, precision, permuted_ranks, optimize=True)
    # With the overall variance profiled out, log p(y) = −(n/2) log(yᵀ (K + σ²I)⁻¹ y) + constant.
    return len(lab_values) / 2 * np.log(quadratic_forms[0] / quadratic_forms)
