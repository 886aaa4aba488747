"""The adapter from a format 1 graph's outputs to `ModelOutputs`. Only the loader in `bundle.py` uses it."""

from collections.abc import Sequence

import numpy as np

from loamlight.core.arrays import Float32Array
from loamlight.models.manifest import DomainLimits
from loamlight.models.outputs import PROBABILITY_THRESHOLD, ModelOutputs, compute_roughness


def convert_format_1_outputs(
    limits: DomainLimits, _reflectance: Float32Array, graph_outputs: Sequence[Float32Array]
) -> ModelOutputs:
    """Convert the outputs of a format 1 graph, which contains its own domain check and needs every band."""
    (
        values,
        half_widths,
        channels,
        mahalanobis_distance,
        spectral_residual,
        band_misfit,
        other_instrument_probability,
        moisture_probability,
    ) = graph_outputs
    is_other_instrument = other_instrument_probability > PROBABILITY_THRESHOLD
    is_outside_domain = is_other_instrument | ~(mahalanobis_distance <= limits.distance)
    # This graph detects other instruments itself, so noise is only a reason for a spectrum that is already flagged.
    is_noisy = is_outside_domain & (compute_roughness(band_misfit) > limits.roughness)
    range_factor = np.ones_like(values)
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
