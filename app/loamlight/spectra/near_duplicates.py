"""Detection of near-duplicates: samples of one soil, or too similar to validate each other, under different ids."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loamlight.core.arrays import Float32Array, Float64Array, IndexArray
from loamlight.core.graphs import find_connected_components, find_equal_key_pairs


class _DistanceLimits(NamedTuple):
    """The maximum distance between near-duplicates, as a fraction of the distance to their fifth neighbour."""

    with_similar_lab_values: float
    with_equal_lab_values: float


_DEFAULT_DISTANCE_LIMITS = _DistanceLimits(0.25, 0.5)
_STRICT_DISTANCE_LIMITS = _DistanceLimits(0.1, 0.1)
_FINGERPRINT_BIN_COUNT = 40
_NEIGHBOR_COUNT = 5
# In strict mode, ties count as duplicates only if fewer than this many are expected at random.
_MAX_EXPECTED_TIE_COUNT = 0.02
# The cost of the neighbour search is quadratic in the sample count.
_MAX_SEARCH_SAMPLE_COUNT = 30_000
# Lab values are similar if they differ by at most this many standard deviations.
_MAX_LAB_DIFFERENCE_STDS = 0.5
_MAX_TIE_GROUP_SIZE = 12


def compute_fingerprints(reflectance: Float32Array) -> Float64Array:
    """Return the standardised differences of absorbance between wide wavelength bins, as (spectra, features).

    They are insensitive to noise and to repacking the sample dish. Only the bands that every spectrum has are used.
    """
    common_reflectance = reflectance[:, ~np.isnan(reflectance).any(axis=0)]
    band_count = common_reflectance.shape[1]
    if band_count < 2:
        return np.zeros((len(reflectance), 1))
    absorbance = -np.log10(np.maximum(common_reflectance, 1e-3, dtype=np.float64))
    bins = np.array_split(absorbance, min(_FINGERPRINT_BIN_COUNT, band_count), axis=1)
    slopes = np.diff(np.column_stack([bin_values.mean(axis=1) for bin_values in bins]))
    slopes -= slopes.mean(axis=1, keepdims=True)
    slope_stds = slopes.std(axis=0)
    return (slopes - slopes.mean(axis=0)) / (slope_stds + 0.3 * slope_stds.mean() + 1e-12)


def compute_pairwise_distances(first_points: Float64Array, second_points: Float64Array) -> Float64Array:
    """Return the Euclidean distance between each row of `first_points` and each row of `second_points`."""
    # SciPy is imported on first use, which saves 0.3 s of start-up time in every command.
    from scipy.spatial.distance import cdist

    return cdist(first_points, second_points)


def cluster_near_duplicates(
    reflectance: Float32Array, lab_values: Float64Array, *, is_strict: bool = False
) -> IndexArray:
    """Return a cluster index for each sample. Near-duplicates have the same index.

    `lab_values` is (samples, properties), with NaN for a missing value. Rescans have identical lab values (a tie),
    however much a new lamp has changed their spectra. Split samples have similar lab values, and spectra that are
    much closer than those of different soils. Set `is_strict` where a false positive would discard a sample.
    """
    tie_groups = _group_equal_lab_values(lab_values)
    pairs: list[tuple[int, int]] = []
    if len(lab_values) <= _MAX_SEARCH_SAMPLE_COUNT:
        limits = _STRICT_DISTANCE_LIMITS if is_strict else _DEFAULT_DISTANCE_LIMITS
        pairs += _find_similar_pairs(compute_fingerprints(reflectance), lab_values, tie_groups, limits)
    if is_strict:
        are_ties_duplicates = _estimate_random_tie_count(lab_values) < _MAX_EXPECTED_TIE_COUNT
    else:
        are_ties_duplicates = _are_ties_significant(lab_values, tie_groups)
    if are_ties_duplicates:
        pairs += find_equal_key_pairs(tie_groups.tolist())
    return find_connected_components(len(lab_values), pairs)


def _group_equal_lab_values(lab_values: Float64Array) -> IndexArray:
    """Return a group index for each sample, equal for samples whose lab values are all equal.

    Rows of zeros, and values that more than `_MAX_TIE_GROUP_SIZE` samples have, are not evidence and are not grouped.
    """
    keys = [row.tobytes() if row.any() else None for row in np.nan_to_num(lab_values)]
    key_counts = Counter(keys)
    rare_keys = [key if key_counts[key] <= _MAX_TIE_GROUP_SIZE else None for key in keys]
    return find_connected_components(len(lab_values), find_equal_key_pairs(rare_keys))


def _are_ties_significant(lab_values: Float64Array, tie_groups: IndexArray) -> bool:
    """Return whether there are more ties than the rounding of independent lab values explains."""
    group_sizes = np.bincount(tie_groups)
    expected_tie_count = _estimate_random_tie_count(lab_values)
    # However coarse the rounding, random ties do not make nearly every group size a multiple of the same number.
    if len(group_sizes) > _NEIGHBOR_COUNT and any(
        np.mean(group_sizes % replicate_count == 0) >= 0.85 for replicate_count in range(2, _NEIGHBOR_COUNT + 1)
    ):
        return True
    tie_count = (group_sizes * (group_sizes - 1)).sum() / 2
    return bool(tie_count > 1.5 * expected_tie_count + 3 * np.sqrt(expected_tie_count))


def _estimate_random_tie_count(lab_values: Float64Array) -> float:
    """Return the expected number of pairs of independent samples whose lab values are all equal.

    Two normally distributed values, rounded to a step, are equal with probability step / (2 √π σ).
    """
    sample_count = len(lab_values)
    tie_probability = 1.0
    for column in lab_values.T:
        values = column[~np.isnan(column)]
        unique_values = np.unique(values)
        if len(values) > sample_count / 2 and len(unique_values) > 1:
            # For a skewed property, the estimate of σ from the interquartile range gives the higher probability.
            std = min(values.std(), np.ptp(np.percentile(values, [25, 75])) / 1.35) + 1e-12
            rounding_step = np.diff(unique_values).min()
            tie_probability *= min(1, rounding_step / (2 * np.sqrt(np.pi) * std))
    return tie_probability * sample_count * (sample_count - 1) / 2


def _find_similar_pairs(
    fingerprints: Float64Array, lab_values: Float64Array, tie_groups: IndexArray, limits: _DistanceLimits
) -> Iterator[tuple[int, int]]:
    """Return the index pairs of nearest neighbours whose distance is within `limits` and whose lab values agree."""
    from scipy.spatial import KDTree

    # The first neighbour of each row is the row itself.
    neighbor_ranks = range(1, min(_NEIGHBOR_COUNT, len(fingerprints) // 2) + 2)
    distances, neighbor_indices = KDTree(fingerprints).query(fingerprints, list(neighbor_ranks))
    # The radii are capped, so that isolated samples are not linked over long distances.
    radii = np.minimum(distances.max(axis=1), 2 * np.median(distances.max(axis=1)))
    relative_distances = distances / np.maximum(np.minimum(radii[:, None], radii[neighbor_indices]), 1e-6)

    lab_stds = np.sqrt(np.ma.masked_invalid(lab_values).var(axis=0).filled(0))
    lab_differences = np.abs(lab_values[:, None] - lab_values[neighbor_indices])
    # Negated, so that a missing lab value counts as similar.
    has_similar_values = ~(lab_differences > _MAX_LAB_DIFFERENCE_STDS * lab_stds).any(axis=2)
    has_equal_values = tie_groups[:, None] == tie_groups[neighbor_indices]
    is_split_sample = has_similar_values & (relative_distances < limits.with_similar_lab_values)
    is_rescan = has_equal_values & (relative_distances < limits.with_equal_lab_values)
    return ((row, int(neighbor_indices[row, rank])) for row, rank in np.argwhere(is_split_sample | is_rescan).tolist())
