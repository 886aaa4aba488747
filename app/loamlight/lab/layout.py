"""Detect the layout of each worksheet in a lab's file, and merge the worksheets into one table.

The layouts are wide (one row per sample), long (one row per result) and transposed (one column per sample).
"""

from collections.abc import Callable, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from loamlight.core.errors import LoamlightError
from loamlight.lab.cell_parsing import is_missing_value, is_numeric_cell, parse_qualifier_sign
from loamlight.lab.headings import matches_header, parse_column_header
from loamlight.lab.table import MAX_LAB_COLUMN_COUNT, WORKSHEET_COLUMN, LabColumn, LabTable
from loamlight.lab.vocabulary import ID_HEADER_PATTERN
from loamlight.soil.properties import PROPERTIES
from loamlight.soil.units import extract_unit
from loamlight.tables.cells import Cell, format_column_letters, get_cell_text
from loamlight.tables.rows import CellBudget, NumberedRow, collect_rows, iter_sheets

_MAX_HEADER_SEARCH_ROWS = 50
_MAX_SUBHEADER_ROWS = 4
# The number of copies of each cell that are charged to the cell budget, because parsing holds several at once.
_COPIES_PER_CELL = 3

_UNIT_LABEL_PATTERN = r"units?|uom|einheit|unite|unidade?|eenheid"
_METHOD_LABEL_PATTERN = r"(test |lab |analytical )?(methode?s?|metodo|verfahren)( (code|name|ref|reference))?"
_LIMIT_LABEL_PATTERN = (
    r"lo[dqr]|m?[dr]l|(method )?(detection|reporting) limits?|limits? of (detection|reporting|quantification)"
)
_VALUE_LABEL_PATTERN = (
    r"(final |test |reported )?(results?|values?|concentration|conc|amount|ergebnis|(mess)?wert|resultat|valeur|valor)"
)
_ANALYTE_LABEL_PATTERN = (
    r"(analyte|parameter|parametre|parametro|property|test|determinand|variable|analysis|element)( name)?"
)
_QUALIFIER_LABEL_PATTERN = r"(result )?(flag|qualifier|prefix|sign|operator)"


class _DataBlock(NamedTuple):
    """A worksheet's header row and the rows below it."""

    header: list[str]
    rows: list[NumberedRow]
    format_location: Callable[[int], str]
    """Formats a row number as a location in the file: "row 7", or "column C" if the worksheet is transposed."""
    result_header_count: int


class _LongLayout(NamedTuple):
    """The column indices of a table with one row per result."""

    analyte_index: int
    value_index: int
    unit_index: int | None
    method_index: int | None
    qualifier_index: int | None
    limit_index: int | None


def read_lab_table(data: bytes) -> LabTable:
    """Read a lab's file into one table, merging all worksheets that contain results.

    If no worksheet has a recognised result header, the first one with any header is used. Raises LoamlightError if
    there is none.
    """
    cell_budget = CellBudget()
    all_blocks = {
        sheet_name: block
        for sheet_name, rows in iter_sheets(data, cell_budget, percentages_as_text=True)
        if (block := _find_data_block(collect_rows(rows, cell_budget, _COPIES_PER_CELL)))
    }
    if not all_blocks:
        raise LoamlightError("The lab sheet has no header with rows under it, such as 'Sample', 'SOC %' and 'Clay %'.")
    blocks = {sheet_name: block for sheet_name, block in all_blocks.items() if block.result_header_count}
    if not blocks:
        blocks = dict(islice(all_blocks.items(), 1))
    table = LabTable()
    for sheet_name, block in blocks.items():
        first_row = len(table.row_locations)
        if long_layout := _detect_long_layout(block.header):
            _add_long_block(table, block, long_layout)
        else:
            _add_wide_block(table, block)
        if len(blocks) > 1:
            _record_worksheet_name(table, first_row, sheet_name)
    return table


def build_lab_table(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> LabTable:
    """Build a table from an explicit header and rows, without layout detection."""
    table = LabTable()
    columns = _register_columns(table, [LabColumn(text) for text in header])
    for row_number, cells in enumerate(rows, 1):
        table.add_row(f"row {row_number}", columns, cells)
    return table


def is_result_header(text: str) -> bool:
    """Return whether `text` names a standard property, might name one, or names another quantity with a unit."""
    header = parse_column_header(text)
    return header.property_name in PROPERTIES or bool(header.ambiguity or (header.unit and not header.is_descriptive))


def _record_worksheet_name(table: LabTable, first_row: int, sheet_name: str) -> None:
    """Add `sheet_name` to the location and the worksheet column of every row from `first_row` on."""
    worksheet_column = table.get_or_add_column(WORKSHEET_COLUMN, LabColumn(WORKSHEET_COLUMN))
    for row in range(first_row, len(table.row_locations)):
        table.row_locations[row] += f" of {sheet_name!r}"
        worksheet_column.cells[row] = sheet_name


def _find_data_block(rows: list[NumberedRow]) -> _DataBlock | None:
    """Return the worksheet's data block, transposed if that orientation has more result headers."""
    block = _split_at_header(rows, "row {}".format)
    if len(rows) > MAX_LAB_COLUMN_COUNT or (block and _detect_long_layout(block.header)):
        return block
    columns = zip_longest(*(cells for _, cells in rows))
    transposed_rows = [(index, list(cells)) for index, cells in enumerate(columns)]
    transposed_block = _split_at_header(transposed_rows, lambda index: f"column {format_column_letters(index)}")
    result_header_count = block.result_header_count if block else 0
    if transposed_block and transposed_block.result_header_count > result_header_count:
        return transposed_block
    return block


def _split_at_header(rows: list[NumberedRow], format_location: Callable[[int], str]) -> _DataBlock | None:
    """Split `rows` at the most likely header row, or return None if there is no candidate.

    A candidate has more text cells than numeric cells. Candidates are ranked by their number of result headers, plus
    one for an id header, and then by their number of text cells.
    """
    best_block = None
    best_score = (0, 0)
    for index, (_, cells) in enumerate(rows[: min(_MAX_HEADER_SEARCH_ROWS, len(rows) - 1)]):
        header = [get_cell_text(cell) for cell in cells]
        nonempty_texts = [text for text in header[:MAX_LAB_COLUMN_COUNT] if text]
        labels = [text for text in nonempty_texts if not is_numeric_cell(text)]
        if 2 * len(labels) <= len(nonempty_texts):
            continue
        if _detect_long_layout(header):
            result_header_count = len(labels)
        else:
            result_header_count = len({label for label in labels if is_result_header(label)})
        has_id_header = any(matches_header(ID_HEADER_PATTERN, label) for label in labels)
        score = (result_header_count + has_id_header, len(labels))
        is_title = len(labels) == 1 and header[0]
        if score > best_score and not is_title:
            best_block = _DataBlock(header, rows[index + 1 :], format_location, result_header_count)
            best_score = score
    return best_block


def _detect_long_layout(header: list[str]) -> _LongLayout | None:
    """Return the column indices if `header` has both an analyte and a value column, or else None."""
    analyte_index = _find_header_index(_ANALYTE_LABEL_PATTERN, header)
    value_index = _find_header_index(_VALUE_LABEL_PATTERN, header)
    if analyte_index is None or value_index is None:
        return None
    return _LongLayout(
        analyte_index,
        value_index,
        unit_index=_find_header_index(_UNIT_LABEL_PATTERN, header),
        method_index=_find_header_index(_METHOD_LABEL_PATTERN, header),
        qualifier_index=_find_header_index(_QUALIFIER_LABEL_PATTERN, header),
        limit_index=_find_header_index(_LIMIT_LABEL_PATTERN, header),
    )


def _find_header_index(pattern: str, header: Sequence[str]) -> int | None:
    return next(
        (index for index, text in enumerate(header[:MAX_LAB_COLUMN_COUNT]) if matches_header(pattern, text)), None
    )


def _add_wide_block(table: LabTable, block: _DataBlock) -> None:
    """Add a block with one row per sample. Rows of units, methods and detection limits become column metadata."""
    columns = [LabColumn(text) for text in block.header]
    # The columns before the first result column hold row labels, such as a sample id or "Unit".
    label_count = next(
        (index for index, text in enumerate(block.header[:MAX_LAB_COLUMN_COUNT]) if is_result_header(text)), 1
    )
    data_rows: list[NumberedRow] = []
    for index, (row_number, cells) in enumerate(block.rows):
        texts = [*map(get_cell_text, cells)] + [""] * (len(columns) - len(cells))
        # A paginated report repeats its header on every page.
        if texts[: len(columns)] == block.header:
            continue
        labels = texts[:label_count]
        can_be_subheader = not data_rows and index < _MAX_SUBHEADER_ROWS
        if _has_label(labels, _LIMIT_LABEL_PATTERN):
            for column, cell in zip(columns, cells, strict=False):
                column.detection_limit = cell
        elif _has_label(labels, _METHOD_LABEL_PATTERN):
            for column, text in zip(columns[label_count:], texts[label_count:], strict=False):
                column.method = None if is_missing_value(text) else text
        elif _has_label(labels, _UNIT_LABEL_PATTERN) or (can_be_subheader and _is_subheader(texts, label_count)):
            _extend_headers(columns, texts, label_count)
        else:
            data_rows.append((row_number, cells))
    table_columns = _register_columns(table, columns)
    for row_number, cells in data_rows:
        table.add_row(block.format_location(row_number), table_columns, cells)


def _has_label(labels: list[str], pattern: str) -> bool:
    # The character tests skip the regular expression for typical sample ids, which start or end with a digit.
    return any(label[:1].isalpha() and not label[-1].isdigit() and matches_header(pattern, label) for label in labels)


def _is_subheader(texts: list[str], label_count: int) -> bool:
    """Return whether a row continues the header, as opposed to being a sample whose results are all remarks."""
    result_texts = [text for text in texts[label_count:] if not is_missing_value(text)]
    if any(map(is_numeric_cell, result_texts)):
        return False
    return not any(texts[:label_count]) or any(unit for unit, _ in map(extract_unit, result_texts))


def _extend_headers(columns: list[LabColumn], texts: list[str], label_count: int) -> None:
    """Append a row of units or subheaders to the headers of `columns`."""
    parent_header = ""
    for index, (column, text) in enumerate(zip(columns, texts, strict=False)):
        # A merged cell has its text only in its first column, so an empty header inherits the previous one.
        parent_header = column.header or parent_header
        if text and index >= label_count and text != "-":
            column.header = f"{parent_header} {text}".strip()
        elif text and not column.header:
            column.header = text


def _register_columns(table: LabTable, columns: list[LabColumn]) -> list[LabColumn]:
    """Add `columns` to `table` under unique headings, and return the table's column for each.

    A column with the same heading and method as one from an earlier worksheet is merged with it.
    """
    table_columns = []
    used_headings = set()
    for index, column in enumerate(columns):
        heading = column.header
        if heading in table.columns and table.columns[heading].method != column.method:
            heading = f"{heading} ({column.method or 'no method'})"
        if not heading or heading in used_headings:
            heading = f"{heading} (column {format_column_letters(index)})".strip()
        used_headings.add(heading)
        table_columns.append(table.get_or_add_column(heading, column))
    return table_columns


def _add_long_block(table: LabTable, block: _DataBlock, layout: _LongLayout) -> None:
    """Add a block with one row per result, pivoted to one column per combination of analyte, unit and method."""
    header = block.header
    metadata_indices = [index for index in range(len(header)) if index not in layout]
    metadata_columns = _register_columns(table, [LabColumn(header[index]) for index in metadata_indices])
    analyte_index = layout.analyte_index
    previous_cells: list[Cell] = [""] * len(header)
    for row_number, unpadded_cells in block.rows:
        cells = unpadded_cells + [""] * (len(header) - len(unpadded_cells))
        analyte = get_cell_text(cells[analyte_index])
        if not analyte or analyte == header[analyte_index]:
            continue
        result_column = _get_or_add_analyte_column(table, analyte, cells, layout)
        sign = parse_qualifier_sign(_get_optional_text(cells, layout.qualifier_index))
        # The sample id may be only in the sample's first row, so fill it forward.
        if not any(map(get_cell_text, cells[:analyte_index])):
            cells[:analyte_index] = previous_cells[:analyte_index]
        previous_cells = cells
        value_cell = cells[layout.value_index]
        if sign:
            value_cell = sign + get_cell_text(value_cell).lstrip("<>")
        # Cells beyond the header are passed on, so that `add_row` marks the row as overlong.
        row_cells = [value_cell, *(cells[index] for index in metadata_indices), *cells[len(header) :]]
        table.add_row(block.format_location(row_number), [result_column, *metadata_columns], row_cells)


def _get_or_add_analyte_column(table: LabTable, analyte: str, cells: list[Cell], layout: _LongLayout) -> LabColumn:
    unit = _get_optional_text(cells, layout.unit_index)
    method = _get_optional_text(cells, layout.method_index)
    detection_limit = _get_optional_text(cells, layout.limit_index)
    header = analyte if is_missing_value(unit) else f"{analyte} {unit}"
    if is_missing_value(method):
        return table.get_or_add_column(header, LabColumn(header, None, detection_limit))
    return table.get_or_add_column(f"{header} ({method})", LabColumn(header, method, detection_limit))


def _get_optional_text(cells: list[Cell], index: int | None) -> str:
    return "" if index is None else get_cell_text(cells[index])
