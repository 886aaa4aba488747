"""Restricting a set of samples to the wavelength ranges that they have in common."""

from collections.abc import Sequence

import numpy as np

from loamlight.core.errors import LoamlightError
from loamlight.inference.input_validation import AcceptedSamples, CheckedSample, ScanStandardizer, check_input_samples
from loamlight.models.model import Model
from loamlight.spectra.grid_requirements import find_contiguous_ranges
from loamlight.spectra.repair import WavelengthRange, format_wavelength_ranges
from loamlight.spectra.samples import Sample

# A band is a majority band if at most this fraction of the samples lacks it.
_MAX_MISSING_SAMPLE_FRACTION = 0.1
# A sample that lacks more than this fraction of the majority bands is excluded, so that it does not narrow the range.
_MAX_MISSING_BAND_FRACTION = 0.1
_MAX_RANGES_IN_MESSAGE = 3


def check_samples_on_common_range(
    model: Model, samples: Sequence[Sample], standardize_scans: ScanStandardizer | None = None
) -> tuple[list[CheckedSample], AcceptedSamples | None, tuple[WavelengthRange, ...] | None]:
    """Run `check_input_samples` with every accepted sample restricted to the same bands.

    Returns its two results and the common ranges, which are None if the model needs its full range or no sample is
    accepted. Raises LoamlightError if the common ranges are too short for the model.
    """
    checked_samples, accepted_samples = check_input_samples(model, samples, None, standardize_scans)
    min_coverage_nm = model.grid_requirements.min_coverage_nm
    if not accepted_samples or not min_coverage_nm:
        return checked_samples, accepted_samples, None
    is_observed = ~np.isnan(accepted_samples.reflectance)
    is_majority_band = is_observed.mean(axis=0) >= 1 - _MAX_MISSING_SAMPLE_FRACTION
    missing_band_counts = (~is_observed[:, is_majority_band]).sum(axis=1)
    has_majority_bands = missing_band_counts <= _MAX_MISSING_BAND_FRACTION * is_majority_band.sum()
    is_common_band = is_observed[has_majority_bands].all(axis=0)
    if not has_majority_bands.any() or not model.grid_requirements.has_sufficient_coverage(is_common_band):
        distinct_ranges = dict.fromkeys(
            format_wavelength_ranges(find_contiguous_ranges(model.grid, band_mask)) for band_mask in is_observed
        )
        example_ranges = "; ".join(list(distinct_ranges)[:_MAX_RANGES_IN_MESSAGE])
        raise LoamlightError(
            f"The samples have less than {min_coverage_nm:g} nm in common: they cover {example_ranges}. "
            "Calibrate each instrument separately."
        )
    common_ranges_nm = tuple(find_contiguous_ranges(model.grid, is_common_band))
    if (is_observed != is_common_band).any():
        checked_samples, accepted_samples = check_input_samples(model, samples, common_ranges_nm, standardize_scans)
    return checked_samples, accepted_samples, common_ranges_nm
