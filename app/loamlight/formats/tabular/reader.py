"""Reading a table of spectra by detecting its layout and dispatching to that layout's reader."""

from collections.abc import Callable, Iterator
from itertools import chain

from loamlight.core.arrays import Float64Array
from loamlight.formats.tabular.column_major import read_column_major_tables
from loamlight.formats.tabular.layout import detect_layout
from loamlight.formats.tabular.long_format import read_long_format_tables
from loamlight.formats.tabular.options import DEFAULT_TABLE_OPTIONS, TableOptions
from loamlight.formats.tabular.row_major import read_row_major_table
from loamlight.formats.tabular.spectra_table import SpectraTable
from loamlight.spectra.scan import TableLayoutName
from loamlight.tables.rows import CellBudget, NumberedRow, collect_rows


def read_spectra_tables(
    rows: Iterator[NumberedRow],
    budget: CellBudget,
    options: TableOptions = DEFAULT_TABLE_OPTIONS,
    parse_matrix: Callable[[int], Float64Array | None] | None = None,
) -> tuple[TableLayoutName, list[SpectraTable]]:
    """Return the layout name, and one table per wavelength column or grid.

    `parse_matrix(row_number)` is an optional fast path. It returns that row and all later rows as a matrix, or None if
    they are not all numeric.
    """
    buffer_budget = CellBudget(budget.limits)
    layout = detect_layout(((number, buffer_budget.reserve_cells(cells)) for number, cells in rows), options.layout)
    data_rows = chain(layout.lookahead_rows, rows)
    if layout.name == "row-a-sample":
        return layout.name, [read_row_major_table(layout, data_rows, options.axis, budget)]
    if layout.name == "row-a-value":
        return layout.name, read_long_format_tables(layout, collect_rows(data_rows, buffer_budget), options.axis)
    first_row_number, _ = layout.lookahead_rows[0]
    matrix = parse_matrix(first_row_number) if parse_matrix else None
    return layout.name, read_column_major_tables(layout, data_rows, options.axis, matrix, budget)
