"""Reading Excel and OpenDocument workbooks as rows of cells."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator

from loamlight.core.errors import LoamlightError
from loamlight.tables.cells import Cell
from loamlight.tables.number_formats import apply_number_formats, load_formatted_workbook

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)

_OLE2_MAGIC = b"\xd0\xcf\x11\xe0"
WORKBOOK_MAGIC = (*ZIP_MAGIC, _OLE2_MAGIC)

_MAX_SHEET_CELLS = 15_000_000
_OVERSIZED_SHEET_REMEDY = "Delete any cells far outside the table"


def iter_workbook_rows(data: bytes, percentages_as_text: bool) -> Iterator[tuple[str, list[Cell]]]:
    """Yield `(sheet_name, cells)` for each row of the visible sheets. Call this through `run_in_sandbox`."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        is_zip = zipfile.is_zipfile(io.BytesIO(data))
        formatted_workbook = load_formatted_workbook(data, percentages_as_text) if is_zip else None
        for metadata in workbook.sheets_metadata:
            if metadata.visible != SheetVisibleEnum.Visible:
                continue
            sheet_name = metadata.name
            sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
            if not sheet.start or not sheet.end:
                continue
            row_count, column_count = (last_index + 1 for last_index in sheet.end)
            if row_count * column_count > _MAX_SHEET_CELLS:
                raise LoamlightError(
                    f"A sheet spans {row_count:,} rows and {column_count:,} columns, over the limit of "
                    f"{_MAX_SHEET_CELLS:,} cells. {_OVERSIZED_SHEET_REMEDY}, or save it as CSV."
                )
            # calamine omits empty leading columns.
            rows: Iterable[list[Cell]] = ([*[""] * (column_count - len(cells)), *cells] for cells in sheet.iter_rows())
            if formatted_workbook:
                rows = apply_number_formats(rows, formatted_workbook[sheet_name], percentages_as_text)
            for cells in rows:
                yield sheet_name, cells
    except (CalamineError, *ZIP_ERRORS) as error:
        remedy = _OVERSIZED_SHEET_REMEDY if "limit" in str(error) else "Save it again, without a password"
        raise LoamlightError(f"The workbook cannot be opened ({error}). {remedy}.") from error
