"""Gaussian process regression with Bayesian model averaging over the hyperparameters.

The model of a lab value y, given the base model's prediction m(x), is

    y = β₀ + β₁ m(x) + f(x) + ε,    f ~ GP(0, Σₖ θₖ kₖ),    ε ~ N(0, θ_noise),

with Gaussian priors on β₀ and β₁, which are integrated out. The hyperparameters θ are drawn from their prior and
weighted by their marginal likelihood (importance sampling). About 25 samples do not determine θ, and the average over
many draws is more accurate than the best draw.

The formulas are those of Rasmussen and Williams (2006), Gaussian Processes for Machine Learning: algorithm 2.1, and
equation 5.12 for leave-one-out cross-validation, in its block form for groups of samples.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loamlight.calibration.regression.kernels import KernelSet
from loamlight.core.arrays import Float64Array, IndexArray

# Log-normal priors on θ, as fractions of the target's variance: one for each feature block's linear kernel, then the
# nonlinear kernel, then the noise.
_PRIOR_MEDIANS = np.array([0.04, 0.04, 0.06, 0.03, 0.03, 0.03, 0.025, 0.4, 0.07])
_PRIOR_LOG_STDS = np.array([1.8, 2.2, 2.2, 2.0, 2.0, 2.0, 1.8, 1.6, 1.2])
# The Gaussian prior on β₁, the change in the lab value for a unit change in the base model's prediction.
_SLOPE_PRIOR_MEAN = 0.5
_SLOPE_PRIOR_STD = 0.3
# The weak Gaussian prior on β₀, in units of the target's variance.
_INTERCEPT_PRIOR_VARIANCE = 25.0
# The samples of a group share ε. Their variance around the group's mean is fixed: if it were fitted, the equal lab
# values of near-duplicates would drive the noise to zero.
_WITHIN_GROUP_VARIANCE = 0.15

# The number of draws is the maximum up to `_MAX_SAMPLES_FOR_ALL_DRAWS` samples, then falls as 1 / n_samples².
_MAX_DRAW_COUNT = 512
_MIN_DRAW_COUNT = 96
_MAX_SAMPLES_FOR_ALL_DRAWS = 50
# More samples than this determine θ well enough for a point estimate, and a factorisation for each draw is too slow.
_MAX_SAMPLES_FOR_AVERAGING = 150
# Divides the log marginal likelihood in the point estimate, which flattens the draws' weights.
_POINT_ESTIMATE_TEMPERATURE = 2


@dataclass(frozen=True)
class GaussianProcessFit:
    """The posterior mean ŷ(x) = intercept + prior_mean_slope · m(x) + Σₖ Σᵢ kₖ(x, xᵢ) · dual_coefficients[k, i]."""

    intercept: float
    prior_mean_slope: float
    dual_coefficients: Float64Array
    """(n_kernels, n_samples)."""
    loo_predictions: Float64Array
    """(n_samples,): the leave-one-group-out predictions."""


class _Posterior(NamedTuple):
    """The results of algorithm 2.1 for each draw of θ, where K = LLᵀ is the covariance of the standardised target t."""

    alpha: Float64Array
    """(n_draws, n_samples): α = K⁻¹t."""
    inverse_cholesky: Float64Array
    """(n_draws, n_samples, n_samples): L⁻¹."""
    log_marginal_likelihood: Float64Array
    """(n_draws,): log p(t | θ), up to a constant."""


def fit_gaussian_process(
    kernels: KernelSet, prior_mean: Float64Array, target: Float64Array, groups: IndexArray
) -> GaussianProcessFit:
    """Fit the Gaussian process and cross-validate it. The draws are seeded, so the result is deterministic.

    Args:
        kernels: The training samples' kernels.
        prior_mean: (n_samples,): the base model's prediction m(x), or zeros if it has none.
        target: (n_samples,): the lab values y, on the fitted scale.
        groups: (n_samples,): each sample's cross-validation group.
    """
    from scipy.special import softmax

    centered_prior_mean = prior_mean - prior_mean.mean()
    target_std = float(target.std())
    # t = (y − mean(y) − E[β₁] (m − mean(m))) / std(y)
    standardized_target = (target - target.mean() - _SLOPE_PRIOR_MEAN * centered_prior_mean) / target_std
    # Integrating out β₁ adds uuᵀ to K, with u = std(β₁) (m − mean(m)) / std(y).
    slope_basis = centered_prior_mean * _SLOPE_PRIOR_STD / target_std

    hyperparameters = _select_hyperparameters(kernels, slope_basis, standardized_target, groups)
    alpha, inverse_cholesky, log_marginal_likelihood = _compute_posterior(
        kernels, slope_basis, standardized_target, groups, hyperparameters
    )
    draw_weights = softmax(log_marginal_likelihood)

    loo_residuals, log_predictive_density = _compute_leave_group_out_residuals(alpha, inverse_cholesky, groups)
    # Importance weights for the posterior without group G: p(θ | t₋G) ∝ p(θ | t) / p(t_G | t₋G, θ).
    loo_draw_weights = softmax(log_marginal_likelihood[:, None] - log_predictive_density, axis=0)

    # The posterior means of β₁ and β₀, converted from the scale of t to that of y.
    mean_alpha = draw_weights @ alpha
    slope = _SLOPE_PRIOR_MEAN + _SLOPE_PRIOR_STD * float(slope_basis @ mean_alpha)
    intercept = target.mean() + target_std * _INTERCEPT_PRIOR_VARIANCE * mean_alpha.sum() - slope * prior_mean.mean()
    kernel_weights = hyperparameters[:, :-1]
    return GaussianProcessFit(
        intercept=float(intercept),
        prior_mean_slope=slope,
        dual_coefficients=target_std * (kernel_weights * draw_weights[:, None]).T @ alpha,
        loo_predictions=target - target_std * (loo_draw_weights * loo_residuals).sum(axis=0),
    )


def list_multi_sample_groups(groups: IndexArray) -> list[IndexArray]:
    """Return the row indices of each group that has more than one sample."""
    return [np.flatnonzero(groups == group) for group in np.flatnonzero(np.bincount(groups) > 1)]


def _select_hyperparameters(
    kernels: KernelSet, slope_basis: Float64Array, standardized_target: Float64Array, groups: IndexArray
) -> Float64Array:
    """Return the values of θ to average over, (n_draws, n_kernels + 1), with the noise variance last.

    They are draws from the prior. With many samples there is one row: the tempered posterior mean on a random subset.
    """
    from scipy.special import softmax

    sample_count = len(standardized_target)
    unclipped_draw_count = _MAX_DRAW_COUNT * (_MAX_SAMPLES_FOR_ALL_DRAWS / sample_count) ** 2
    draw_count = int(np.clip(unclipped_draw_count, _MIN_DRAW_COUNT, _MAX_DRAW_COUNT))
    rng = np.random.default_rng(0)
    prior_draws = _PRIOR_MEDIANS * np.exp(_PRIOR_LOG_STDS * rng.standard_normal((draw_count, len(_PRIOR_MEDIANS))))
    if sample_count <= _MAX_SAMPLES_FOR_AVERAGING:
        return prior_draws
    rows = rng.permutation(sample_count)[:_MAX_SAMPLES_FOR_AVERAGING]
    subset_posterior = _compute_posterior(
        kernels.select_samples(rows), slope_basis[rows], standardized_target[rows], groups[rows], prior_draws
    )
    draw_weights = softmax(subset_posterior.log_marginal_likelihood / _POINT_ESTIMATE_TEMPERATURE)
    return (draw_weights @ prior_draws)[None]


def _compute_posterior(
    kernels: KernelSet,
    slope_basis: Float64Array,
    standardized_target: Float64Array,
    groups: IndexArray,
    hyperparameters: Float64Array,
) -> _Posterior:
    """Run algorithm 2.1 for each row of `hyperparameters`, (n_draws, n_kernels + 1)."""
    kernel_weights, noise_variances = hyperparameters[:, :-1], hyperparameters[:, -1:]
    diagonal = np.arange(len(standardized_target))
    # K = Σₖ θₖ Kₖ + var(β₀) 11ᵀ + uuᵀ + θ_noise I
    covariances = kernels.compute_weighted_sums(kernel_weights)
    covariances += _INTERCEPT_PRIOR_VARIANCE + np.outer(slope_basis, slope_basis)
    covariances[:, diagonal, diagonal] += noise_variances
    # For a group of g samples, the noise block becomes θ_noise 11ᵀ + σ²_within (I − 11ᵀ / g).
    for rows in list_multi_sample_groups(groups):
        identity = np.eye(len(rows))
        shared_noise = noise_variances[:, None] * (1 - identity)
        within_group_noise = _WITHIN_GROUP_VARIANCE * (identity - 1 / len(rows))
        covariances[:, rows[:, None], rows] += shared_noise + within_group_noise

    cholesky = np.linalg.cholesky(covariances).astype(np.float64, copy=False)
    inverse_cholesky = _invert_lower_triangular(cholesky)
    whitened_target = inverse_cholesky @ standardized_target
    # log p(t | θ) = −½ ‖L⁻¹t‖² − Σᵢ log Lᵢᵢ + constant
    half_log_determinant = np.log(cholesky[:, diagonal, diagonal]).sum(axis=1)
    log_marginal_likelihood = -0.5 * (whitened_target**2).sum(axis=1) - half_log_determinant
    # α = L⁻ᵀ L⁻¹ t
    alpha = (whitened_target[:, None] @ inverse_cholesky)[:, 0]
    return _Posterior(alpha, inverse_cholesky, log_marginal_likelihood)


def _compute_leave_group_out_residuals(
    alpha: Float64Array, inverse_cholesky: Float64Array, groups: IndexArray
) -> tuple[Float64Array, Float64Array]:
    """Return each sample's leave-one-group-out residual and its group's log predictive density, up to a constant.

    Both are (n_draws, n_samples). For a group G with the block P = (K⁻¹)_GG of the precision matrix,

        r_G = P⁻¹ α_G,    log p(t_G | t₋G, θ) = ½ (log det P − r_Gᵀ α_G) + constant.
    """
    # For a group of one sample, P is the scalar (K⁻¹)ᵢᵢ, which gives equation 5.12.
    precision_diagonal = np.einsum("sij,sij->sj", inverse_cholesky, inverse_cholesky)
    residuals = alpha / precision_diagonal
    log_predictive_density = 0.5 * (np.log(precision_diagonal) - residuals * alpha)
    for rows in list_multi_sample_groups(groups):
        group_columns = inverse_cholesky[:, :, rows]
        group_precision = group_columns.mT @ group_columns
        residuals[:, rows] = np.linalg.solve(group_precision, alpha[:, rows, None])[..., 0]
        log_determinant = np.linalg.slogdet(group_precision).logabsdet
        quadratic_form = np.vecdot(residuals[:, rows], alpha[:, rows])
        log_predictive_density[:, rows] = 0.5 * (log_determinant - quadratic_form)[:, None]
    return residuals, log_predictive_density


def _invert_lower_triangular(matrices: Float64Array) -> Float64Array:
    """Invert lower triangular `matrices`, (n_matrices, n, n), by recursive blockwise inversion.

    This needs only matrix products. Calibrating 2,000 samples takes 25% longer with NumPy's general inverse, and 10–25%
    longer with SciPy's triangular one.
    """
    half_size = matrices.shape[1] // 2
    if not half_size:
        return 1 / matrices
    # [[A, 0], [C, D]]⁻¹ = [[A⁻¹, 0], [−D⁻¹ C A⁻¹, D⁻¹]]
    top_left_inverse = _invert_lower_triangular(matrices[:, :half_size, :half_size])
    bottom_right_inverse = _invert_lower_triangular(matrices[:, half_size:, half_size:])
    inverses = np.zeros_like(matrices)
    inverses[:, :half_size, :half_size] = top_left_inverse
    inverses[:, half_size:, half_size:] = bottom_right_inverse
    inverses[:, half_size:, :half_size] = -bottom_right_inverse @ matrices[:, half_size:, :half_size] @ top_left_inverse
    return inverses
