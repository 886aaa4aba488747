"""Excel number formats that change a cell's displayed value: 007 for 7, and 3.07% for 0.0307."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from loamlight.tables.cells import Cell

# Format ids 9 and 10 are Excel's built-in percentage formats.
_PERCENT_STYLE_PATTERN = re.compile(rb'%|numFmtId="(9|10)"')
_ZERO_PADDED_STYLE_PATTERN = re.compile(rb'formatCode="0{2,}"')


def load_formatted_workbook(data: bytes, percentages_as_text: bool) -> Any:
    """Open the workbook with openpyxl if it has a zero-padded or a requested percentage format. Otherwise return None.

    openpyxl is ten times slower than calamine, so it is used only where the number formats are needed.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    if not (
        _ZERO_PADDED_STYLE_PATTERN.search(styles) or (percentages_as_text and _PERCENT_STYLE_PATTERN.search(styles))
    ):
        return None
    from openpyxl import load_workbook

    return load_workbook(io.BytesIO(data), read_only=True, data_only=True)


def apply_number_formats(rows: Iterable[list[Cell]], sheet: Any, percentages_as_text: bool) -> Iterator[list[Cell]]:
    """Yield `rows` with zero-padded cells, and optionally percentages, as text. `sheet` is the openpyxl worksheet."""
    sheet.reset_dimensions()
    formatted_rows = sheet.iter_rows()
    for cells in rows:
        formatted_cells = next(formatted_rows, ())
        for index, (value, formatted_cell) in enumerate(zip(cells, formatted_cells, strict=False)):
            number_format = (formatted_cell.number_format or "") if type(value) in (int, float) else ""
            if percentages_as_text and _is_percent_format(number_format):
                cells[index] = f"{100 * value:.10g}%"
            elif re.fullmatch("00+", number_format) and value % 1 == 0:
                cells[index] = f"{int(value):0{len(number_format)}}"
        yield cells


def _is_percent_format(number_format: str) -> bool:
    """Return whether `number_format` scales by 100. A quoted or escaped percent sign is a literal and does not."""
    unquoted_parts = number_format.replace("\\%", "").split('"')[::2]
    return "%" in "".join(unquoted_parts)
