"""The layout-independent representation of a table of spectra."""

from dataclasses import dataclass, field

from loamlight.core.arrays import Float32Array
from loamlight.spectra.grid import Grid
from loamlight.spectra.scan import AxisUnit
from loamlight.tables.cells import Cell, format_column_letters, get_cell_text
from loamlight.tables.rows import NumberedRow

VALUE_LABEL_COLUMN = "\0labels"
"""The name of the metadata column of quantity labels such as '%R'. The NUL prevents a collision with a real name."""

NamedColumns = list[tuple[str, list[Cell]]]
"""Pairs of a column name and one cell per spectrum."""

_MAX_PREAMBLE_ROW_CELLS = 20
_MAX_PREAMBLE_LINE_LENGTH = 500


@dataclass
class SpectraTable:
    """Spectra on one grid, with their metadata."""

    grid: Grid
    values: Float32Array | list[Float32Array]
    """Shape (spectrum_count, band_count)."""
    metadata_columns: NamedColumns
    """The columns that are not bands."""
    locations: list[str]
    """Each spectrum's location in the sheet, such as 'row 7'."""
    errors: dict[int, str] = field(default_factory=dict)
    """Error messages, by spectrum index."""
    preamble: str = ""
    """The text above the table."""
    axis_unit: AxisUnit | None = None
    """The unit of the file's spectral axis, if it is known."""


def format_preamble(rows: list[NumberedRow]) -> str:
    """Join `rows` into text with one line of bounded length per row."""
    lines = (" ".join(map(get_cell_text, cells[:_MAX_PREAMBLE_ROW_CELLS])) for _, cells in rows)
    return "\n".join(line[:_MAX_PREAMBLE_LINE_LENGTH] for line in lines)


def format_non_numeric_error(cell: Cell, row_number: int, column_index: int) -> str:
    """Format the error message for a non-numeric `cell`. `row_number` is one-based and `column_index` zero-based."""
    return (
        f"Row {row_number}, column {format_column_letters(column_index)} holds {get_cell_text(cell)[:40]!r}, which is "
        "not a number. Correct it."
    )
