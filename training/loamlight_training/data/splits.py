"""Row grouping and train/test splits. A computed split never divides a group."""

import logging
from collections.abc import Sequence

import numpy as np

from loamlight.core.arrays import BoolArray, Float64Array, IndexArray
from loamlight.core.errors import LoamlightError
from loamlight.core.graphs import find_connected_components, find_equal_key_pairs
from loamlight.lab.headings import matches_header
from loamlight.lab.vocabulary import GROUP_HEADER_PATTERN
from loamlight.tables.cells import find_id_column
from loamlight_training.data.labels import MIN_LABEL_COUNT
from loamlight_training.data.sources.source import DataSource

logger = logging.getLogger("loamlight.training")


STRATUM_SIZES = {"2:1": 3, "gradient": 4}
"""Groups per stratum, for each stratified split method. One group of each stratum goes to the test set."""

_TEST_FRACTION = 0.2
_IS_TEST_BY_SPLIT_VALUE = {
    "train": False,
    "training": False,
    "cal": False,
    "calibration": False,
    "test": True,
    "testing": True,
}


def assign_groups(source: DataSource, seed: int, duplicate_clusters: Sequence[int | None] = ()) -> IndexArray:
    """Return a group index for each row, with the groups numbered in random order.

    Rows are in one group if they have the same value in the group column or, lacking a value there, the same sample id.
    Rows with the same index in `duplicate_clusters` are also in one group.
    """
    column_names = source.column_names
    empty_column = [""] * len(source.scans)
    group_ids = source.get_column("group")
    if not group_ids:
        group_column_name = next((name for name in column_names if matches_header(GROUP_HEADER_PATTERN, name)), "")
        group_ids = source.get_column(group_column_name) if group_column_name else None
    id_column_index = find_id_column(column_names)
    sample_ids = None if id_column_index is None else source.get_column(column_names[id_column_index])

    keys: list[str | None] = []
    for group_id, sample_id in zip(group_ids or empty_column, sample_ids or empty_column, strict=True):
        # The prefixes keep a group id distinct from an equal sample id.
        if group_id:
            keys.append(f"g{group_id}")
        else:
            keys.append(f"s{sample_id}" if sample_id else None)
    edges = [*find_equal_key_pairs(keys), *find_equal_key_pairs(duplicate_clusters)]
    component_indices = find_connected_components(len(keys), edges)
    return np.random.default_rng(seed).permutation(component_indices.max(initial=0) + 1)[component_indices]


def split_by_group(groups: IndexArray) -> BoolArray:
    """Return a test mask for `_TEST_FRACTION` of the groups, reduced to leave `MIN_LABEL_COUNT` training groups."""
    group_count = int(groups.max()) + 1
    test_group_count = min(round(_TEST_FRACTION * group_count), max(0, group_count - MIN_LABEL_COUNT))
    return groups < test_group_count


def split_by_column(source: DataSource, column_name: str, groups: IndexArray) -> BoolArray:
    """Return the test mask that a column defines, and log a warning if it divides any group.

    Raises `LoamlightError` if the column is missing, or has a value that means neither train nor test.
    """
    split_values = source.get_column(column_name)
    if split_values is None:
        raise LoamlightError(
            f"The split must be grouped, 2:1, gradient or a column's name, and there is no column {column_name!r}."
        )
    for value, location in zip(split_values, source.locations, strict=True):
        if value.lower() not in _IS_TEST_BY_SPLIT_VALUE:
            raise LoamlightError(f"In {location}, `{column_name}` is {value[:40]!r}. It must be train or test.")
    is_test = np.array([_IS_TEST_BY_SPLIT_VALUE[value.lower()] for value in split_values])
    if divided_group_count := len(np.intersect1d(groups[is_test], groups[~is_test])):
        logger.warning(
            "%d groups have both training and test rows in the table's split, so the test metrics will be optimistic.",
            divided_group_count,
        )
    return is_test


def split_stratified(split_method: str, groups: IndexArray, labels: Float64Array, seed: int) -> BoolArray:
    """Sort the groups by their mean label, and return a test mask with one group from each stratum.

    `gradient` takes the second group of every four, so that both extremes are training data. `2:1` takes a random
    group of every three.
    """
    has_label = ~np.isnan(labels)
    label_counts = np.bincount(groups[has_label])
    label_sums = np.bincount(groups[has_label], labels[has_label])
    labeled_groups = np.flatnonzero(label_counts)
    group_means = label_sums[labeled_groups] / label_counts[labeled_groups]
    sorted_groups = labeled_groups[np.argsort(group_means, kind="stable")]
    stratum_size = STRATUM_SIZES[split_method]
    stratum_starts = np.arange(0, len(sorted_groups) - stratum_size + 1, stratum_size)
    offsets = (
        np.random.default_rng(seed).integers(stratum_size, size=len(stratum_starts)) if split_method == "2:1" else 1
    )
    return np.isin(groups, sorted_groups[stratum_starts + offsets])
