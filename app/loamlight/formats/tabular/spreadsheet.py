"""Reader for tables of spectra in workbooks and Parquet files."""

from contextlib import suppress

from loamlight.core.streams import FileContent
from loamlight.formats.tabular.layout import NoSpectraError
from loamlight.formats.tabular.options import TableOptions
from loamlight.formats.tabular.reader import read_spectra_tables
from loamlight.formats.tabular.scans import build_scans_from_tables
from loamlight.spectra.scan import Scan
from loamlight.tables.parquet import PARQUET_MAGIC
from loamlight.tables.rows import CellBudget, iter_sheets
from loamlight.tables.workbooks import WORKBOOK_MAGIC


def matches_format(data: bytes) -> bool:
    """Return whether `data` starts with the magic number of a Parquet file or a workbook."""
    return data.startswith((PARQUET_MAGIC, *WORKBOOK_MAGIC))


def read_scans(file_name: str, content: FileContent, options: TableOptions, budget: CellBudget) -> list[Scan]:
    """Read the scans of every sheet that has spectra. Raises `NoSpectraError` if no sheet does."""
    scans: list[Scan] = []
    for sheet_name, rows in iter_sheets(content, budget):
        with suppress(NoSpectraError):
            layout_name, tables = read_spectra_tables(rows, budget, options)
            scans += build_scans_from_tables(layout_name, tables, file_name, sheet_name, options.id_heading)
        budget.limits.enforce("max_spectra", len(scans))
    if not scans:
        raise NoSpectraError
    return scans
