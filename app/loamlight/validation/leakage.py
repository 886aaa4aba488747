"""Detecting data leakage: validation samples that depend on the calibration's training samples or on each other.

In this module, `all_samples` is the training samples followed by the validation samples.
"""

import numpy as np

from loamlight.calibration.duplicate_ids import compute_pair_distances
from loamlight.calibration.predictor import Predictor
from loamlight.calibration.record import CalibrationRecord
from loamlight.core.arrays import IndexArray
from loamlight.core.graphs import find_connected_components, find_equal_key_pairs
from loamlight.inference.input_validation import check_input_samples
from loamlight.lab.results import ExcludedSample, LabSample
from loamlight.models.model import Model
from loamlight.spectra.near_duplicates import cluster_near_duplicates
from loamlight.spectra.samples import compute_scan_digests

# The number of permutations is the maximum up to `_MAX_CLASSES_FOR_ALL_PERMUTATIONS` distinct rows of lab values, then
# falls in inverse proportion, which bounds time and memory.
_MAX_PERMUTATION_COUNT = 4000
_MAX_CLASSES_FOR_ALL_PERMUTATIONS = 200


def assign_independent_groups(
    predictor: Predictor, record: CalibrationRecord | None, validation_samples: list[LabSample]
) -> tuple[list[int | None], list[ExcludedSample]]:
    """Return each validation sample's group index, and the samples that are excluded as leakage.

    Samples in one group are not independent. The index is None for a sample that is a training sample of `record`, or
    is in a group with one.
    """
    training_samples = record.training_samples if record else []
    training_count = len(training_samples)
    all_samples = training_samples + validation_samples
    reason_by_index = dict.fromkeys(
        _find_reused_training_samples(predictor.model, all_samples, training_count),
        "It is one of the calibration's own soils.",
    )
    dependent_pairs = [
        *find_equal_key_pairs([sample.group for sample in all_samples]),
        # An id alone does not link to a training sample, because ids are reused for other soils.
        *find_equal_key_pairs([None] * training_count + [sample.id for sample in validation_samples]),
        *find_equal_key_pairs([min(compute_scan_digests(sample.scans), default=None) for sample in all_samples]),
        *_find_renamed_rescan_pairs(all_samples, training_count),
        *find_equal_key_pairs(_assign_near_duplicate_clusters(predictor, all_samples, training_count)),
    ]
    groups = find_connected_components(len(all_samples), dependent_pairs).tolist()
    training_id_by_group = {groups[index]: sample.id for index, sample in enumerate(training_samples)}
    validation_indices = range(training_count, len(all_samples))
    for index in validation_indices:
        if index not in reason_by_index and groups[index] in training_id_by_group:
            training_id = training_id_by_group[groups[index]]
            reason_by_index[index] = (
                f"It is a near-duplicate of the calibration's {training_id}, or in one group with it."
            )
    group_indices = [None if index in reason_by_index else groups[index] for index in validation_indices]
    excluded_samples: list[ExcludedSample] = [
        {"sample_id": all_samples[index].id, "reason": reason_by_index[index]} for index in sorted(reason_by_index)
    ]
    return group_indices, excluded_samples


def _find_reused_training_samples(model: Model, all_samples: list[LabSample], training_count: int) -> list[int]:
    """Return the indices of validation samples with a training sample's id and either its soil or a lab value of it."""
    training_index_by_id = {sample.id: index for index, sample in enumerate(all_samples[:training_count])}
    pairs = [
        (training_index_by_id[sample.id], index)
        for index, sample in enumerate(all_samples[training_count:], training_count)
        if sample.id in training_index_by_id
    ]
    reused_indices = []
    for (training_index, index), distance in zip(pairs, compute_pair_distances(model, all_samples, pairs), strict=True):
        training_lab_values = all_samples[training_index].lab_values
        has_equal_lab_value = not training_lab_values.items().isdisjoint(all_samples[index].lab_values.items())
        if distance < np.inf or has_equal_lab_value:
            reused_indices.append(index)
    return reused_indices


def _find_renamed_rescan_pairs(all_samples: list[LabSample], training_count: int) -> list[tuple[int, int]]:
    """Return index pairs that link samples with identical lab values, or none if chance explains the ties.

    This is a permutation test. Its statistic is the number of training samples that can be matched one-to-one with a
    validation sample of identical lab values. It must exceed the statistic of every random split into the two sets.
    """
    training_names = {name for sample in all_samples[:training_count] for name in sample.lab_values}
    validation_names = {name for sample in all_samples[training_count:] for name in sample.lab_values}
    common_names = sorted(training_names & validation_names)
    lab_rows = [tuple(map(sample.lab_values.get, common_names)) for sample in all_samples]
    # A row whose values are all missing or 0 matches no other.
    keys = [row if any(row) else None for row in lab_rows]
    class_indices = find_connected_components(len(keys), find_equal_key_pairs(keys))
    class_sizes = np.bincount(class_indices)

    def count_matches(training_counts: IndexArray) -> IndexArray:
        """Compute the statistic from the number of training samples in each class, (..., n_classes)."""
        return np.minimum(training_counts, class_sizes - training_counts).sum(axis=-1)

    observed_match_count = count_matches(np.bincount(class_indices[:training_count], minlength=len(class_sizes)))
    if not observed_match_count:
        return []
    permutation_count = min(
        _MAX_PERMUTATION_COUNT, _MAX_PERMUTATION_COUNT * _MAX_CLASSES_FOR_ALL_PERMUTATIONS // len(class_sizes)
    )
    # Under a random split, the training counts of the classes are multivariate hypergeometric.
    null_counts = np.random.default_rng(0).multivariate_hypergeometric(class_sizes, training_count, permutation_count)
    if observed_match_count <= count_matches(null_counts).max():
        return []
    return list(find_equal_key_pairs(keys))


def _assign_near_duplicate_clusters(
    predictor: Predictor, all_samples: list[LabSample], training_count: int
) -> list[int | None]:
    """Return each sample's near-duplicate cluster, or None for a rejected sample. Empty if all are rejected.

    Lab values are compared on the validation samples' properties, and preferably on those that training samples have.
    """
    training_samples, validation_samples = all_samples[:training_count], all_samples[training_count:]
    scans_by_sample = [sample.scans for sample in all_samples]
    if calibrator := predictor.calibrator:
        checked_samples, accepted_samples = check_input_samples(
            predictor.model, scans_by_sample, calibrator.wavelength_ranges, calibrator.standardize_scans
        )
    else:
        checked_samples, accepted_samples = check_input_samples(predictor.model, scans_by_sample)
    if not accepted_samples:
        return []
    accepted_indices = [index for index, sample in enumerate(checked_samples) if sample.accepted_scans]
    names = sorted({name for sample in validation_samples for name in sample.lab_values})
    if len(accepted_indices) > len(validation_samples):
        common_names = [name for name in names if any(name in sample.lab_values for sample in training_samples)]
        names = common_names or names
    lab_matrix = np.array(
        [[all_samples[index].lab_values.get(name, np.nan) for name in names] for index in accepted_indices]
    )
    clusters = cluster_near_duplicates(accepted_samples.reflectance, lab_matrix, is_strict=True).tolist()
    cluster_by_index = dict(zip(accepted_indices, clusters, strict=True))
    return [cluster_by_index.get(index) for index in range(len(all_samples))]
