"""Reading CSV, TSV, Excel and Parquet as numbered rows: the entry point for spectra, training tables and lab sheets."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter, length_hint

from loamlight.core.errors import LimitExceededError
from loamlight.core.limits import DEFAULT_LIMITS, Limits
from loamlight.core.sandbox import run_in_sandbox
from loamlight.core.streams import FileContent, read_head
from loamlight.tables.cells import Cell, get_cell_text
from loamlight.tables.delimited import parse_delimited_rows
from loamlight.tables.lines import read_text_lines
from loamlight.tables.parquet import PARQUET_MAGIC, iter_parquet_rows
from loamlight.tables.workbooks import WORKBOOK_MAGIC, iter_workbook_rows

NumberedRow = tuple[int, list[Cell]]
"""A one-based row number, as a spreadsheet displays it, and the row's cells."""

# Memory costs, in units of one float32 value, of a cell that is retained as a Python object and of a row's lists.
_RETAINED_CELL_COST = 20
_RETAINED_ROW_COST = 30
# The minimum cost of reading a row, whose overhead is about the time to read a hundred values.
_MIN_ROW_READ_COST = 60
_MAX_ROW_CELLS = 100_000


class CellBudget:
    """Counts the cells that one file or upload reads and retains.

    Each method raises `LimitExceededError` when its count exceeds `limits.max_cells`.
    """

    def __init__(self, limits: Limits = DEFAULT_LIMITS) -> None:
        self.limits = limits
        self._read_count = 0
        self._reserved_count = 0

    def record_read_cells(self, cell_count: int) -> None:
        """Count cells that were read, which bounds the parsing time."""
        self._read_count += cell_count
        self.limits.enforce("max_cells", self._read_count)

    def reserve_cells(self, cells: list[Cell], copy_count: int = 1) -> list[Cell]:
        """Reserve memory for `copy_count` copies of `cells`, and return `cells`."""
        character_count = sum(map(length_hint, cells))
        self.reserve_values(copy_count * (_RETAINED_ROW_COST + _RETAINED_CELL_COST * len(cells) + character_count))
        return cells

    def reserve_values(self, value_count: int) -> None:
        """Reserve memory for `value_count` float32 values."""
        self._reserved_count += value_count
        self.limits.enforce("max_cells", self._reserved_count)


def iter_sheets(
    content: FileContent, budget: CellBudget | None = None, *, percentages_as_text: bool = False
) -> Iterator[tuple[str, Iterator[NumberedRow]]]:
    """Yield each sheet's name and non-empty rows. A file other than a workbook has one sheet, named ''.

    With `percentages_as_text`, a workbook's percentage cells are strings such as '3.07%'.
    """
    magic = read_head(content, 4)
    budget = budget or CellBudget()
    if magic == PARQUET_MAGIC:
        yield "", iter_numbered_rows(run_in_sandbox(iter_parquet_rows, content, budget.limits), budget)
    elif magic in WORKBOOK_MAGIC:
        workbook_rows = run_in_sandbox(iter_workbook_rows, content, percentages_as_text)
        for sheet_name, sheet_rows in groupby(workbook_rows, itemgetter(0)):
            yield sheet_name, iter_numbered_rows(map(itemgetter(1), sheet_rows), budget)
    else:
        _, rows = parse_delimited_rows(read_text_lines(content).lines)
        yield "", iter_numbered_rows(rows, budget)


def collect_rows(rows: Iterable[NumberedRow], budget: CellBudget, copy_count: int = 1) -> list[NumberedRow]:
    """Load all `rows` into a list, reserving memory for `copy_count` copies in `budget`."""
    return [(row_number, budget.reserve_cells(cells, copy_count)) for row_number, cells in rows]


def iter_numbered_rows(rows: Iterable[list[Cell]], budget: CellBudget) -> Iterator[NumberedRow]:
    """Yield the non-empty `rows` with their row numbers, and count every row in `budget`."""
    for row_number, cells in enumerate(rows, 1):
        if len(cells) > _MAX_ROW_CELLS:
            raise LimitExceededError(f"Row {row_number} has over {_MAX_ROW_CELLS:,} cells. Split the table.")
        budget.record_read_cells(max(len(cells), _MIN_ROW_READ_COST))
        if cells and (get_cell_text(cells[0]) or any(map(get_cell_text, cells))):
            yield row_number, cells
