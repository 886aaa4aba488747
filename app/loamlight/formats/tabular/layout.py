"""Detecting the layout of a table of spectra from the position of its spectral axis."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from loamlight.core.errors import LoamlightError
from loamlight.formats.axis import (
    AXIS_HEADER_PATTERN,
    MAX_WAVELENGTH_UM,
    MIN_AXIS_RANGE_NM,
    MIN_BAND_COUNT,
    find_band_columns,
    is_spectral_axis,
)
from loamlight.spectra.scan import TableLayoutName
from loamlight.tables.cells import Cell, find_id_column, get_cell_text
from loamlight.tables.numbers import parse_band_values, parse_wavelength_cells
from loamlight.tables.rows import NumberedRow

_MAX_PREAMBLE_ROWS = 100
# In a column-major table, the wavelengths are in one of this many leading columns.
_AXIS_SEARCH_COLUMN_COUNT = 3
_MIN_LONG_FORMAT_COLUMNS = 3
_MAX_LONG_FORMAT_COLUMNS = 50
_VALUE_HEADER_PATTERN = re.compile(r"\W*(refl|absorb|abs\b|values?\b|r\b|y\b|intensity|measurement)", re.I)


class NoSpectraError(LoamlightError):
    """A table has no spectral axis or no values."""

    def __init__(self) -> None:
        super().__init__(
            "No spectra were found. Loamlight reads instruments' files, and tables with a header row or a column of at "
            f"least {MIN_BAND_COUNT} wavelengths."
        )


@dataclass(frozen=True)
class DetectedLayout:
    """A table's layout, with the rows that were consumed to detect it. Columns are zero-based indices."""

    name: TableLayoutName
    header_rows: list[NumberedRow]
    """The rows above the data. Except in a column-major table, the last one holds the column names."""
    lookahead_rows: list[NumberedRow]
    """The data rows that were consumed."""
    band_columns: dict[int, float] = field(default_factory=dict)
    """Axis values by column. Row-major tables only."""
    axis_column: int | None = None
    """Column-major and long-format tables only. None if the table has no wavelengths."""
    id_column: int = 0
    """Long-format tables only."""
    value_column: int = 0
    """Long-format tables only."""


def detect_layout(rows: Iterator[NumberedRow], requested_layout: TableLayoutName | None) -> DetectedLayout:
    """Detect the layout, consuming only as many `rows` as necessary. Raises `NoSpectraError` if none matches."""
    detectors = (
        ("row-a-value", _detect_long_format),
        ("row-a-sample", _detect_row_major),
        ("column-a-sample", _detect_column_major),
    )
    buffered_rows = list(islice(rows, MIN_BAND_COUNT + 1))
    for row_index in range(_MAX_PREAMBLE_ROWS + 1):
        if row_index == len(buffered_rows):
            break
        for layout_name, detector in detectors:
            if requested_layout not in (None, layout_name):
                continue
            if layout := detector(buffered_rows, row_index, is_requested=bool(requested_layout)):
                return layout
        buffered_rows += islice(rows, 1)
    # Fall back to a single column of values without wavelengths.
    data_start = next((index for index, row in enumerate(buffered_rows) if _is_single_number(row)), len(buffered_rows))
    data_rows = buffered_rows[data_start:]
    if len(data_rows) >= MIN_BAND_COUNT and all(map(_is_single_number, data_rows)):
        return DetectedLayout("column-a-sample", buffered_rows[:data_start], data_rows)
    raise NoSpectraError


def parse_column_wavelengths(rows: list[NumberedRow], column: int) -> list[float | None]:
    """Parse `column` as wavelengths. The result is None for a row that has no cell after `column`."""
    return parse_wavelength_cells([cells[column] if len(cells) > column + 1 else "" for _, cells in rows])


def is_axis_column(rows: list[NumberedRow], column: int) -> bool:
    """Return whether `column` holds a spectral axis that starts in the first of `rows`."""
    return (
        len(rows) >= MIN_BAND_COUNT
        and bool(parse_column_wavelengths(rows[:1], column)[0])
        and is_spectral_axis([*filter(None, parse_column_wavelengths(rows, column))])
    )


def _detect_row_major(rows: list[NumberedRow], header_index: int, *, is_requested: bool) -> DetectedLayout | None:
    _, header = rows[header_index]
    band_columns = find_band_columns(header)
    if not band_columns:
        return None
    data_rows = rows[header_index + 1 :]
    # Sample numbers in the header of a column-major table can resemble wavelengths.
    minimum = min(band_columns.values())
    has_narrow_range = minimum > MAX_WAVELENGTH_UM and minimum > max(band_columns.values()) - MIN_AXIS_RANGE_NM
    if (
        not is_requested
        and (has_narrow_range or AXIS_HEADER_PATTERN.match(get_cell_text(header[0])))
        and is_axis_column(data_rows, 0)
    ):
        return None
    return DetectedLayout("row-a-sample", rows[: header_index + 1], data_rows, band_columns)


def _detect_column_major(rows: list[NumberedRow], data_start: int, *, is_requested: bool) -> DetectedLayout | None:
    data_rows = rows[data_start : data_start + MIN_BAND_COUNT]
    for column in range(_AXIS_SEARCH_COLUMN_COUNT):
        if is_axis_column(data_rows, column):
            # R may also write the wavelengths as row names, which duplicates the column.
            wavelengths = parse_column_wavelengths(data_rows, column)
            is_duplicated = parse_column_wavelengths(data_rows, column + 1) == wavelengths
            axis_column = column + 1 if is_duplicated else column
            return DetectedLayout("column-a-sample", rows[:data_start], rows[data_start:], axis_column=axis_column)
    return None


def _detect_long_format(rows: list[NumberedRow], header_index: int, *, is_requested: bool) -> DetectedLayout | None:
    _, header_cells = rows[header_index]
    if not _MIN_LONG_FORMAT_COLUMNS <= len(header_cells) <= _MAX_LONG_FORMAT_COLUMNS:
        return None
    header = [*map(get_cell_text, header_cells)]
    data_rows = rows[header_index + 1 :]
    if data_rows and _is_unit_row(data_rows[0]):
        del data_rows[0]
    axis_column = next((column for column, name in enumerate(header) if AXIS_HEADER_PATTERN.match(name)), None)
    value_column = next((column for column, name in enumerate(header) if _VALUE_HEADER_PATTERN.match(name)), None)
    if axis_column is None or (value_column is None and not is_requested):
        return None
    if not data_rows or any(len(cells) < len(header) for _, cells in data_rows):
        return None
    metadata_columns = [column for column in range(len(header)) if column not in (axis_column, value_column)]
    if value_column is None:
        value_column = metadata_columns.pop()
    id_header_index = find_id_column([header[column] for column in metadata_columns])
    id_column = metadata_columns[id_header_index or 0]
    ids = [get_cell_text(cells[id_column]) for _, cells in data_rows]
    axis_texts = [get_cell_text(cells[axis_column]) for _, cells in data_rows]
    # In a table of one spectrum, `Sample` may hold counts and a column of zeros the dark current. So the wavelengths
    # must repeat, or the id must be constant and either non-numeric or in a column with an id header.
    has_repeated_wavelengths = len(set(axis_texts)) < len(axis_texts)
    has_constant_id = len(set(ids)) == 1 and (id_header_index is not None or not _is_numeric(ids[0]))
    if (is_requested or has_repeated_wavelengths or has_constant_id) and all(parse_wavelength_cells(axis_texts)):
        return DetectedLayout(
            "row-a-value",
            rows[: header_index + 1],
            data_rows,
            axis_column=axis_column,
            id_column=id_column,
            value_column=value_column,
        )
    return None


def _is_unit_row(row: NumberedRow) -> bool:
    """Return whether no cell of `row` resembles a wavelength or a decimal value."""
    _, cells = row
    return not any(re.search(r"\d{3}|\d[.,]\d", get_cell_text(cell)) for cell in cells)


def _is_single_number(row: NumberedRow) -> bool:
    _, cells = row
    non_empty_cells = [*filter(get_cell_text, cells)]
    return len(non_empty_cells) == 1 and _is_numeric(non_empty_cells[0])


def _is_numeric(cell: Cell) -> bool:
    """Return whether `cell` is a number or a missing value."""
    _, invalid_indices = parse_band_values([cell])
    return not invalid_indices
