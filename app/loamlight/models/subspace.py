"""The distance of a spectrum from the training soils, computed on its observed bands.

This is probabilistic PCA with missing data (Tipping and Bishop 1999): with W the loadings at the observed bands, the
scores are z = (WᵀW + σ²I)⁻¹ Wᵀx, and the residual is x − Wz.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from loamlight.core.arrays import BoolArray, Float32Array, Float64Array
from loamlight.models.manifest import SoilSubspace

_NOISE_STD = 0.02
# Two nuisance components with wide priors precede the principal components: a gain, and an offset from stray light.
_GAIN_STD = 10.0
_OFFSET_STD = 1.0
_NUISANCE_COMPONENT_COUNT = 2
# The residual is divided by the spectrum's contrast, which is near zero for soils that are flat in the infrared.
_MIN_CONTRAST = 0.15
_IMPUTATION_ITERATION_COUNT = 8


class SubspaceDistances(NamedTuple):
    """The distances of spectra from a subspace. `band_misfit` is (spectra, bands), and the others are (spectra,)."""

    mahalanobis_distance: Float32Array
    spectral_residual: Float32Array
    band_misfit: Float32Array


class _Projection(NamedTuple):
    """The projection onto the subspace for one mask of observed bands."""

    score_matrix: Float32Array
    """(bands, components): maps a spectrum to its scores."""
    loadings: Float32Array
    """(components, bands), with zeros at the missing bands."""
    degrees_of_freedom: float
    is_interior_band: BoolArray
    """(bands − 2,): whether a band and both of its neighbours are observed."""


class Subspace:
    """A fitted probabilistic PCA model, which caches one projection for each mask of observed bands."""

    def __init__(self, parameters: SoilSubspace) -> None:
        mean = np.array(parameters.mean)
        self._loadings = np.vstack([_GAIN_STD * mean, np.full_like(mean, _OFFSET_STD), parameters.loadings])
        self._get_projection = lru_cache(maxsize=64)(self._compute_projection)

    def compute_distances(self, reflectance: Float32Array) -> SubspaceDistances:
        """Compute the distances of `reflectance`, which is (spectra, bands) with NaN for a missing band."""
        is_observed = reflectance == reflectance
        if (is_observed == is_observed[0]).all():
            return self._compute_masked_distances(reflectance, is_observed[0])
        distances = SubspaceDistances(
            np.empty_like(reflectance[:, 0]), np.empty_like(reflectance[:, 0]), np.empty_like(reflectance)
        )
        for rows in _group_rows_by_mask(is_observed):
            group_distances = self._compute_masked_distances(reflectance[rows], is_observed[rows[0]])
            for output, group_output in zip(distances, group_distances, strict=True):
                output[rows] = group_output
        return distances

    def impute_missing_bands(self, spectra: Float64Array) -> Float64Array:
        """Return a copy of `spectra` in which each NaN is replaced by its most likely value."""
        is_observed = spectra == spectra
        reconstructions = np.nan_to_num(spectra)
        for rows in _group_rows_by_mask(is_observed):
            projection = self._get_projection(is_observed[rows[0]].tobytes())
            reconstructions[rows] = reconstructions[rows] @ projection.score_matrix @ self._loadings
        return np.where(is_observed, spectra, reconstructions)

    def _compute_masked_distances(self, reflectance: Float32Array, band_mask: BoolArray) -> SubspaceDistances:
        """Compute the distances of spectra that all have exactly the bands in `band_mask`."""
        projection = self._get_projection(band_mask.tobytes())
        band_count = np.float32(band_mask.sum())
        masked_reflectance = np.where(band_mask, reflectance, np.float32(0))
        means = np.maximum(masked_reflectance.sum(axis=1, keepdims=True) / band_count, np.float32(1e-3))
        normalized_spectra = masked_reflectance / means
        scores = normalized_spectra @ projection.score_matrix
        residuals = normalized_spectra - scores @ projection.loadings
        variances = np.vecdot(normalized_spectra, normalized_spectra) / band_count - 1
        contrasts = np.sqrt(np.maximum(variances, _MIN_CONTRAST**2))

        spikes = np.zeros_like(residuals)
        neighbor_means = (residuals[:, :-2] + residuals[:, 2:]) / 2
        spikes[:, 1:-1] = (residuals[:, 1:-1] - neighbor_means) * projection.is_interior_band
        # Smooth the residuals, so that a noisy scan is flagged as unfamiliar and not rejected as non-soil.
        smoothed_residuals = residuals - spikes / 2
        principal_scores = scores[:, _NUISANCE_COMPONENT_COUNT:]
        return SubspaceDistances(
            mahalanobis_distance=np.sqrt(np.vecdot(principal_scores, principal_scores) / projection.degrees_of_freedom),
            spectral_residual=np.sqrt(np.vecdot(smoothed_residuals, smoothed_residuals) / band_count) / contrasts,
            band_misfit=spikes * means,
        )

    def _compute_projection(self, mask_bytes: bytes) -> _Projection:
        band_mask = np.frombuffer(mask_bytes, bool)
        loadings = self._loadings * band_mask
        gram_matrix = loadings @ loadings.T
        score_matrix = np.linalg.solve(gram_matrix + _NOISE_STD**2 * np.eye(len(gram_matrix)), loadings).T
        # A short range determines fewer components, and the other scores shrink to zero. The trace counts the former.
        shrinkage_matrix = (loadings @ score_matrix)[_NUISANCE_COMPONENT_COUNT:, _NUISANCE_COMPONENT_COUNT:]
        degrees_of_freedom = max(float(np.trace(shrinkage_matrix)), 1)
        is_interior_band = band_mask[:-2] & band_mask[1:-1] & band_mask[2:]
        return _Projection(score_matrix.astype("f4"), loadings.astype("f4"), degrees_of_freedom, is_interior_band)


def _group_rows_by_mask(is_observed: BoolArray) -> Iterable[list[int]]:
    """Return the row indices of each distinct row of `is_observed`."""
    rows_by_mask = defaultdict(list)
    for row, band_mask in enumerate(is_observed):
        rows_by_mask[band_mask.tobytes()].append(row)
    return rows_by_mask.values()


def fit_subspace(spectra: Float32Array, component_count: int) -> SoilSubspace:
    """Fit principal components to `spectra`, of shape (spectra, bands), after dividing each row by its mean.

    NaN is a missing band. Missing bands are imputed iteratively from the current components.
    """
    is_missing = np.isnan(spectra)
    normalized_spectra = np.where(is_missing, np.nanmean(spectra, axis=1, keepdims=True), spectra).astype(float)
    iteration_count = _IMPUTATION_ITERATION_COUNT if is_missing.any() else 1
    for _ in range(iteration_count):
        normalized_spectra /= np.maximum(normalized_spectra.mean(axis=1, keepdims=True), 1e-3)
        mean = normalized_spectra.mean(axis=0)
        eigenvalues, eigenvectors = np.linalg.eigh(np.cov(normalized_spectra, rowvar=False))
        # `eigh` returns the eigenvalues in ascending order.
        loadings = (eigenvectors * np.sqrt(eigenvalues.clip(min=0))).T[::-1][:component_count]
        parameters = SoilSubspace(mean=mean.round(5).tolist(), loadings=loadings.round(6).tolist())
        normalized_spectra = Subspace(parameters).impute_missing_bands(np.where(is_missing, np.nan, normalized_spectra))
    return parameters
