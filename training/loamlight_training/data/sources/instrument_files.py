"""Reader for instrument files whose lab values are in a separate sheet."""

import logging
from dataclasses import replace
from pathlib import Path

from loamlight.core.errors import LoamlightError
from loamlight.core.limits import NO_LIMITS
from loamlight.formats.batch_reader import ScanFileReader
from loamlight.formats.grouping import ReplicateGrouping, group_into_samples
from loamlight.formats.paths import find_input_files
from loamlight.lab.ids import create_sample_id_resolver, extract_row_ids
from loamlight.lab.layout import read_lab_table
from loamlight.lab.schema_inference import infer_sheet_mapping
from loamlight.lab.table import WORKSHEET_COLUMN, LabTable
from loamlight.spectra.grid import create_uniform_grid
from loamlight.spectra.grid_requirements import GridRequirements
from loamlight.spectra.samples import get_sample_id
from loamlight.tables.rows import NumberedRow
from loamlight_training.data.sources.source import DataSource, join_scans_with_rows, open_decompressed

logger = logging.getLogger("loamlight.training")

# Every Vis-NIR instrument covers enough of this grid for a white reference scan to be detected.
_WHITE_REFERENCE_REQUIREMENTS = GridRequirements(create_uniform_grid(420, 10, 204), min_coverage_nm=200)


def read_instrument_source(path: Path, sheet_path: Path, group_by: str | None) -> DataSource:
    """Join the scans at `path` with the lab sheet by sample id, giving one row per matched scan.

    Replicate scans have the same sample id, so no computed split separates them. Raises `LoamlightError` if the sheet
    has no unambiguous id column, has conflicting rows for a sample, or matches no scan.
    """
    with open_decompressed(sheet_path) as content:
        table = read_lab_table(content)
    scans = list(ScanFileReader(NO_LIMITS).iter_scans(find_input_files([str(path)], [sheet_path])))
    samples = list(group_into_samples(scans, ReplicateGrouping.parse(group_by, None), _WHITE_REFERENCE_REQUIREMENTS))
    sample_ids = [get_sample_id(sample) for sample in samples]
    header, rows_by_id, unmatched_ids = _match_sheet_rows(table, sheet_path, sample_ids)
    if not rows_by_id:
        raise LoamlightError(
            f"No id in {sheet_path} ({', '.join(unmatched_ids[:3])}, …) matches a scan ({sample_ids[0]}, …). "
            "If each sample was scanned several times, add --group-by name."
        )
    if unmatched_ids:
        logger.warning(
            "%d rows of %s match no scan: %s.", len(unmatched_ids), sheet_path, ", ".join(unmatched_ids[:20])
        )
    sample_scans = [scan for sample in samples for scan in sample]
    scan_keys = [sample_id for sample_id, sample in zip(sample_ids, samples, strict=True) for _ in sample]
    source = join_scans_with_rows(sample_scans, scan_keys, header, rows_by_id)
    return replace(source, locations=[f"sample {key}" for key in scan_keys if key in rows_by_id])


def _match_sheet_rows(
    table: LabTable, sheet_path: Path, sample_ids: list[str]
) -> tuple[list[str], dict[str, NumberedRow], list[str]]:
    """Return the header, the sheet's rows merged by sample id, and the sheet's ids that match no single sample."""
    resolve_sample_id = create_sample_id_resolver(sample_ids)
    mapping = infer_sheet_mapping(table, resolve_sample_id, {}, {})
    id_columns = mapping.get_columns_by_role("id")
    if len(id_columns) == 0 or id_columns[0].question:
        raise LoamlightError(f"{sheet_path} must have exactly one column of sample ids. Name it 'Sample'.")
    value_columns = [
        table.columns[column.heading]
        for column in mapping.columns
        if column.use != "id" and column.heading != WORKSHEET_COLUMN
    ]
    rows_by_id: dict[str, NumberedRow] = {}
    unmatched_ids = []
    for row_index, sheet_id in sorted(extract_row_ids(table, mapping, id_columns, resolve_sample_id).items()):
        matching_ids = resolve_sample_id(sheet_id)
        if len(matching_ids) != 1:
            unmatched_ids.append(sheet_id)
            continue
        sample_id = matching_ids[0]
        _, cells = rows_by_id.setdefault(sample_id, (row_index, [sample_id, *[""] * len(value_columns)]))
        for index, column in enumerate(value_columns, 1):
            if row_index not in column.cells:
                continue
            if cells[index] not in ("", column.cells[row_index]):
                raise LoamlightError(
                    f"{sheet_path} has sample {sheet_id} twice, with a conflicting value in "
                    f"{table.row_locations[row_index]}. Keep one row per sample."
                )
            cells[index] = column.cells[row_index]
    return ["sample_id", *(column.header for column in value_columns)], rows_by_id, unmatched_ids
