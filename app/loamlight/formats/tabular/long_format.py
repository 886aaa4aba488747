"""Reader for long-format tables, in which each row has an id, a wavelength and a value."""

from collections import Counter, defaultdict
from itertools import groupby

from loamlight.core.errors import LoamlightError
from loamlight.formats.axis import convert_to_wavelength_grid, infer_axis_unit
from loamlight.formats.tabular.layout import DetectedLayout
from loamlight.formats.tabular.spectra_table import (
    VALUE_LABEL_COLUMN,
    SpectraTable,
    format_non_numeric_error,
    format_preamble,
)
from loamlight.spectra.scan import AxisUnit
from loamlight.tables.cells import get_cell_text, is_summary_label
from loamlight.tables.numbers import parse_band_values, parse_wavelength_cells
from loamlight.tables.rows import NumberedRow


def read_long_format_tables(
    layout: DetectedLayout, rows: list[NumberedRow], axis_unit: AxisUnit | None
) -> list[SpectraTable]:
    """Read one table per run of spectra with the same wavelengths. Metadata comes from each spectrum's first row."""
    _, header_cells = layout.header_rows[-1]
    header = [*map(get_cell_text, header_cells)]
    preamble = format_preamble(layout.header_rows[:-1])
    id_column = layout.id_column
    axis_column = layout.axis_column or 0
    value_column = layout.value_column
    rows = [(number, cells) for number, cells in rows if cells != header_cells and not is_summary_label(cells[0])]
    _validate_row_lengths(rows, len(header))
    axis_values = _parse_axis_column(rows, axis_column)
    values, invalid_indices = parse_band_values([cells[value_column] for _, cells in rows])
    errors_by_row = {}
    for row_index in invalid_indices:
        row_number, cells = rows[row_index]
        errors_by_row[row_index] = format_non_numeric_error(cells[value_column], row_number, value_column)
    other_columns = [column for column in range(len(header)) if column not in (id_column, axis_column, value_column)]
    row_groups = _group_rows_by_spectrum([get_cell_text(cells[id_column]) for _, cells in rows], axis_values)
    tables = []
    for table_axis, run in groupby(row_groups, lambda row_indices: [axis_values[index] for index in row_indices]):
        table_row_groups = list(run)
        first_rows = [rows[row_indices[0]] for row_indices in table_row_groups]
        metadata_columns = [
            (header[column], [cells[column] for _, cells in first_rows]) for column in (id_column, *other_columns)
        ]
        metadata_columns.append((VALUE_LABEL_COLUMN, [header[value_column]] * len(table_row_groups)))
        errors = {
            spectrum_index: errors_by_row[row_index]
            for spectrum_index, row_indices in enumerate(table_row_groups)
            for row_index in errors_by_row.keys() & row_indices
        }
        locations = [f"row {row_number}" for row_number, _ in first_rows]
        table_unit = axis_unit or infer_axis_unit(table_axis, header[axis_column])
        grid, spectra = convert_to_wavelength_grid(table_axis, values[table_row_groups], table_unit)
        tables.append(SpectraTable(grid, spectra, metadata_columns, locations, errors, preamble, table_unit))
    return tables


def _validate_row_lengths(rows: list[NumberedRow], column_count: int) -> None:
    for row_number, cells in rows:
        if len(cells) < column_count or any(map(get_cell_text, cells[column_count:])):
            raise LoamlightError(
                f"Row {row_number} has {len(cells)} cells and the header has {column_count}. Look for a missing or "
                "extra separator."
            )


def _parse_axis_column(rows: list[NumberedRow], axis_column: int) -> list[float]:
    axis_values = parse_wavelength_cells([cells[axis_column] for _, cells in rows])
    if not all(axis_values):
        row_number = next(number for (number, _), value in zip(rows, axis_values, strict=True) if not value)
        raise LoamlightError(f"Row {row_number} has no wavelength. Correct or delete it.")
    return [*filter(None, axis_values)]


def _group_rows_by_spectrum(ids: list[str], axis_values: list[float]) -> list[list[int]]:
    """Return the row indices of each spectrum. The nth occurrence of an id and wavelength is in that id's nth scan."""
    indices_by_spectrum = defaultdict(list)
    occurrence_counts = Counter[tuple[str, float]]()
    for row_index, key in enumerate(zip(ids, axis_values, strict=True)):
        occurrence_counts[key] += 1
        indices_by_spectrum[ids[row_index], occurrence_counts[key]].append(row_index)
    return list(indices_by_spectrum.values())
