"""Export a batch as CSV."""

import csv
import io
from collections.abc import Sequence
from functools import cache

from loamlight.exports.number_formatting import format_number
from loamlight.exports.results_table import ExportCell, build_results_table
from loamlight.storage.records import Batch, MeasuredValue
from loamlight.tables.cells import escape_formula


def export_csv(batch: Batch, measured_values: Sequence[MeasuredValue] = (), *, decimal_comma: bool = False) -> bytes:
    """Return the results table as UTF-8 with a byte order mark, which Excel needs to detect the encoding.

    With `decimal_comma`, numbers have a decimal comma and the delimiter is a semicolon.
    """

    @cache
    def format_cell(cell: ExportCell) -> str:
        if isinstance(cell, str):
            return escape_formula(cell)
        return format_number(cell).replace(".", ",") if decimal_comma else format_number(cell)

    table = build_results_table(batch, measured_values, include_methods=True)
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=";" if decimal_comma else ",")
    writer.writerow(map(format_cell, table.headers))
    writer.writerows(map(format_cell, row) for row in table.rows)
    return buffer.getvalue().encode("utf-8-sig")
