"""Parsing the `groups` file, a manifest that assigns scans to samples."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loamlight.core.errors import LimitExceededError, LoamlightError
from loamlight.tables.cells import find_id_column, get_cell_text, is_summary_label
from loamlight.tables.rows import iter_sheets

_MAX_RANGE_LENGTH = 1000
_MAX_ENTRY_COUNT = 100_000


class _ManifestHeader(NamedTuple):
    column_count: int
    sample_column: int
    scan_column: int
    """The column of scan names or ranges, or of the first scan number of each range."""
    last_scan_column: int | None


def normalize_manifest_entry(text: str) -> str:
    """Normalize a scan name or number for comparison: '007' and '7.0' become '7', and names are case-folded."""
    integer_match = re.fullmatch(r"0*(\d+?)([.,]0+)?", text)
    return integer_match[1] if integer_match else text.replace("\\", "/").casefold()


def read_group_manifest(data: bytes) -> Iterable[tuple[str, str]]:
    """Return `(entry, sample_id)` pairs, where an entry is a normalized scan name or number.

    The columns are `sample` and `scan`, or `sample`, `first` and `last`. A `scan` cell may be a range such as '4-6'.
    """
    _, sheet_rows = next(iter_sheets(data), ("", iter(())))
    rows = ((row_number, [*map(get_cell_text, cells)]) for row_number, cells in sheet_rows)
    header = _read_header(rows)
    sample_ids_by_entry: dict[str, str] = {}
    for row_number, row in rows:
        cells = row + [""] * header.column_count
        sample_id = cells[header.sample_column]
        if is_summary_label(sample_id):
            continue
        scan_text = cells[header.scan_column]
        last_scan_text = "" if header.last_scan_column is None else cells[header.last_scan_column]
        entries = _expand_entries(scan_text, last_scan_text)
        if not sample_id or not scan_text or not 0 < len(entries) <= _MAX_RANGE_LENGTH:
            raise LoamlightError(
                f"Row {row_number} of the `groups` file needs a sample, and a scan or an ascending range of up to "
                f"{_MAX_RANGE_LENGTH:,} scan numbers."
            )
        for entry in entries:
            if sample_ids_by_entry.setdefault(entry, sample_id) != sample_id:
                raise LoamlightError(f"Row {row_number} of the `groups` file assigns scan {entry} to a second sample.")
        if len(sample_ids_by_entry) > _MAX_ENTRY_COUNT:
            raise LimitExceededError(f"The `groups` file lists more than {_MAX_ENTRY_COUNT:,} scans. Split the upload.")
    if not sample_ids_by_entry:
        raise LoamlightError("The `groups` file lists no scans under its header.")
    return sample_ids_by_entry.items()


def _read_header(rows: Iterator[tuple[int, list[str]]]) -> _ManifestHeader:
    """Consume `rows` up to and including the first row that names a sample column and a scan column."""
    for _, cells in rows:
        scan_column = _find_column(cells, "scan|file|spectr|first|from|start")
        last_scan_column = _find_column(cells, r"last|to\b|end")
        sample_column = find_id_column(
            ["" if column in (scan_column, last_scan_column) else text for column, text in enumerate(cells)]
        )
        if sample_column is not None and scan_column is not None:
            return _ManifestHeader(len(cells), sample_column, scan_column, last_scan_column)
    raise LoamlightError("The `groups` file needs the columns sample and scan, or sample, first and last.")


def _find_column(column_names: list[str], pattern: str) -> int | None:
    return next((column for column, name in enumerate(column_names) if re.match(pattern, name, re.IGNORECASE)), None)


def _expand_entries(scan_text: str, last_scan_text: str) -> list[str]:
    """Return one row's entries: none for an invalid range, and at most `_MAX_RANGE_LENGTH + 1`."""
    bounds = [scan_text, last_scan_text] if last_scan_text else re.split(r"\s*[-–]\s*", scan_text)
    if len(bounds) == 2 and all(re.fullmatch(r"\d{1,9}", normalize_manifest_entry(bound)) for bound in bounds):
        first_number, last_number = (int(normalize_manifest_entry(bound)) for bound in bounds)
        scan_numbers = range(first_number, last_number + 1)
        return [*map(str, scan_numbers[: _MAX_RANGE_LENGTH + 1])]
    return [] if last_scan_text else [normalize_manifest_entry(scan_text)]
