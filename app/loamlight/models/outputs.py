"""The outputs of a model: its graph's outputs combined with the applicability-domain statistics."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from loamlight.core.arrays import BoolArray, Float32Array
from loamlight.models.manifest import DomainLimits, SoilSubspace
from loamlight.models.subspace import Subspace

PROBABILITY_THRESHOLD = 0.5


class ModelOutputs(NamedTuple):
    """A model's outputs. The first axis of every array is the spectrum."""

    values: Float32Array
    """(spectra, properties): the predicted values on the fitted scale."""
    half_widths: Float32Array
    """(spectra, 2, properties): each interval's extent below and above its value, before the conformal factor."""
    channels: Float32Array
    """(spectra, channels, bands): the preprocessed input of the networks."""
    spectral_residual: Float32Array
    """(spectra,): the relative error of the spectrum's reconstruction from the training soils' subspace."""
    band_misfit: Float32Array
    """(spectra, bands): the high-frequency part of the reconstruction error, in reflectance."""
    is_outside_domain: BoolArray
    """Whether the spectrum is farther from the training spectra than the manifest's limit."""
    is_noisy: BoolArray
    """Whether noise makes the spectrum unfamiliar."""
    moisture_probability: Float32Array
    """(spectra,): the probability that the soil is moist."""
    range_factor: Float32Array
    """(spectra, properties): the ratio of the error on the scan's range to the error on the model's full range."""


OutputBuilder = Callable[[Float32Array, Sequence[Float32Array]], ModelOutputs]
"""Builds `ModelOutputs` from a graph's input reflectance and its outputs."""


def compute_roughness(band_misfit: Float32Array) -> Float32Array:
    """Return the root mean square of each row of `band_misfit`, as a measure of the spectrum's noise."""
    roughness: Float32Array = np.sqrt((band_misfit**2).mean(axis=1))
    return roughness


def create_output_builder(soil_subspace: SoilSubspace, limits: DomainLimits) -> OutputBuilder:
    """Return the function that adds the applicability-domain check to a graph's outputs."""
    subspace = Subspace(soil_subspace)

    def build_outputs(reflectance: Float32Array, graph_outputs: Sequence[Float32Array]) -> ModelOutputs:
        values, half_widths, channels, moisture_probability, range_factor = graph_outputs
        mahalanobis_distance, spectral_residual, band_misfit = subspace.compute_distances(reflectance)
        # Negated, so that a NaN distance is outside too.
        is_outside_domain = ~(mahalanobis_distance <= limits.distance)
        is_noisy = compute_roughness(band_misfit) > limits.roughness
        return ModelOutputs(
            values,
            half_widths,
            channels,
            spectral_residual,
            band_misfit,
            is_outside_domain,
            is_noisy,
            moisture_probability,
            range_factor,
        )

    return build_outputs
