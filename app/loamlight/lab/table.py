"""A layout-independent representation of a lab sheet, as sparse columns of cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from loamlight.core.errors import LimitExceededError
from loamlight.tables.cells import Cell, get_cell_text

WORKSHEET_COLUMN = "Worksheet"
"""The heading of the column of worksheet names that is added when several worksheets contain results."""

MAX_LAB_COLUMN_COUNT = 500


@dataclass
class LabColumn:
    """The header, metadata and cells of one column."""

    header: str
    """The header text, followed by the unit if the sheet has a row or column of units."""
    method: str | None = None
    """The lab method, if the sheet has a row or column of methods."""
    detection_limit: Cell = None
    """The unparsed detection limit, if the sheet has a row or column of limits."""
    cells: dict[int, Cell] = field(default_factory=dict)
    """The non-empty cells, by row index."""

    def get_cell_text(self, row_index: int) -> str:
        return get_cell_text(self.cells.get(row_index))


@dataclass
class LabTable:
    """The data rows of all worksheets of a lab sheet, indexed from 0."""

    columns: dict[str, LabColumn] = field(default_factory=dict)
    """The columns by heading. A heading is the column's header, with a suffix if needed to make it unique."""
    row_locations: list[str] = field(default_factory=list)
    """The location of each row in the file, such as "row 7", for messages."""
    overlong_rows: set[int] = field(default_factory=set)
    """The indices of the rows that have more cells than their header."""

    def get_or_add_column(self, heading: str, new_column: LabColumn) -> LabColumn:
        """Return the column with `heading`, adding `new_column` under that heading if there is none."""
        if heading not in self.columns and len(self.columns) == MAX_LAB_COLUMN_COUNT:
            raise LimitExceededError(
                f"The lab sheet has over {MAX_LAB_COLUMN_COUNT} columns. Keep only the ids and the lab's results."
            )
        return self.columns.setdefault(heading, new_column)

    def add_row(self, location: str, columns: Sequence[LabColumn], cells: Sequence[Cell]) -> None:
        """Append `cells` to `columns`, and mark the row as overlong if it has non-empty cells beyond them."""
        row_index = len(self.row_locations)
        self.row_locations.append(location)
        for column, cell in zip(columns, cells, strict=False):
            if get_cell_text(cell):
                column.cells[row_index] = cell
        if any(map(get_cell_text, cells[len(columns) :])):
            self.overlong_rows.add(row_index)
