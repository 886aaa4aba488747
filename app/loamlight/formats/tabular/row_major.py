"""Reader for tables with one row per sample."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from loamlight.core.arrays import Float32Array
from loamlight.core.errors import LoamlightError
from loamlight.formats.axis import convert_to_wavelength_grid, infer_axis_unit
from loamlight.formats.tabular.layout import DetectedLayout, NoSpectraError
from loamlight.formats.tabular.spectra_table import (
    NamedColumns,
    SpectraTable,
    format_non_numeric_error,
    format_preamble,
)
from loamlight.spectra.scan import AxisUnit
from loamlight.tables.cells import Cell, get_cell_text
from loamlight.tables.numbers import parse_band_values, parse_wavelength_cells
from loamlight.tables.rows import CellBudget, NumberedRow

_CHUNK_ROWS = 256
# A footer is identified only at the end of the table, so this many rows beyond `max_spectra` are read.
_MAX_FOOTER_ROWS = 100
# The cell budget counts in float32 values.
_BYTES_PER_VALUE = 4


class _ParsedRows(NamedTuple):
    """The data rows, with one list item per spectrum. The bands are in column order."""

    spectra: list[Float32Array]
    metadata_columns: NamedColumns
    locations: list[str]
    errors: dict[int, str]


def read_row_major_table(
    layout: DetectedLayout, rows: Iterator[NumberedRow], axis_unit: AxisUnit | None, budget: CellBudget
) -> SpectraTable:
    """Read one spectrum per row. A malformed row is recorded in the table's `errors`."""
    _, header = layout.header_rows[-1]
    band_columns = list(layout.band_columns)
    first_row = next(rows, None)
    if first_row is None:
        raise LoamlightError("The table has a header of wavelengths and no spectra under it.")
    if _has_row_names(header, first_row):
        header = ["", *header]
        band_columns = [column + 1 for column in band_columns]
    budget.limits.enforce("max_bands", len(band_columns))
    spectra, metadata_columns, locations, errors = _parse_rows(chain([first_row], rows), header, band_columns, budget)
    preamble = format_preamble(layout.header_rows[:-1])
    axis_header = " ".join(get_cell_text(header[column]) for column in (0, band_columns[0]))
    axis_values = [*layout.band_columns.values()]
    axis_unit = axis_unit or infer_axis_unit(axis_values, f"{preamble} {axis_header}")
    # Replace the spectra in chunks, to avoid a second copy of the whole table.
    for start in range(0, len(spectra), _CHUNK_ROWS):
        grid, chunk = convert_to_wavelength_grid(axis_values, np.array(spectra[start : start + _CHUNK_ROWS]), axis_unit)
        spectra[start : start + _CHUNK_ROWS] = chunk
    return SpectraTable(grid, spectra, metadata_columns, locations, errors, preamble, axis_unit)


def _parse_rows(
    rows: Iterator[NumberedRow], header: list[Cell], band_columns: list[int], budget: CellBudget
) -> _ParsedRows:
    """Parse the data rows, skipping repeated headers and the footer. Raises `NoSpectraError` if no rows remain."""
    band_count = len(band_columns)
    first_band_column, last_band_column = band_columns[0], band_columns[-1]
    is_contiguous = last_band_column - first_band_column + 1 == band_count
    other_columns = sorted(set(range(len(header))).difference(band_columns))
    column_names = [get_cell_text(header[column]) for column in other_columns]
    # Each result's metadata repeats the column names.
    row_cost = band_count + sum(map(len, column_names)) // _BYTES_PER_VALUE
    missing_spectrum = np.full(band_count, np.nan, np.float32)
    spectra: list[Float32Array] = []
    metadata_rows = []
    locations = []
    errors = {}
    footer_start = 0
    for row_number, cells in rows:
        if cells == header:
            continue
        if is_contiguous:
            band_cells = cells[first_band_column : last_band_column + 1]
        else:
            band_cells = [cells[column] for column in band_columns[: bisect_left(band_columns, len(cells))]]
        values, invalid_indices = parse_band_values(band_cells)
        # Short rows without numbers are a footer only if no spectrum follows them.
        if len(cells) >= len(header) / 2 or not np.isnan(values).all():
            footer_start = len(spectra) + 1
        if len(cells) <= last_band_column or any(map(get_cell_text, cells[len(header) :])):
            errors[len(spectra)] = (
                f"Row {row_number} has {len(cells)} cells and the header has {len(header)}, so its values cannot be "
                "matched to wavelengths. Look for a truncated line or an extra separator."
            )
        elif invalid_indices:
            invalid_column = band_columns[invalid_indices[0]]
            errors[len(spectra)] = format_non_numeric_error(cells[invalid_column], row_number, invalid_column)
        spectra.append(values if len(values) == band_count else missing_spectrum)
        metadata_cells = [cells[column] if column < len(cells) else "" for column in other_columns]
        metadata_rows.append(budget.reserve_cells(metadata_cells))
        budget.reserve_values(row_cost)
        budget.limits.enforce("max_spectra", len(spectra) - _MAX_FOOTER_ROWS)
        locations.append(f"row {row_number}")
    if not footer_start:
        raise NoSpectraError
    del spectra[footer_start:], metadata_rows[footer_start:], locations[footer_start:]
    errors = {index: message for index, message in errors.items() if index < footer_start}
    metadata_columns = [(name, [row[index] for row in metadata_rows]) for index, name in enumerate(column_names)]
    return _ParsedRows(spectra, metadata_columns, locations, errors)


def _has_row_names(header: list[Cell], first_row: NumberedRow) -> bool:
    """Return whether the rows start with R's row names, for which R writes no header cell.

    An id that contains the delimiter also produces one extra cell, and must not match.
    """
    _, cells = first_row
    if len(cells) != len(header) + 1 or not get_cell_text(cells[-1]):
        return False
    row_name = get_cell_text(cells[0])
    if row_name == "1":
        return True
    has_leading_wavelength = parse_wavelength_cells(header[:1])[0] is not None
    return has_leading_wavelength and not re.fullmatch(r"-?\d*[.,]\d+", row_name)
