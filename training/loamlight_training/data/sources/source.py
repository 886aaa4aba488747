"""`DataSource`, the format-independent form of a training table, and the functions that its readers share."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from loamlight.core.errors import LoamlightError
from loamlight.core.limits import NO_LIMITS
from loamlight.formats.tabular.reader import read_spectra_tables
from loamlight.formats.tabular.spectra_table import VALUE_LABEL_COLUMN, SpectraTable
from loamlight.spectra.scan import Scan
from loamlight.tables.cells import Cell, get_cell_text
from loamlight.tables.rows import CellBudget, NumberedRow, iter_sheets
from loamlight_training.data.provenance import Provenance

_GZIP_MAGIC = b"\x1f\x8b"


@dataclass
class DataSource:
    """Scans with their lab values and metadata as unparsed columns."""

    scans: list[Scan]
    columns: list[tuple[str, list[Cell]]]
    """Pairs of a column name and its cells, with one cell per scan."""
    locations: list[str]
    """Each scan's location in the input, such as 'row 7', for error messages."""
    provenance: Provenance = field(default_factory=Provenance)
    multi_method_properties: frozenset[str] = frozenset()
    """The properties that any table merged with this one has by several lab methods."""

    @property
    def column_names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def get_column(self, name: str) -> list[str] | None:
        """Return the cells of the first column called `name`, ignoring case, as text, or None if there is none."""
        for column_name, cells in self.columns:
            if column_name.lower() == name.lower():
                return [get_cell_text(cell) for cell in cells]
        return None


@contextmanager
def open_decompressed(path: Path) -> Iterator[bytes]:
    """Yield the file's content, decompressed if it is gzip.

    An I/O error or `LoamlightError`, including one from the `with` block, becomes a `LoamlightError` that names `path`.
    """
    try:
        content = path.read_bytes()
        yield gzip.decompress(content) if content.startswith(_GZIP_MAGIC) else content
    except (OSError, EOFError, LoamlightError) as error:
        raise LoamlightError(f"{path} cannot be read. {error}") from error


@contextmanager
def open_table_rows(path: Path) -> Iterator[Iterator[NumberedRow]]:
    """Yield an iterator over the rows of the file's first sheet, with no size limit."""
    with open_decompressed(path) as content:
        _, rows = next(iter_sheets(content, CellBudget(NO_LIMITS)), ("", iter(())))
        yield rows


def read_table_source(path: Path) -> DataSource:
    """Read a table of spectra. Several blocks of spectra are concatenated, and must have the same metadata columns."""
    with open_table_rows(path) as rows:
        _, tables = read_spectra_tables(rows, CellBudget(NO_LIMITS))
        source, *other_sources = map(build_source_from_table, tables)
    for other_source in other_sources:
        if other_source.column_names != source.column_names:
            raise LoamlightError(f"The spectra in {path} have different metadata rows. Use one row per sample.")
        source.scans += other_source.scans
        source.locations += other_source.locations
        for (_, cells), (_, other_cells) in zip(source.columns, other_source.columns, strict=True):
            cells += other_cells
    return source


def build_source_from_table(table: SpectraTable) -> DataSource:
    """Convert `table` to a source. Raise `LoamlightError` with its first error, if it has any."""
    if table.errors:
        raise LoamlightError(next(iter(table.errors.values())))
    return DataSource(
        [Scan("", table.grid, values) for values in table.values],
        [(name, cells) for name, cells in table.metadata_columns if name != VALUE_LABEL_COLUMN],
        table.locations,
    )


def join_scans_with_rows(
    scans: list[Scan], scan_keys: list[str], header: list[str], rows_by_key: dict[str, NumberedRow]
) -> DataSource:
    """Inner-join `scans` with rows of lab values by key. Raise `LoamlightError` if no key matches."""
    matched_scans = [scan for scan, key in zip(scans, scan_keys, strict=True) if key in rows_by_key]
    matched_rows = [rows_by_key[key] for key in scan_keys if key in rows_by_key]
    if not matched_scans:
        raise LoamlightError(
            f"No id among the lab values ({', '.join(list(rows_by_key)[:3])}, …) matches a spectrum's "
            f"({', '.join(scan_keys[:3])}, …)."
        )
    columns = [
        (column_name, [cells[index] if index < len(cells) else "" for _, cells in matched_rows])
        for index, column_name in enumerate(header)
    ]
    return DataSource(matched_scans, columns, [f"row {row_number}" for row_number, _ in matched_rows])


def read_keyed_rows(path: Path, *key_columns: str) -> tuple[list[str], dict[str, NumberedRow]]:
    """Return a table's header, and its rows keyed by their cells in `key_columns`, joined with spaces.

    Of rows with the same key, the last is used. Raises `LoamlightError` if a key column is missing.
    """
    with open_table_rows(path) as rows:
        _, header_cells = next(rows, (0, []))
        header = [get_cell_text(cell) for cell in header_cells]
        lowercase_header = [name.lower() for name in header]
        if missing_names := [name for name in key_columns if name.lower() not in lowercase_header]:
            raise LoamlightError(f"It has no column {missing_names[0]}.")
        key_indices = [lowercase_header.index(name.lower()) for name in key_columns]
        return header, {
            " ".join(get_cell_text(cells[index]) for index in key_indices): (row_number, cells)
            for row_number, cells in rows
            if len(cells) > max(key_indices)
        }


def require_column(source: DataSource, name: str) -> list[str]:
    """Return `source.get_column(name)`, or raise `LoamlightError` if the column is missing."""
    if (cells := source.get_column(name)) is None:
        raise LoamlightError(f"The spectra have no column {name}.")
    return cells
