"""Active learning: selecting the samples whose lab values would be most informative for a calibration."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

import numpy as np

from loamlight.calibration.common_range import check_samples_on_common_range
from loamlight.calibration.regression.features import BlockScaler, compute_feature_blocks
from loamlight.calibration.regression.kernels import compute_gram_matrices
from loamlight.core.arrays import Float64Array
from loamlight.core.errors import LoamlightError
from loamlight.inference.input_validation import AcceptedSamples
from loamlight.models.model import Model
from loamlight.spectra.samples import Sample, get_sample_id

_Item = TypeVar("_Item")

# Larger sets are subsampled at random. A subsample of this size still represents every common type of soil.
_MAX_CANDIDATE_COUNT = 2000
_MAX_ANALYZED_SAMPLE_COUNT = 500

# The fixed hyperparameters of the Gaussian process whose posterior variance is minimised.
_LINEAR_WEIGHT = 0.1
_MATERN_WEIGHT = 0.5
_NOISE_VARIANCE = 0.15
# Feature vectors are clipped to this multiple of their median norm. Otherwise one outlier would outweigh a whole
# cluster of typical samples.
_MAX_RELATIVE_FEATURE_NORM = 1.5
_NORM_EPSILON = 1e-12


def suggest_samples(
    model: Model,
    samples: Iterable[Sample],
    count: int,
    analyzed_ids: Collection[str] = (),
    analyzed_samples: Sequence[Sample] = (),
) -> list[str]:
    """Return the ids of up to `count` of `samples` to send to the lab, most informative first.

    Scans with the same id are one sample. `analyzed_ids` are those of `samples` that have lab values already, and
    `analyzed_samples` are further samples that do. Raises LoamlightError if every scan is rejected.
    """
    scans_by_id: dict[str, Sample] = {}
    for sample in samples:
        scans_by_id.setdefault(get_sample_id(sample), []).extend(sample)
    labeled_samples = list(analyzed_samples)
    labeled_samples += [scans for sample_id, scans in scans_by_id.items() if sample_id in analyzed_ids]
    labeled_samples = _subsample_items(labeled_samples, _MAX_ANALYZED_SAMPLE_COUNT)
    unlabeled_ids = [sample_id for sample_id in scans_by_id if sample_id not in analyzed_ids]
    candidate_ids = _subsample_items(unlabeled_ids, _MAX_CANDIDATE_COUNT)
    if analyzed_ids and not candidate_ids:
        return []
    candidates = [scans_by_id[sample_id] for sample_id in candidate_ids]
    checked_samples, accepted_samples, _ = check_samples_on_common_range(model, candidates + labeled_samples)
    if not accepted_samples:
        raise LoamlightError("There is no soil to choose from: every scan is rejected.")
    accepted_ids = [
        sample_id for sample_id, sample in zip(candidate_ids, checked_samples, strict=False) if sample.accepted_scans
    ]
    return [accepted_ids[row] for row in select_informative_samples(accepted_samples, count, len(accepted_ids))]


def _subsample_items(items: list[_Item], max_count: int) -> list[_Item]:
    """Return a seeded random subset of at most `max_count` of `items`, in their original order."""
    return [items[index] for index in sorted(np.random.default_rng(0).permutation(len(items))[:max_count])]


def select_informative_samples(
    accepted_samples: AcceptedSamples, count: int, candidate_count: int | None = None
) -> list[int]:
    """Return up to `count` rows of `accepted_samples`, each the one that most reduces the total posterior variance.

    If `candidate_count` is set, only that many leading rows are candidates, and the others have lab values already.
    """
    blocks = compute_feature_blocks(accepted_samples.reflectance, accepted_samples.outputs.values)
    scaler = BlockScaler.fit(blocks)
    features = scaler.transform(blocks)
    norms = np.linalg.norm(features, axis=1, keepdims=True)
    features *= np.minimum(1, _MAX_RELATIVE_FEATURE_NORM * np.median(norms) / np.maximum(norms, _NORM_EPSILON))
    matern_gram = compute_gram_matrices(scaler.extract_shape_features(features)).matern
    covariance = 1 + _LINEAR_WEIGHT * features @ features.T + _MATERN_WEIGHT * matern_gram
    if candidate_count is not None and candidate_count < len(covariance):
        # Condition the candidates C on the analysed samples A: K_CC − K_ACᵀ (K_AA + σ²I)⁻¹ K_AC.
        cross_covariance = covariance[candidate_count:, :candidate_count]
        analyzed_covariance = covariance[candidate_count:, candidate_count:]
        noisy_covariance = analyzed_covariance + _NOISE_VARIANCE * np.eye(len(analyzed_covariance))
        explained_covariance = cross_covariance.T @ np.linalg.solve(noisy_covariance, cross_covariance)
        covariance = covariance[:candidate_count, :candidate_count] - explained_covariance
    return select_by_variance_reduction(covariance, count)


def select_by_variance_reduction(covariance: Float64Array, count: int) -> list[int]:
    """Greedily select up to `count` rows of the (n_candidates, n_candidates) `covariance`.

    Observing row i lowers the trace of the posterior covariance K by Σⱼ Kᵢⱼ² / (Kᵢᵢ + σ²), and each step selects the
    row that maximises this. K = `covariance` − LLᵀ, where L is the pivoted Cholesky factor of the selected rows. K is
    never formed: only its diagonal and the squared norms of its rows are updated.
    """
    # Lᵀ, (n_selected, n_candidates).
    factor = np.empty((0, len(covariance)))
    variances = covariance.diagonal().copy()
    squared_row_norms = np.einsum("ij,ij->i", covariance, covariance)
    selected_rows: list[int] = []
    for _ in range(min(count, len(covariance))):
        variance_reductions = squared_row_norms / (variances + _NOISE_VARIANCE)
        variance_reductions[selected_rows] = -1
        pivot = int(variance_reductions.argmax())
        selected_rows.append(pivot)
        # The next column of L is c = Kᵢ / √(Kᵢᵢ + σ²) for the pivot i, and K becomes K − ccᵀ.
        posterior_row = covariance[pivot] - factor[:, pivot] @ factor
        column = posterior_row / np.sqrt(variances[pivot] + _NOISE_VARIANCE)
        # ‖Kⱼ − cⱼ c‖² = ‖Kⱼ‖² + cⱼ² ‖c‖² − 2 cⱼ (Kc)ⱼ
        posterior_times_column = covariance @ column - factor @ column @ factor
        squared_row_norms += column**2 * (column @ column)
        squared_row_norms -= 2 * column * posterior_times_column
        variances -= column**2
        factor = np.vstack([factor, column])
    return selected_rows
