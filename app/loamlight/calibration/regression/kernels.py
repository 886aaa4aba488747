"""Linear and Matérn kernels on the features of `features.py`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loamlight.core.arrays import Float64Array, IndexArray

# √3 divided by the Matérn length scale, for shape features with a total variance of 1.
_INVERSE_LENGTH_SCALE = 1.4


class KernelMatrices(NamedTuple):
    """The kernels between query samples x and reference samples x', on their shape features."""

    linear: Float64Array
    """(n_queries, n_references): x · x'."""
    matern: Float64Array
    """(n_queries, n_references)."""
    squared_norms: Float64Array
    """(n_queries,): x · x, the linear kernel of each query sample with itself."""


def compute_matern_kernel(distances: Float64Array) -> Float64Array:
    """Evaluate the Matérn 3/2 kernel at Euclidean `distances` (Rasmussen and Williams 2006, equation 4.17)."""
    # k(d) = (1 + r) exp(−r), with r = √3 d / length_scale.
    scaled_distances = _INVERSE_LENGTH_SCALE * distances
    return (1 + scaled_distances) * np.exp(-scaled_distances)


class ShapeKernels:
    """The linear and Matérn kernels against fixed reference samples.

    Both come from one matrix product, which takes much of a prediction's time with thousands of reference samples.
    """

    def __init__(self, reference_features: Float64Array) -> None:
        """Store the reference samples' shape features, (n_references, n_shape_features)."""
        self._reference_features = reference_features
        self._reference_squared_norms = (reference_features**2).sum(axis=1)

    def compute_matrices(self, shape_features: Float64Array) -> KernelMatrices:
        """Compute both kernels for query samples with `shape_features`, (n_queries, n_shape_features)."""
        dot_products = shape_features @ self._reference_features.T
        squared_norms = (shape_features**2).sum(axis=1)
        # ‖x − x'‖² = ‖x‖² + ‖x'‖² − 2 x · x', which rounding can make slightly negative.
        distances = np.sqrt(np.maximum(squared_norms[:, None] + self._reference_squared_norms - 2 * dot_products, 0))
        return KernelMatrices(dot_products, compute_matern_kernel(distances), squared_norms)


def compute_gram_matrices(shape_features: Float64Array) -> KernelMatrices:
    """Compute the (n_samples, n_samples) kernel matrices of a set of samples with itself."""
    return ShapeKernels(shape_features).compute_matrices(shape_features)


@dataclass(frozen=True)
class KernelSet:
    """The Gaussian process's kernels: one linear kernel for each feature block, then one nonlinear kernel.

    The linear kernels are stored as their features, because all Gram matrices of 3,000 samples would take 600 MB.
    """

    feature_blocks: list[Float64Array]
    """Each (n_samples, block_width)."""
    nonlinear_gram: Float64Array
    """(n_samples, n_samples)."""

    def __len__(self) -> int:
        return len(self.feature_blocks) + 1

    def select_samples(self, rows: IndexArray) -> "KernelSet":
        """Return the kernels restricted to the samples at `rows`."""
        return KernelSet([block[rows] for block in self.feature_blocks], self.nonlinear_gram[rows[:, None], rows])

    def compute_weighted_sums(self, weights: Float64Array) -> Float64Array:
        """Compute Σₖ wₖ Kₖ for each row of `weights`, (n_draws, n_kernels), as (n_draws, n_samples, n_samples)."""
        if len(weights) > 1:
            linear_grams = [block @ block.T for block in self.feature_blocks]
            return np.tensordot(weights, [*linear_grams, self.nonlinear_gram], axes=1)
        # Σₖ wₖ XₖXₖᵀ = ZZᵀ with Z = [√w₁ X₁, √w₂ X₂, …], which needs no Gram matrix for each block.
        linear_weights, nonlinear_weight = weights[0, :-1], weights[0, -1]
        weighted_features = np.hstack(
            [block * weight**0.5 for block, weight in zip(self.feature_blocks, linear_weights, strict=True)]
        )
        return (weighted_features @ weighted_features.T + nonlinear_weight * self.nonlinear_gram)[None]
