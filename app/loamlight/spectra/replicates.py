"""Outlier detection and agreement checks for the replicate scans of a sample."""

import numpy as np

from loamlight.core.arrays import Float32Array
from loamlight.core.messages import Message, create_message
from loamlight.spectra.grid_requirements import GridRequirements
from loamlight.spectra.preprocessing import PreparedScan

# Relative differences in reflectance. Repacking a sample dish changes its reflectance by a few percent.
_MAX_RELATIVE_DIFFERENCE = 0.1
_MAX_SAME_SOIL_RELATIVE_STD = 0.2
_MIN_COMMON_BAND_FRACTION = 0.8


def exclude_outlier_replicates(scans: list[PreparedScan], requirements: GridRequirements) -> None:
    """Set `error` on the scans that lack much of the common range, or that are far from the median spectrum.

    The distance test needs three valid scans: with two, the outlier cannot be identified.
    """
    _exclude_range_mismatches(scans, requirements)
    valid_scans = [scan for scan in scans if not scan.error]
    if len(valid_scans) < 3:
        return
    spectra = _stack_common_bands(valid_scans)
    median_spectrum = np.median(spectra, axis=0)
    relative_distances = np.sqrt(((spectra - median_spectrum) ** 2).mean(axis=1)) / median_spectrum.mean()
    max_distance = max(_MAX_RELATIVE_DIFFERENCE, 3 * np.median(relative_distances))
    for scan, distance in zip(valid_scans, relative_distances, strict=True):
        if distance > max_distance:
            text = f"It differs by {distance:.0%} from the sample's other scans. Check that it is the same sample."
            scan.error = create_message("scan_disagrees", text)


def compute_replicate_relative_std(scans: list[PreparedScan]) -> float | None:
    """Return the standard deviation between `scans`, pooled over bands, divided by their mean. None for one scan."""
    if len(scans) < 2:
        return None
    spectra = _stack_common_bands(scans)
    return round(float(np.sqrt(spectra.var(axis=0, ddof=1).mean()) / spectra.mean()), 4)


def check_replicate_agreement(relative_std: float | None) -> Message | None:
    """Return a `scans_disagree` error if `relative_std` is too large for scans of one soil, else None."""
    if not relative_std or relative_std <= _MAX_SAME_SOIL_RELATIVE_STD:
        return None
    text = f"The sample's scans differ by {relative_std:.0%}, as two soils would, so they are not averaged."
    return create_message("scans_disagree", f"{text} Check the grouping, or scan it again.")


def build_replicate_messages(scans: list[PreparedScan], relative_std: float | None) -> list[Message]:
    """Build a note for each scan that has an error, and a warning if `relative_std` is large."""
    notes = [
        create_message("scan_left_out", f"{scan.scan.name} was left out of the average. {scan.error['text']}")
        for scan in scans
        if scan.error
    ]
    if relative_std and relative_std > _MAX_RELATIVE_DIFFERENCE:
        text = f"The averaged scans differ by {relative_std:.0%}. Check that they are of one sample, and scan it again."
        notes.append(create_message("scans_disagree", text))
    return notes


def _exclude_range_mismatches(scans: list[PreparedScan], requirements: GridRequirements) -> None:
    """Set `error` on each scan that would remove too many bands from the average, which has only the common bands."""
    scans_with_masks = [
        (scan, ~np.isnan(scan.resampled_reflectance))
        for scan in scans
        if scan.resampled_reflectance is not None and not scan.error
    ]
    if not scans_with_masks:
        return
    # Start from the scan with the most bands.
    scans_with_masks.sort(key=lambda scan_with_mask: -scan_with_mask[1].sum())
    _, common_mask = scans_with_masks[0]
    for scan, band_mask in scans_with_masks[1:]:
        intersection = common_mask & band_mask
        min_band_count = _MIN_COMMON_BAND_FRACTION * common_mask.sum()
        if requirements.has_sufficient_coverage(intersection) and intersection.sum() >= min_band_count:
            common_mask = intersection
        else:
            text = "It lacks much of the range that the sample's other scans have."
            scan.error = create_message("scan_disagrees", text)


def _stack_common_bands(scans: list[PreparedScan]) -> Float32Array:
    """Return the reflectance as (scans, bands), without the bands that any scan lacks."""
    spectra = np.array([scan.resampled_reflectance for scan in scans])
    return spectra[:, ~np.isnan(spectra).any(axis=0)]
