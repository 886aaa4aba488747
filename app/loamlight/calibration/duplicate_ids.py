"""Resolving duplicate sample ids: deciding from the spectra whether samples with one id are the same soil."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from loamlight.core.arrays import Float64Array, IndexArray
from loamlight.core.errors import ConflictError
from loamlight.inference.input_validation import check_input_samples
from loamlight.lab.results import LabData, LabSample
from loamlight.models.model import Model
from loamlight.spectra.near_duplicates import compute_fingerprints, compute_pairwise_distances

# With this many pairs, their median difference is taken as a systematic offset, such as a new lamp's, and subtracted.
_MIN_PAIRS_FOR_OFFSET = 5
# A rescan still matches its sample if up to this fraction of the other samples is nearer to it.
_MAX_NEARER_SAMPLE_FRACTION = 0.08
# If a smaller fraction of at least `_MIN_PAIRS_FOR_OFFSET` pairs matches, those matches are attributed to chance.
_MIN_MATCHING_PAIR_FRACTION = 0.5
# Fingerprints within this distance are copies of the same scan.
_DISTANCE_TOLERANCE = 1e-4
# The distance of a pair with a rejected sample. It counts as a rescan, so that the fit reports the rejection.
_UNKNOWN_DISTANCE = 1.0
_MAX_IDS_IN_MESSAGE = 10

_AMBIGUOUS_ID_REASON = (
    "Scans of different soils have this id. Choose only the batch that the lab's soil is in, or rename them."
)


def merge_duplicate_ids(model: Model, lab_data: LabData) -> None:
    """Merge the samples of `lab_data` that have the same id and are the same soil, in place.

    An id that is on different soils is excluded, because it is unknown which of them the lab analysed.
    """
    samples = lab_data.samples
    indices_by_id = _group_indices_by_id(samples)
    pairs = [(indices[0], index) for indices in indices_by_id.values() for index in indices[1:]]
    distances = compute_pair_distances(model, samples, pairs)
    ambiguous_ids = {
        samples[index].id for (index, _), distance in zip(pairs, distances, strict=True) if distance == np.inf
    }
    merged_samples = []
    for sample_id, indices in indices_by_id.items():
        if sample_id in ambiguous_ids:
            lab_data.excluded_samples.append({"sample_id": sample_id, "reason": _AMBIGUOUS_ID_REASON})
        else:
            scans = [scan for index in indices for scan in samples[index].scans]
            merged_samples.append(replace(samples[indices[0]], scans=scans))
    lab_data.samples = merged_samples


def merge_calibration_samples(
    model: Model, base_samples: list[LabSample], new_samples: list[LabSample]
) -> tuple[list[LabSample], list[str]]:
    """Return a calibration's samples followed by `new_samples`, and the ids that occur in both.

    Every sample with such an id gets the new lab values. The new sample is added as a rescan unless it is a copy of a
    stored one. Raises ConflictError if it is a different soil.
    """
    samples = base_samples + new_samples
    base_indices_by_id = _group_indices_by_id(base_samples)
    pairs = [
        (base_index, new_index)
        for new_index in range(len(base_samples), len(samples))
        for base_index in base_indices_by_id.get(samples[new_index].id, ())
    ]
    min_distance_by_index: dict[int, float] = {}
    for (_, new_index), distance in zip(pairs, compute_pair_distances(model, samples, pairs), strict=True):
        min_distance_by_index[new_index] = min(distance, min_distance_by_index.get(new_index, np.inf))
    conflicting_ids = [samples[index].id for index, distance in min_distance_by_index.items() if distance == np.inf]
    if conflicting_ids:
        quoted_ids = ", ".join(map(repr, conflicting_ids[:_MAX_IDS_IN_MESSAGE]))
        raise ConflictError(
            f"The calibration has {quoted_ids} already, with the scans of another soil. If they are new soils, give "
            "them unique ids. If they are rescans, check for mislabelled samples."
        )

    updates_by_id = {samples[index].id: samples[index] for index in min_distance_by_index}
    merged_samples = []
    for index, sample in enumerate(samples):
        if update := updates_by_id.get(sample.id):
            base_sample = base_samples[base_indices_by_id[sample.id][0]]
            sample = replace(
                sample, lab_values=base_sample.lab_values | update.lab_values, group=update.group or base_sample.group
            )
        if min_distance_by_index.get(index, np.inf) > _DISTANCE_TOLERANCE:
            merged_samples.append(sample)
    return merged_samples, list(updates_by_id)


def compute_pair_distances(model: Model, samples: Sequence[LabSample], pairs: list[tuple[int, int]]) -> list[float]:
    """Return the spectral distance of each pair of indices into `samples`, or infinity if they are different soils.

    A pair with a rejected sample cannot be compared, and gets the finite `_UNKNOWN_DISTANCE`.
    """
    if not pairs:
        return []
    checked_samples, accepted_samples = check_input_samples(model, [sample.scans for sample in samples])
    accepted_indices = [index for index, sample in enumerate(checked_samples) if sample.accepted_scans]
    row_by_index = {index: row for row, index in enumerate(accepted_indices)}
    valid_pairs = [pair for pair in pairs if all(index in row_by_index for index in pair)]
    if not accepted_samples or not valid_pairs:
        return [_UNKNOWN_DISTANCE] * len(pairs)
    original_rows, rescan_rows = np.array([[row_by_index[index] for index in pair] for pair in valid_pairs]).T
    distances = _compute_rescan_distances(
        compute_fingerprints(accepted_samples.reflectance), original_rows, rescan_rows
    )
    distance_by_pair = dict(zip(valid_pairs, distances.tolist(), strict=True))
    return [distance_by_pair.get(pair, _UNKNOWN_DISTANCE) for pair in pairs]


def _compute_rescan_distances(
    fingerprints: Float64Array, original_rows: IndexArray, rescan_rows: IndexArray
) -> Float64Array:
    """Return the (n_pairs,) distances between paired rows of `fingerprints`, (n_samples, n_features).

    The distance is infinite unless the original is among the rescan's nearest neighbours, either before or after the
    systematic offset is subtracted.
    """
    originals, rescans = fingerprints[original_rows], fingerprints[rescan_rows]
    candidates = np.delete(fingerprints, rescan_rows, axis=0)
    differences = rescans - originals
    distances = np.linalg.norm(differences, axis=1)
    has_many_pairs = len(rescan_rows) >= _MIN_PAIRS_FOR_OFFSET
    systematic_offset = np.median(differences, axis=0) if has_many_pairs else 0
    is_copy = distances < _DISTANCE_TOLERANCE
    is_same_soil = is_copy.copy()
    for queries in (rescans, rescans - systematic_offset):
        distances_to_original = np.linalg.norm(queries - originals, axis=1, keepdims=True)
        is_nearer = compute_pairwise_distances(queries, candidates) < distances_to_original - _DISTANCE_TOLERANCE
        is_same_soil |= is_nearer.sum(axis=1) <= _MAX_NEARER_SAMPLE_FRACTION * (len(candidates) - 1)
    if has_many_pairs and is_same_soil.mean() < _MIN_MATCHING_PAIR_FRACTION:
        is_same_soil = is_copy
    return np.where(is_same_soil, distances, np.inf)


def _group_indices_by_id(samples: Sequence[LabSample]) -> dict[str, list[int]]:
    indices_by_id = defaultdict(list)
    for index, sample in enumerate(samples):
        indices_by_id[sample.id].append(index)
    return indices_by_id
