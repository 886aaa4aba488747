"""Novelty scores: the distance of a sample from a calibration's training samples."""

import numpy as np

from loamlight.calibration.regression.gaussian_process import list_multi_sample_groups
from loamlight.calibration.regression.kernels import KernelMatrices
from loamlight.core.arrays import Float64Array, IndexArray


class NoveltyScorer:
    """Scores samples by the predictive standard deviation of a Gaussian process with fixed hyperparameters.

    That needs no lab values. Scores are divided by the median of the training samples' leave-one-group-out standard
    deviations, so `training_scores`, (n_samples,), has a median of 1.
    """

    _LINEAR_WEIGHT = 0.5
    _MATERN_WEIGHT = 0.5
    _NOISE_VARIANCE = 0.15

    def __init__(self, gram_matrices: KernelMatrices, groups: IndexArray) -> None:
        """Fit to the training samples' Gram matrices and their (n_samples,) cross-validation groups."""
        # P = (K + σ²I)⁻¹
        self._precision = np.linalg.inv(
            self._compute_covariance(gram_matrices) + self._NOISE_VARIANCE * np.eye(len(groups))
        )
        # The leave-one-out variance is 1 / Pᵢᵢ (Rasmussen and Williams 2006, equation 5.12), and diag((P_GG)⁻¹) for a
        # group G.
        loo_stds = np.diag(self._precision) ** -0.5
        for rows in list_multi_sample_groups(groups):
            loo_stds[rows] = np.diag(np.linalg.inv(self._precision[rows[:, None], rows])) ** 0.5
        self._median_loo_std = float(np.median(loo_stds))
        self.training_scores: Float64Array = loo_stds / self._median_loo_std

    def compute_scores(self, kernels: KernelMatrices) -> Float64Array:
        """Compute the (n_queries,) scores from the kernels between the query and the training samples."""
        # var(y*) = k(x*, x*) + σ² − k*ᵀ P k*
        cross_covariance = self._compute_covariance(kernels)
        prior_variance = 1 + self._LINEAR_WEIGHT * kernels.squared_norms + self._MATERN_WEIGHT + self._NOISE_VARIANCE
        explained_variance = ((cross_covariance @ self._precision) * cross_covariance).sum(axis=1)
        return np.sqrt(np.maximum(prior_variance - explained_variance, 0)) / self._median_loo_std

    def _compute_covariance(self, kernels: KernelMatrices) -> Float64Array:
        """Return the weighted sum of a constant, the linear and the Matérn kernel."""
        return 1 + self._LINEAR_WEIGHT * kernels.linear + self._MATERN_WEIGHT * kernels.matern


class SpectralResidualScorer(NoveltyScorer):
    """Scores the part of a spectrum that no linear combination of the training spectra explains.

    This corresponds to the Q statistic of a PCA with all components. It detects another site or instrument long before
    the novelty score does.
    """

    _LINEAR_WEIGHT = 1.0
    _MATERN_WEIGHT = 0.0
    _NOISE_VARIANCE = 1e-3
