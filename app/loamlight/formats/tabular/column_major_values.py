"""Parsing the wavelengths and values of a table with one column per sample."""

from collections.abc import Iterator
from itertools import chain, islice, pairwise
from operator import length_hint
from typing import NamedTuple

import numpy as np

from loamlight.core.arrays import Float32Array, Float64Array, to_float32_array
from loamlight.core.errors import LoamlightError
from loamlight.formats.axis import MAX_AXIS_VALUE, MIN_BAND_COUNT
from loamlight.formats.tabular.spectra_table import format_non_numeric_error
from loamlight.tables.cells import Cell, format_column_letters, get_cell_text
from loamlight.tables.numbers import MIN_WAVELENGTH_NM, parse_band_values, parse_wavelength_cells
from loamlight.tables.rows import CellBudget, NumberedRow

_CHUNK_CELLS = 2**16
# Longer cells are truncated to bound memory use.
_MAX_NUMBER_LENGTH = 60
# For the cell budget: the number of copies made of each value, and the minimum number of values that a row counts as.
_VALUE_COPY_COUNT = 5
_MIN_ROW_COST = 100


class SpectraBlock(NamedTuple):
    """One wavelength column and the value columns that follow it."""

    axis_values: list[float]
    values: Float32Array
    """Shape (value_column_count, band_count)."""
    errors: dict[int, str]
    """Error messages, by row index in `values`."""


def split_numeric_blocks(
    matrix: Float64Array | None, axis_columns: list[int], column_count: int
) -> list[SpectraBlock] | None:
    """Split `matrix` at `axis_columns`. Return None if the rows must be parsed by `read_spectra_blocks` instead."""
    if matrix is None or matrix.shape[1] != column_count:
        return None
    for axis_column in axis_columns:
        minimum = matrix[:, axis_column].min()
        maximum = matrix[:, axis_column].max()
        # Small numbers among large ones may have thousands separators.
        if not (MIN_WAVELENGTH_NM <= minimum <= maximum < MAX_AXIS_VALUE or 0 < minimum <= maximum < MIN_WAVELENGTH_NM):
            return None
    return [
        SpectraBlock(matrix[:, axis_column].tolist(), to_float32_array(matrix[:, axis_column + 1 : end_column].T), {})
        for axis_column, end_column in pairwise([*axis_columns, column_count])
    ]


def read_spectra_blocks(
    rows: Iterator[NumberedRow], axis_columns: list[int], column_count: int, budget: CellBudget
) -> list[SpectraBlock]:
    """Parse `rows` into one block per axis column, in chunks, because a cell takes 20 times the memory of its value."""
    row_numbers: list[int] = []
    axis_rows: list[list[Cell]] = []
    value_chunks = []
    # The row index and message of each column's first error. The key `column_count` represents all extra cells.
    first_errors: dict[int, tuple[int, str]] = {}
    row_cost = max(column_count, _MIN_ROW_COST)
    rows_per_chunk = max(1, _CHUNK_CELLS // row_cost)
    while chunk := list(islice(_iter_fixed_width_rows(rows, column_count), rows_per_chunk)):
        budget.reserve_values(_VALUE_COPY_COUNT * row_cost * len(chunk))
        values, invalid_indices = parse_band_values(list(chain.from_iterable(cells for _, cells, _ in chunk)))
        for invalid_index in invalid_indices:
            chunk_row, column = divmod(invalid_index, column_count)
            if column not in first_errors:
                row_number, cells, _ = chunk[chunk_row]
                message = format_non_numeric_error(cells[column], row_number, column)
                first_errors[column] = (len(row_numbers) + chunk_row, message)
        for row_index, (row_number, cells, has_extra_cells) in enumerate(chunk, len(row_numbers)):
            if has_extra_cells:
                first_errors.setdefault(column_count, (row_index, f"Row {row_number} has more cells than the header."))
            row_numbers.append(row_number)
            axis_rows.append(budget.reserve_cells([cells[column] for column in axis_columns]))
        value_chunks.append(values.reshape(-1, column_count))
    matrix = np.concatenate(value_chunks)

    blocks = []
    column_ranges = pairwise([*axis_columns, column_count])
    for (axis_column, end_column), axis_cells in zip(column_ranges, zip(*axis_rows, strict=True), strict=True):
        axis_values = _strip_footer(parse_wavelength_cells(axis_cells), row_numbers, axis_column)
        band_count = len(axis_values)
        errors = {column: message for column, (row_index, message) in first_errors.items() if row_index < band_count}
        if column_count in errors:
            raise LoamlightError(f"{errors[column_count]} Look for an extra separator.")
        block_errors = {
            column - axis_column - 1: message for column, message in errors.items() if axis_column < column < end_column
        }
        blocks.append(SpectraBlock(axis_values, matrix[:band_count, axis_column + 1 : end_column].T, block_errors))
    return blocks


def _iter_fixed_width_rows(rows: Iterator[NumberedRow], column_count: int) -> Iterator[tuple[int, list[Cell], bool]]:
    """Yield `(row_number, cells, has_extra_cells)`, with `cells` truncated or padded to `column_count`.

    A row with a single cell is a note, even if it is numeric, and is yielded as empty.
    """
    for row_number, row in rows:
        cells = row[:column_count] if len(row) > 1 else []
        if sum(map(length_hint, cells)) > _MAX_NUMBER_LENGTH * column_count:
            cells = [
                f"{cell[:_MAX_NUMBER_LENGTH]}…" if length_hint(cell) > _MAX_NUMBER_LENGTH else cell for cell in cells
            ]
        yield row_number, cells + [""] * (column_count - len(cells)), any(map(get_cell_text, row[column_count:]))


def _strip_footer(axis_values: list[float | None], row_numbers: list[int], axis_column: int) -> list[float]:
    """Return the `axis_values` before the first None. The footer after it may contain a few numbers.

    Raises `LoamlightError` if the axis continues after the gap.
    """
    band_count = axis_values.index(None) if None in axis_values else len(axis_values)
    if any(axis_values[band_count + 1 : band_count + 2]):
        raise LoamlightError(
            f"Row {row_numbers[band_count]} has no wavelength in column {format_column_letters(axis_column)}. "
            "Correct or delete it."
        )
    if len([*filter(None, axis_values[band_count:])]) >= MIN_BAND_COUNT:
        raise LoamlightError(
            f"The wavelengths end at row {row_numbers[band_count]} and start again below it. Use one table per file."
        )
    return [*filter(None, axis_values[:band_count])]
