"""Selecting the rescans of a calibration's samples that a transfer is fitted on."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.transfer.routing import InstrumentRouter
from loamlight.calibration.transfer.standardization import TransferPairs, build_transfer_pairs, prepare_valid_scans
from loamlight.core.errors import LoamlightError
from loamlight.lab.results import ExcludedSample, LabSample
from loamlight.models.model import Model
from loamlight.spectra.near_duplicates import compute_fingerprints, compute_pairwise_distances
from loamlight.spectra.preprocessing import prepare_scans

MIN_TRANSFER_PAIRS = 5

# A pair is an outlier if its distance exceeds both this multiple of the median pair distance,
_OUTLIER_DISTANCE_FACTOR = 4
# and this fraction of the median distance between primary spectra.
_MIN_OUTLIER_RELATIVE_DISTANCE = 0.4
# All pairs are rejected if more than this fraction of the rescans is nearer to another sample than to its own,
_MAX_MISMATCHED_FRACTION = 0.5
# and the median pair distance exceeds this fraction of the median distance between primary spectra.
_MAX_MEDIAN_RELATIVE_DISTANCE = 0.5
_MAX_SAMPLES_IN_MESSAGE = 3


def split_rescans(
    base_calibration: CalibrationRecord, new_samples: list[LabSample]
) -> tuple[list[LabSample], list[LabSample]]:
    """Split `new_samples` into transfer rescans and other samples.

    A rescan has the id of a sample in `base_calibration`, no lab values, and a named instrument that is not primary.
    The returned scans from secondary instruments have `instrument` set to that instrument's name.
    """
    router = InstrumentRouter(base_calibration.summary["report"])
    base_ids = {sample.id for sample in base_calibration.samples}
    rescans: list[LabSample] = []
    other_samples: list[LabSample] = []
    for sample in new_samples:
        route = router.resolve_route(sample.scans[0])
        instrument = route or sample.scans[0].instrument_name
        is_secondary = bool(instrument and not router.is_primary(instrument))
        is_rescan = is_secondary and not sample.lab_values and sample.id in base_ids
        if is_rescan or route:
            sample = replace(sample, scans=[replace(scan, instrument=instrument) for scan in sample.scans])
        if is_rescan:
            rescans.append(sample)
        else:
            other_samples.append(sample)
    return rescans, other_samples


def filter_valid_rescans(
    model: Model, primary_samples: list[LabSample], rescans: list[LabSample]
) -> tuple[list[LabSample], list[ExcludedSample]]:
    """Return the rescans that match the primary sample with their id, and the reasons for excluding the others.

    Each returned rescan has only its valid scans, as reflectance. Raises LoamlightError if an instrument has fewer than
    `MIN_TRANSFER_PAIRS` valid rescans.
    """
    pairs_by_instrument = build_transfer_pairs(model, primary_samples, rescans)
    matching_ids_by_instrument = {
        instrument: _find_matching_ids(pairs) for instrument, pairs in pairs_by_instrument.items()
    }
    valid_rescans = []
    excluded_rescans: list[ExcludedSample] = []
    for rescan in rescans:
        scans = prepare_valid_scans(model, rescan)
        if scans and rescan.id in matching_ids_by_instrument.get(rescan.scans[0].instrument or "", ()):
            valid_rescans.append(replace(rescan, scans=[scan.to_reflectance_scan() for scan in scans]))
        else:
            errors = (scan.error["text"] for scan in prepare_scans(rescan.scans, model.grid_requirements) if scan.error)
            reason = next(errors, "The rescan does not look like the soil with this id.")
            excluded_rescans.append({"sample_id": rescan.id, "reason": reason})
    for instrument in {rescan.scans[0].instrument for rescan in rescans}:
        pair_count = len({rescan.id for rescan in valid_rescans if rescan.scans[0].instrument == instrument})
        if pair_count < MIN_TRANSFER_PAIRS:
            reasons = "".join(
                f" {exclusion['sample_id']}: {exclusion['reason']}"
                for exclusion in excluded_rescans[:_MAX_SAMPLES_IN_MESSAGE]
            )
            raise LoamlightError(
                f"A transfer needs at least {MIN_TRANSFER_PAIRS} of the calibration's soils rescanned, and 10 are "
                f"recommended. There are {pair_count} from {instrument}.{reasons}"
            )
    return valid_rescans, excluded_rescans


def _find_matching_ids(pairs: TransferPairs) -> Collection[str]:
    """Return the ids whose two spectra are of the same soil, which excludes mislabelled rescans."""
    fingerprints = compute_fingerprints(np.vstack([pairs.primary_spectra, pairs.secondary_spectra]))
    primary_fingerprints, secondary_fingerprints = np.split(fingerprints, 2)
    instrument_offset = np.median(secondary_fingerprints - primary_fingerprints, axis=0)
    # (n_pairs, n_pairs): from each offset-corrected secondary spectrum to each primary spectrum.
    distances = compute_pairwise_distances(secondary_fingerprints - instrument_offset, primary_fingerprints)
    pair_distances = distances.diagonal()
    median_pair_distance = np.median(pair_distances)
    median_primary_distance = float(np.median(compute_pairwise_distances(primary_fingerprints, primary_fingerprints)))
    is_mismatched = (distances < pair_distances[:, None]).any(axis=1)
    if (
        is_mismatched.mean() > _MAX_MISMATCHED_FRACTION
        and median_pair_distance > _MAX_MEDIAN_RELATIVE_DISTANCE * median_primary_distance
    ):
        return ()
    is_outlier = pair_distances > _OUTLIER_DISTANCE_FACTOR * median_pair_distance
    is_outlier &= pair_distances > _MIN_OUTLIER_RELATIVE_DISTANCE * median_primary_distance
    return {sample_id for row, sample_id in enumerate(pairs.sample_ids) if not is_outlier[row]}
