"""Reader for tables with one column per sample.

The wavelengths are in one shared column, in one column per sample (as Cary instruments write them), or absent.
"""

import re
from collections.abc import Iterator

import numpy as np

from loamlight.core.arrays import Float64Array
from loamlight.core.errors import LoamlightError
from loamlight.formats.axis import (
    AXIS_HEADER_PATTERN,
    MIN_BAND_COUNT,
    convert_to_wavelength_grid,
    infer_axis_unit,
    infer_wavelengths_from_band_count,
)
from loamlight.formats.tabular.column_major_values import SpectraBlock, read_spectra_blocks, split_numeric_blocks
from loamlight.formats.tabular.layout import DetectedLayout, NoSpectraError, is_axis_column
from loamlight.formats.tabular.spectra_table import VALUE_LABEL_COLUMN, NamedColumns, SpectraTable, format_preamble
from loamlight.spectra.scan import AxisUnit
from loamlight.tables.cells import find_id_column, format_column_letters, get_cell_text
from loamlight.tables.numbers import parse_band_values
from loamlight.tables.rows import CellBudget, NumberedRow, collect_rows

VALUE_LABEL_PATTERN = re.compile(
    r"\W{0,3}(reflectance|reflection|refl?|absorbance|abs|percent|values?|r|y|f\(r|k-?m|kubelka\W?munk|counts?|log\W*1/r)?"
    r"\W{0,4}(percent|a\.?u)?\W{0,3}",
    re.IGNORECASE,
)
"""Matches a label that names the measured quantity, such as '%R', rather than a sample."""

_MAX_HEADER_ROWS = 30
# Pads a header row that is shorter than the data rows, to distinguish absent cells from empty cells.
_ABSENT_CELL = "\0"


def read_column_major_tables(
    layout: DetectedLayout,
    rows: Iterator[NumberedRow],
    axis_unit: AxisUnit | None,
    matrix: Float64Array | None,
    budget: CellBudget,
) -> list[SpectraTable]:
    """Read one table per wavelength column. `matrix` holds the parsed `rows` if they are all numeric."""
    if layout.axis_column is None:
        return [_read_values_only_table(collect_rows(rows, budget), layout.header_rows)]
    first_axis_column = layout.axis_column
    lookahead_rows = layout.lookahead_rows[:MIN_BAND_COUNT]
    column_count = max(len(cells) for _, cells in lookahead_rows)
    header_rows = _extract_header_rows(layout.header_rows, first_axis_column, column_count)
    axis_columns = _find_axis_columns(header_rows, lookahead_rows, first_axis_column, column_count)
    column_count = max([column_count, *map(len, header_rows)])
    budget.limits.enforce("max_spectra", column_count // 2 - first_axis_column)
    blocks = split_numeric_blocks(matrix, axis_columns, column_count)
    if not blocks:
        blocks = read_spectra_blocks(rows, axis_columns, column_count, budget)
    return [
        _build_table(layout, header_rows, block, axis_column, axis_unit)
        for block, axis_column in zip(blocks, axis_columns, strict=True)
    ]


def _find_axis_columns(
    header_rows: list[list[str]], rows: list[NumberedRow], first_axis_column: int, column_count: int
) -> list[int]:
    """Return the indices of all wavelength columns.

    A column after the first must have an axis header, or repeat the first column's wavelength in the second row.
    """
    _, second_row = rows[1]
    axis_columns = [first_axis_column]
    for column in range(first_axis_column + 2, column_count - 1):
        has_axis_header = any(AXIS_HEADER_PATTERN.match(texts[column]) for texts in header_rows)
        is_candidate = has_axis_header or second_row[column : column + 1] == [second_row[first_axis_column]]
        if is_candidate and is_axis_column(rows, column):
            axis_columns.append(column)
    return axis_columns


def _read_values_only_table(rows: list[NumberedRow], preamble_rows: list[NumberedRow]) -> SpectraTable:
    """Read a single spectrum that has one value per row and no wavelengths."""
    value_cells = []
    for _, cells in rows:
        non_empty_cells = [*filter(get_cell_text, cells)]
        # The non-numeric placeholder makes a row with several cells invalid.
        value_cells.append(non_empty_cells[0] if len(non_empty_cells) == 1 else "?")
    values, invalid_indices = parse_band_values(value_cells)
    if invalid_indices:
        row_number, _ = rows[invalid_indices[0]]
        raise LoamlightError(f"Row {row_number} is not a single number, as the rows above it are. Correct it.")
    wavelengths_nm = infer_wavelengths_from_band_count(len(rows), "The file has one value per line")
    grid, spectra = convert_to_wavelength_grid(wavelengths_nm, values[None], "nm")
    return SpectraTable(grid, spectra, [], ["column A"], preamble=format_preamble(preamble_rows))


def _extract_header_rows(leading_rows: list[NumberedRow], axis_column: int, column_count: int) -> list[list[str]]:
    """Return the header rows directly above the data, padded to `column_count` cells.

    The search runs upwards and stops at a title or, in a table of one spectrum, at a remark.
    """
    value_column_count = column_count - axis_column - 1
    header_rows: list[list[str]] = []
    for _, cells in reversed(leading_rows[-_MAX_HEADER_ROWS:]):
        texts = [*map(get_cell_text, cells)]
        has_axis_header = any(map(AXIS_HEADER_PATTERN.match, texts[axis_column : axis_column + 1]))
        if (
            len(texts) == column_count - 1
            and len(leading_rows) == 1
            and not has_axis_header
            and not re.search(r"[<>:=]|data", texts[0], re.I)
        ):
            # R writes no header cell above its row names.
            texts = ["", *texts]
        elif len(texts) > column_count and has_axis_header:
            # The delimiter is a space, and the last column name also contains spaces.
            texts[column_count - 1 :] = [" ".join(texts[column_count - 1 :]).strip()]
        is_title = not any(texts[1:]) and value_column_count > 1 and not has_axis_header
        is_remark = (
            value_column_count == 1 and header_rows and not has_axis_header and find_id_column(texts[:1]) is None
        )
        if len(texts) < 2 or is_title or is_remark:
            break
        padding = _ABSENT_CELL if has_axis_header else ""
        header_rows.append(texts + [padding] * (column_count - len(texts)))
    return header_rows[::-1]


def _build_table(
    layout: DetectedLayout,
    header_rows: list[list[str]],
    block: SpectraBlock,
    axis_column: int,
    axis_unit: AxisUnit | None,
) -> SpectraTable:
    first_value_column = axis_column + 1
    end_column = first_value_column + len(block.values)
    is_empty = [np.isnan(values).all() for values in block.values]
    header_rows = [texts + [_ABSENT_CELL] * (end_column - len(texts)) for texts in header_rows]
    if any(
        not is_empty[index] and text == _ABSENT_CELL
        for texts in header_rows
        for index, text in enumerate(texts[first_value_column:end_column])
    ):
        raise LoamlightError(
            f"The rows have up to {end_column} cells, which is more than the header. Look for an extra separator."
        )
    header_rows = [[text.strip(_ABSENT_CELL) for text in texts] for texts in header_rows]
    # A column with text but no numbers holds remarks and is skipped. An empty column with a name is a missing scan.
    spectrum_indices = [
        index
        for index in range(len(block.values))
        if not is_empty[index]
        or (index not in block.errors and any(texts[first_value_column + index] for texts in header_rows))
    ]
    if not spectrum_indices:
        raise NoSpectraError
    value_columns = [first_value_column + index for index in spectrum_indices]
    preamble = format_preamble(layout.header_rows)
    axis_headers = (texts[axis_column] for texts in header_rows if AXIS_HEADER_PATTERN.match(texts[axis_column]))
    axis_unit = axis_unit or infer_axis_unit(block.axis_values, next(axis_headers, preamble))
    grid, spectra = convert_to_wavelength_grid(block.axis_values, block.values[spectrum_indices], axis_unit)
    return SpectraTable(
        grid,
        spectra,
        metadata_columns=_build_metadata_columns(header_rows, axis_column, value_columns),
        locations=[f"column {format_column_letters(column)}" for column in value_columns],
        errors={row: block.errors[index] for row, index in enumerate(spectrum_indices) if index in block.errors},
        preamble=preamble,
        axis_unit=axis_unit,
    )


def _build_metadata_columns(header_rows: list[list[str]], axis_column: int, value_columns: list[int]) -> NamedColumns:
    """Transpose each header row into a metadata column. Rows of quantity labels merge into `VALUE_LABEL_COLUMN`."""
    metadata_columns: NamedColumns = []
    value_labels = [""] * len(value_columns)
    for texts in header_rows:
        column_name = texts[axis_column]
        cells = [texts[column] for column in value_columns]
        if len(value_columns) == 1 and column_name and not cells[0] and not AXIS_HEADER_PATTERN.match(column_name):
            # Cary instruments write the sample name above the wavelength column.
            cells = [column_name]
            column_name = "name"
        if all(map(VALUE_LABEL_PATTERN.fullmatch, cells)):
            value_labels = [f"{label} {cell}".strip() for label, cell in zip(value_labels, cells, strict=True)]
        elif not column_name or AXIS_HEADER_PATTERN.match(column_name):
            metadata_columns.append(("id", cells))
        else:
            metadata_columns.append((column_name, cells))
    return [*metadata_columns, (VALUE_LABEL_COLUMN, value_labels)]
