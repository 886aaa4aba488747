"""Converting tables of spectra to scans, with their ids, metadata and ViewSpec or RS3 header fields."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np

from loamlight.core.errors import LoamlightError
from loamlight.core.messages import create_message
from loamlight.formats.tabular.column_major import VALUE_LABEL_PATTERN
from loamlight.formats.tabular.spectra_table import VALUE_LABEL_COLUMN, SpectraTable
from loamlight.spectra.scan import Scan, TableLayoutName
from loamlight.tables.cells import find_id_column, get_cell_text, is_summary_label

_MAX_PREVIEW_IDS = 5
_DISPERSION_LABEL_PATTERN = re.compile(
    r"(.*[\W_])?(s\.?d|st(an)?d(ard)?\.? ?(dev(iation)?|err(or)?)|stdev|std|sigma|error|variance)\W*", re.I
)
_RAW_SIGNAL_LABEL_PATTERN = re.compile(r"(.*\W)?(dark|reference|white( ref\w*)?|counts?|dn)\W*", re.I)
# The two patterns above are matched against this many trailing characters of a label.
_LABEL_SUFFIX_LENGTH = 60
_KUBELKA_MUNK_PATTERN = re.compile(r"kubelka|\bf ?\(r\W|\bk-m\b|\bk/s\b|^km$", re.I)
# A dispersion spectrum's median is below this fraction of the samples' median.
_MAX_DISPERSION_FRACTION = 0.5
# A raw signal's median is above any reflectance in percent.
_MAX_REFLECTANCE_PERCENT = 150


def build_scans_from_tables(
    layout_name: TableLayoutName, tables: list[SpectraTable], file_name: str, sheet_name: str, id_heading: str | None
) -> list[Scan]:
    """Build one scan per spectrum, skipping statistics and raw signals. The first scan has the `table_mapping`.

    `id_heading` names the id column, which is inferred if it is None.
    """
    scans: list[Scan] = []
    labels: list[str] = []
    for table in tables:
        columns = [(name, [*map(get_cell_text, cells)]) for name, cells in table.metadata_columns]
        value_labels = dict(columns).get(VALUE_LABEL_COLUMN, [""] * len(table.values))
        columns = [(name, cells) for name, cells in columns if any(cells) and name != VALUE_LABEL_COLUMN]
        column_names = [name for name, _ in columns]
        id_column = _select_id_column(columns, id_heading)
        ids = [""] * len(table.values)
        if id_column is not None:
            _, ids = columns.pop(id_column)
        for row, (scan_id, values) in enumerate(zip(ids, table.values, strict=True)):
            scan_name = scan_id or " ".join(filter(None, (file_name, sheet_name, table.locations[row])))
            scan = Scan(scan_name, table.grid, values)
            scan.metadata = {name: cells[row] for name, cells in columns if name and cells[row]} or None
            if row in table.errors:
                scan.error = create_message("unreadable", table.errors[row])
            has_kubelka_munk_label = any(map(_KUBELKA_MUNK_PATTERN.search, (value_labels[row], scan_id)))
            if has_kubelka_munk_label or re.search("kubelka", table.preamble, re.I):
                scan.quantity = "kubelka-munk"
            _apply_asd_header(scan, table.preamble)
            scans.append(scan)
            labels.append(f"{scan_id} {value_labels[row]}".strip())
    sample_indices = _find_sample_indices(scans, labels)
    skipped_labels = [label for index, label in enumerate(labels) if index not in sample_indices]
    scans = [scans[index] for index in sorted(sample_indices)]
    is_named_by_file = len(scans) == 1 and (id_column is None or bool(VALUE_LABEL_PATTERN.fullmatch(scans[0].name)))
    if is_named_by_file:
        scans[0].name = file_name
    if skipped_labels:
        text = f"These spectra are not samples, and were skipped: {', '.join(skipped_labels[:10])}."
        scans[0].notes.append(create_message("passed_over", text))
    scans[0].table_mapping = {
        "file": " ".join(filter(None, (file_name, sheet_name))),
        "layout": layout_name,
        "axis": tables[0].axis_unit or "nm",
        "id": None if is_named_by_file or id_column is None else column_names[id_column],
        "id_choices": column_names,
        "ids": [scan.name for scan in scans[:_MAX_PREVIEW_IDS]],
        "spectra": len(scans),
        "passed_over": skipped_labels,
        "encoding": None,
    }
    return scans


def _select_id_column(columns: list[tuple[str, list[str]]], requested_name: str | None) -> int | None:
    """Return the index of the id column, or None if `columns` is empty.

    The precedence is `requested_name`, a column with an id header, then the first column of unique labels.
    """
    if not columns:
        return None
    column_names = [name for name, _ in columns]
    if requested_name:
        if requested_name not in column_names:
            raise LoamlightError(
                f"The table has no column {requested_name[:100]!r}. It has {', '.join(column_names[:20])}."
            )
        return column_names.index(requested_name)
    # Prefer a column that varies: 'Probe' is German for a sample, but may also record the use of a contact probe.
    id_column = find_id_column([name if len(set(cells)) > 1 else "" for name, cells in columns])
    if id_column is None:
        id_column = find_id_column(column_names)
    if id_column is not None:
        return id_column
    candidates = [index for index, (name, cells) in enumerate(columns) if not _is_row_index_column(name, cells)] or [0]
    for index in candidates:
        _, cells = columns[index]
        is_unique = len(set(cells)) == len(cells)
        # After the first candidate, values must start with a letter, which excludes dates and measurements.
        if is_unique and (index == candidates[0] or all(re.search(r"^\W*[^\W\d]", cell) for cell in cells)):
            return index
    return candidates[0]


def _is_row_index_column(column_name: str, cells: list[str]) -> bool:
    """Return whether the column is a row index from R or pandas, including one that was read and saved again."""
    if re.fullmatch(r"Unnamed: \d+|\.\.\.\d+|index|level_0", column_name):
        return all(map(str.isdecimal, cells))
    if column_name not in ("", "X"):
        return False
    return any(cells == [*map(str, range(start, start + len(cells)))] for start in (0, 1))


def _find_sample_indices(scans: list[Scan], labels: list[str]) -> set[int]:
    """Return the indices of the scans that are samples.

    Dispersion spectra and raw signals are excluded first, then totals and averages. A step that would exclude every
    scan is skipped.
    """
    all_indices = set(range(len(scans)))
    indices = (all_indices - _find_auxiliary_indices(scans, labels)) or all_indices
    return {index for index in indices if not is_summary_label(labels[index])} or indices


def _find_auxiliary_indices(scans: list[Scan], labels: list[str]) -> set[int]:
    """Return the indices of dispersion spectra and raw signals, identified by both their label and their median."""
    suffixes = [label[-_LABEL_SUFFIX_LENGTH:] for label in labels]
    candidates = [
        index
        for index, suffix in enumerate(suffixes)
        if _DISPERSION_LABEL_PATTERN.fullmatch(suffix) or _RAW_SIGNAL_LABEL_PATTERN.fullmatch(suffix)
    ]
    if not candidates:
        return set()
    medians = [0 if scan.values is None else float(np.median(np.nan_to_num(scan.values))) for scan in scans]
    sample_median = np.median(np.delete(medians, candidates)) if len(candidates) < len(scans) else 0
    auxiliary_indices = set()
    for index in candidates:
        if _DISPERSION_LABEL_PATTERN.fullmatch(suffixes[index]):
            if medians[index] < _MAX_DISPERSION_FRACTION * sample_median:
                auxiliary_indices.add(index)
        elif medians[index] > _MAX_REFLECTANCE_PERCENT:
            auxiliary_indices.add(index)
    return auxiliary_indices


def _apply_asd_header(scan: Scan, header: str) -> None:
    """Set the error, splices, serial number and time of `scan` from the header of a ViewSpec or RS3 export."""
    if "Data is not compared to a white reference" in header:
        text = "The export holds counts or radiance, with no white reference. Take a white reference, then scan again."
        scan.error = create_message("not_reflectance", text)
    if splice_texts := re.findall(r"Join between \w+ and \w+ was (\d+)", header):
        scan.splices_nm = tuple(map(float, splice_texts))
    if serial_match := re.search(r"instrument number was\s+(\d+)", header):
        scan.instrument_serial = serial_match[1]
    if time_match := re.search(r"Spectrum saved: (\S+ at \S+)", header):
        with suppress(ValueError):
            scan.scanned_at = datetime.strptime(time_match[1], "%m/%d/%Y at %H:%M:%S").isoformat()
