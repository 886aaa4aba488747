"""Applicability-domain checks: whether a spectrum is familiar soil, unfamiliar soil, or must be rejected."""

import numpy as np

from loamlight.core.arrays import Float32Array
from loamlight.core.messages import Message, create_message
from loamlight.models.manifest import DomainLimits
from loamlight.models.model import Model
from loamlight.models.outputs import PROBABILITY_THRESHOLD, ModelOutputs
from loamlight.spectra.grid import Grid
from loamlight.spectra.repair import WavelengthRange, format_wavelength_ranges, group_wavelengths_into_ranges
from loamlight.spectra.white_reference import compute_median_and_range, detect_white_references

WHITE_REFERENCE_MESSAGE = create_message("white_reference", "This is a scan of the white reference panel.")

_MIN_MEDIAN_REFLECTANCE = 0.01
# A spectrum is flat if its 5–95% range is below this fraction of its median.
_MIN_RELATIVE_RANGE = 0.02
_CALIBRATION_ADVICE = (
    "The intervals are wider, and the values may be biased. Calibrate with about 25 local lab results."
)


def detect_non_soil(reflectance: Float32Array, outputs: ModelOutputs, model: Model) -> list[list[Message]]:
    """Return, per row, the messages that reject it as not soil, or an empty list.

    `reflectance` is (spectra, bands) on the model's grid. A rule that needs a missing band does not reject.
    """
    medians, value_ranges = compute_median_and_range(reflectance)
    rows = zip(
        model.detect_materials(reflectance, model.grid),
        medians.tolist(),
        value_ranges.tolist(),
        detect_white_references(reflectance, model.grid, medians, value_ranges).tolist(),
        outputs.spectral_residual.tolist(),
        strict=True,
    )
    return [_build_non_soil_messages(model.manifest.domain, *row) for row in rows]


def _build_non_soil_messages(
    limits: DomainLimits,
    material_text: str | None,
    median: float,
    value_range: float,
    is_white_reference: bool,
    residual: float,
) -> list[Message]:
    if is_white_reference:
        text = f"The spectrum is flat and white, at a reflectance of {median:.3f}. No soil looks like this."
        return [create_message("not_soil", text), WHITE_REFERENCE_MESSAGE]
    if median < _MIN_MEDIAN_REFLECTANCE:
        text = "The spectrum is flat black, with almost no signal. Check the lamp, the probe's cap and the fibre."
    elif value_range < _MIN_RELATIVE_RANGE * median:
        text = f"The spectrum is a flat line at {median:.3g}. Check that the sample was under the probe."
    elif material_text:
        text = material_text
    elif not residual <= limits.residual:  # Negated, so that a NaN residual is rejected too.
        text = (
            f"The spectrum's shape is unlike any soil in the training data (residual {residual:.2f}, limit "
            f"{limits.residual:.2f}), as with leaves, plastics and pure minerals. Check what was scanned."
        )
    else:
        return []
    return [create_message("not_soil", text)]


def find_spike_ranges(outputs: ModelOutputs, grid: Grid, limits: DomainLimits) -> dict[int, list[WavelengthRange]]:
    """Return, by row index, the ranges whose misfit exceeds `limits.misfit`: spikes too wide for `repair_bands`."""
    is_spike = np.abs(outputs.band_misfit) > limits.misfit
    return {
        row: group_wavelengths_into_ranges(grid.wavelengths_nm[is_spike[row]])
        for row in np.flatnonzero(is_spike.any(axis=1)).tolist()
    }


def build_spike_error(spike_ranges_nm: list[WavelengthRange]) -> Message:
    """Build the `bad_values` error of a scan whose spikes could not be excluded."""
    text = f"Reflectance has spikes at {format_wavelength_ranges(spike_ranges_nm)} that do not occur in soil spectra."
    remedy = "If this is soil, and not a mineral with a sharp edge there, take a new white reference and scan again."
    return create_message("bad_values", f"{text} {remedy}")


def find_unfamiliar_reasons(outputs: ModelOutputs) -> list[Message | None]:
    """Return, per row, the most likely reason that it is unlike the training data, or None if it is familiar."""
    is_moist = outputs.moisture_probability > PROBABILITY_THRESHOLD
    rows = zip(is_moist.tolist(), outputs.is_noisy.tolist(), outputs.is_outside_domain.tolist(), strict=True)
    return [_build_unfamiliar_reason(*row) for row in rows]


def _build_unfamiliar_reason(is_moist: bool, is_noisy: bool, is_outside_domain: bool) -> Message | None:
    if is_moist:
        text = "The soil looks moist, which makes the prediction less certain and its intervals wider."
        return create_message("moist", f"{text} Air-dry and scan it again, or calibrate with scans in this state.")
    if is_noisy:
        text = "The scan is noisier than the model's training spectra: average more readings."
        return create_message("noisy", f"{text} {_CALIBRATION_ADVICE}")
    if is_outside_domain:
        text = "The scan is unlike the model's training spectra: probably another instrument, or another kind of soil."
        return create_message("other_instrument", f"{text} {_CALIBRATION_ADVICE}")
    return None
