"""In-memory training data: spectra on the model's grid, with their labels."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loamlight.core.arrays import BoolArray, Float32Array, Float64Array, IndexArray
from loamlight.models.manifest import PropertySpec, TrainingSourceSummary
from loamlight.soil.fitted_scale import to_fitted_scale
from loamlight.spectra.grid import Grid


@dataclass(frozen=True)
class LibraryRows:
    """The training or test rows of a library. Each array has one entry per row on its first axis."""

    reflectance: Float32Array
    """(rows, bands). NaN marks a missing band."""
    labels: Float64Array
    """(rows, properties), in lab units. NaN marks a value that was not measured."""
    groups: IndexArray
    """Group indices, assigned in random order so that `groups % n` gives n random folds."""
    is_topsoil: BoolArray
    table_indices: IndexArray
    """Each row's index into `SpectralLibrary.sources`."""

    def __len__(self) -> int:
        return len(self.reflectance)

    def __getitem__(self, mask: BoolArray) -> "LibraryRows":
        """Return the rows in `mask`, with their groups renumbered consecutively from 0."""
        _, groups = np.unique(self.groups[mask], return_inverse=True)
        return LibraryRows(
            self.reflectance[mask], self.labels[mask], groups, self.is_topsoil[mask], self.table_indices[mask]
        )


@dataclass(frozen=True)
class SpectralLibrary:
    """Labelled spectra from one or more tables, split into training and test rows."""

    grid: Grid
    properties: dict[str, PropertySpec]
    train: LibraryRows
    test: LibraryRows
    split_description: str
    """How the test rows were selected, for logs and reports."""
    sources: list[TrainingSourceSummary]
    moist_table_indices: frozenset[int] = frozenset()
    """Indices of the `sources` whose soils were not air-dry."""

    @cached_property
    def lab_names(self) -> list[str]:
        """The labs, by descending number of training rows. The first lab's rows are the main library."""
        row_counts = Counter[str]()
        for source in self.sources:
            row_counts[source.lab] += source.rows
        return [lab_name for lab_name, _ in row_counts.most_common()]

    def get_lab_indices(self, rows: LibraryRows) -> IndexArray:
        """Return each row's index into `lab_names`."""
        return np.array([self.lab_names.index(source.lab) for source in self.sources])[rows.table_indices]

    def transform_labels(self, rows: LibraryRows) -> Float64Array:
        """Return the labels of `rows` on the fitted scale, which is the square root for skewed properties."""
        is_skewed = [spec.skewed for spec in self.properties.values()]
        return to_fitted_scale(rows.labels, is_skewed)


@dataclass(frozen=True)
class MoisturePairs:
    """Paired reflectance of shape (pairs, bands): each row of `dry` is the same soil as that row of `moist`."""

    dry: Float32Array
    moist: Float32Array
    soil_indices: IndexArray
    """Each pair's soil. A soil has one pair per moist scan."""
    source_row_indices: IndexArray
    """Each moist scan's row index in its `DataSource`."""
