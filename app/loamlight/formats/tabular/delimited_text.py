"""Reader for text tables of spectra: CSV, TSV, and the exports of ViewSpec and RS3."""

from loamlight.core.arrays import Float64Array
from loamlight.core.messages import create_message
from loamlight.formats.tabular.options import TableOptions
from loamlight.formats.tabular.reader import read_spectra_tables
from loamlight.formats.tabular.scans import build_scans_from_tables
from loamlight.spectra.scan import Scan
from loamlight.tables.delimited import parse_delimited_rows
from loamlight.tables.lines import DecodedText
from loamlight.tables.numbers import parse_numeric_block
from loamlight.tables.rows import CellBudget, iter_numbered_rows


def read_scans(file_name: str, text: DecodedText, options: TableOptions, budget: CellBudget) -> list[Scan]:
    """Read the scans in a delimited table. A non-ASCII id gets a note if the cp1252 encoding was assumed."""
    delimiter, rows = parse_delimited_rows(text.lines)

    def parse_matrix(first_row_number: int) -> Float64Array | None:
        if not text.full_text:
            return None
        return parse_numeric_block(text.full_text.split("\n")[first_row_number - 1 :], delimiter)

    layout_name, tables = read_spectra_tables(iter_numbered_rows(rows, budget), budget, options, parse_matrix)
    scans = build_scans_from_tables(layout_name, tables, file_name, "", options.id_heading)
    if scans[0].table_mapping:
        scans[0].table_mapping["encoding"] = text.encoding
    if text.encoding == "cp1252" and not options.encoding:
        note = (
            "The file is not UTF-8, so its id was read as Western European (cp1252). If it looks wrong, state the "
            "`encoding`."
        )
        for scan in scans:
            if scan.name != file_name and not scan.name.isascii():
                scan.notes.append(create_message("encoding_assumed", note))
    return scans
