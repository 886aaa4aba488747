"""Gaussian process regression, checked against direct computations."""

import numpy as np
import pytest

from loamlight.calibration.regression.gaussian_process import _compute_posterior, fit_gaussian_process
from loamlight.calibration.regression.kernels import KernelSet

INTERCEPT_PRIOR_VARIANCE = 25


@pytest.mark.parametrize("sample_count", [30, 160], ids=["model averaging", "point estimate"])
@pytest.mark.parametrize("group_size", [1, 2], ids=["single samples", "pairs"])
def test_leave_one_group_out_predictions_match_refit_without_group(sample_count, group_size):
    rng = np.random.default_rng(0)
    # Seven blocks have linear kernels, and the Gram matrix of the eighth substitutes for the nonlinear kernel.
    blocks = rng.normal(size=(8, sample_count, 4)) / 2
    gram_matrices = blocks @ blocks.mT
    prior_mean = rng.normal(size=sample_count)
    target = 3 + prior_mean + blocks[1] @ [1, 2, 0, 0] + rng.normal(0, 0.3, sample_count)
    groups = np.arange(sample_count) // group_size
    full_fit = fit_gaussian_process(KernelSet([*blocks[:-1]], gram_matrices[-1]), prior_mean, target, groups)

    for held_out_index in range(3):
        is_training = groups != groups[held_out_index]
        kernels = KernelSet([*blocks[:-1, is_training]], gram_matrices[-1][is_training][:, is_training])
        fold_fit = fit_gaussian_process(kernels, prior_mean[is_training], target[is_training], groups[is_training])
        kernel_term = (gram_matrices[:, held_out_index, is_training] * fold_fit.dual_coefficients).sum()
        expected = fold_fit.intercept + fold_fit.prior_mean_slope * prior_mean[held_out_index] + kernel_term
        assert full_fit.loo_predictions[held_out_index] == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("sample_count", [1, 2, 25, 131])
def test_posterior_matches_direct_matrix_inversion(sample_count):
    rng = np.random.default_rng(0)
    blocks = rng.normal(size=(2, sample_count, 5))
    slope_basis, target = rng.normal(size=(2, sample_count))
    gram_matrices = blocks @ blocks.mT
    hyperparameters = rng.uniform(0.1, 1, (3, 3))
    kernels = KernelSet([blocks[0]], gram_matrices[1])
    posterior = _compute_posterior(kernels, slope_basis, target, np.arange(sample_count), hyperparameters)

    for draw, alpha, inverse_cholesky, log_marginal_likelihood in zip(hyperparameters, *posterior, strict=True):
        kernel_weights, noise_variance = draw[:2], draw[2]
        covariance = (
            np.tensordot(kernel_weights, gram_matrices, 1)
            + noise_variance * np.eye(sample_count)
            + INTERCEPT_PRIOR_VARIANCE
            + np.outer(slope_basis, slope_basis)
        )
        precision = np.linalg.inv(covariance)
        expected_log_likelihood = -0.5 * (target @ precision @ target + np.linalg.slogdet(covariance).logabsdet)
        np.testing.assert_allclose(alpha, precision @ target, atol=1e-8)
        np.testing.assert_allclose((inverse_cholesky**2).sum(axis=0), precision.diagonal(), atol=1e-8)
        assert log_marginal_likelihood == pytest.approx(expected_log_likelihood)
