"""Match the ids in a lab sheet to scanned samples, and select the columns that hold the ids."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from loamlight.lab.column_mapping import ColumnMapping, SheetMapping
from loamlight.lab.column_overrides import ColumnOverride
from loamlight.lab.headings import matches_header
from loamlight.lab.table import LabColumn, LabTable
from loamlight.lab.vocabulary import ID_HEADER_PATTERN
from loamlight.spectra.samples import normalize_sample_id
from loamlight.tables.cells import find_id_column

SampleIdResolver = Callable[[str], list[str]]
"""Maps an id in a lab sheet to the ids of the scanned samples that it could refer to."""

# A second column makes the id column ambiguous if it has at least this fraction of the best column's matches. The
# threshold is high because any column of integers matches some ids by chance.
_MIN_COMPETING_MATCH_FRACTION = 0.8
_MIN_COMPETING_MATCH_FRACTION_WITH_ID_HEADER = 0.2
_MAX_DETAIL_COLUMNS = 4


class _ColumnMatches(NamedTuple):
    """The scanned samples that a candidate id column matches."""

    table_column: LabColumn
    sample_id_by_row: dict[int, str]
    sample_count: int


def create_sample_id_resolver(sample_ids: Collection[str]) -> SampleIdResolver:
    """Return a resolver for `sample_ids`.

    An exact match takes precedence. Otherwise case, separators and leading zeros are ignored.
    """
    exact_ids = set(sample_ids)
    ids_by_key = defaultdict(list)
    ids_by_basename_key = defaultdict(list)
    for sample_id in dict.fromkeys(sample_ids):
        ids_by_key[_compute_match_key(sample_id)].append(sample_id)
        basename = sample_id.rpartition("/")[2]
        ids_by_basename_key[_compute_match_key(basename)].append(sample_id)
    # A basename that occurs in several directories resolves to all of them: P1 could be fieldA/P1 or fieldB/P1.
    ids_by_key |= {key: ids for key, ids in ids_by_basename_key.items() if len(ids) > 1}

    def resolve_id(sheet_id: str) -> list[str]:
        return [sheet_id] if sheet_id in exact_ids else ids_by_key.get(_compute_match_key(sheet_id), [])

    return resolve_id


def _compute_match_key(sample_id: str) -> tuple[str, ...]:
    """Split an id into tokens, ignoring case, separators and the leading zeros that spreadsheets drop."""
    tokens = re.findall(r"\d+|[^\d\s_/-]+|-$", normalize_sample_id(sample_id).strip().casefold())
    # Zeros are significant in an id with a decimal point: 1.1 differs from 1.01.
    return tuple(token.lstrip("0") if token.isdecimal() and "." not in tokens else token for token in tokens)


def extract_row_ids(
    table: LabTable, mapping: SheetMapping, id_columns: list[ColumnMapping], resolve_id: SampleIdResolver
) -> dict[int, str]:
    """Return the id of each row by row index, from the first of `id_columns` that has a cell in that row.

    If the scans are named by id and depth (A7_0-15) or by field and id, the row's detail cells are joined to its id.
    """
    detail_mappings = mapping.get_columns_by_role("detail")[:_MAX_DETAIL_COLUMNS]
    detail_columns = [table.columns[column.heading] for column in detail_mappings]
    row_ids = {}
    for id_mapping in reversed(id_columns):
        id_column = table.columns[id_mapping.heading]
        for row in id_column.cells:
            details = [
                text for column in detail_columns if column is not id_column and (text := column.get_cell_text(row))
            ]
            row_ids[row] = _select_row_id(id_column.get_cell_text(row), details, resolve_id)
    return row_ids


def _select_row_id(base_id: str, details: list[str], resolve_id: SampleIdResolver) -> str:
    """Return the first combination of `base_id` and `details` that matches a scanned sample, or else `base_id`."""
    # Two joined numbers can match by chance, so a numeric id that matches without details is left unchanged.
    if not details or (base_id.isdecimal() and resolve_id(base_id)):
        return base_id
    composite_ids = [" ".join([base_id, *details])]
    for detail in details:
        composite_ids += [f"{base_id} {detail}", f"{detail} {base_id}"]
    return next(filter(resolve_id, composite_ids), base_id)


def select_id_columns(
    table: LabTable, mapping: SheetMapping, overrides: Mapping[str, ColumnOverride], resolve_id: SampleIdResolver
) -> None:
    """Give the "id" role to the column that matches the most scanned samples, or set questions if that is ambiguous.

    Columns with no rows in common can all be selected, because each worksheet may have its own id column.
    """
    explicit_columns = mapping.get_columns_by_role("id")
    candidates = explicit_columns + [
        column
        for column in mapping.columns
        if column.use != "result" and column.heading not in overrides and column.cells
    ]
    matches = {column.heading: _match_column_to_samples(table, mapping, column, resolve_id) for column in candidates}
    default_index = find_id_column([table.columns[column.heading].header for column in candidates])
    default_column = None if default_index is None else candidates[default_index]
    candidates.sort(
        key=lambda column: (column.use != "id", -matches[column.heading].sample_count, column is not default_column)
    )
    selected_columns: list[ColumnMapping] = []
    for column in candidates:
        rows = table.columns[column.heading].cells.keys()
        overlapping_column = next(
            (selected for selected in selected_columns if rows & table.columns[selected.heading].cells.keys()), None
        )
        if overlapping_column is None:
            is_fallback = column is default_column and not selected_columns
            if matches[column.heading].sample_count or column.use == "id" or is_fallback:
                column.use = "id"
                column.notes = ["The sample id."]
                selected_columns.append(column)
        elif column.use == "id":
            column.set_question(f"{overlapping_column.heading!r} is also set as the sample id. Which one is correct?")
        elif not explicit_columns and _is_competing_column(
            matches[column.heading], matches[overlapping_column.heading]
        ):
            _set_ambiguous_id_question(overlapping_column, column, matches)
            _set_ambiguous_id_question(column, overlapping_column, matches)


def _match_column_to_samples(
    table: LabTable, mapping: SheetMapping, column: ColumnMapping, resolve_id: SampleIdResolver
) -> _ColumnMatches:
    sample_id_by_row = {
        row: matching_ids[0]
        for row, row_id in extract_row_ids(table, mapping, [column], resolve_id).items()
        if (matching_ids := resolve_id(row_id))
    }
    return _ColumnMatches(table.columns[column.heading], sample_id_by_row, len(set(sample_id_by_row.values())))


def _is_competing_column(candidate: _ColumnMatches, best: _ColumnMatches) -> bool:
    """Return whether `candidate` could be the id column instead of `best`."""
    has_id_header = matches_header(ID_HEADER_PATTERN, candidate.table_column.header)
    if not candidate.sample_id_by_row:
        # A lab's row counter (1, 2, 3, ...) matches any numbered scans, so its matches may be coincidental.
        best_ids = [best.table_column.get_cell_text(row) for row in best.sample_id_by_row]
        is_best_a_counter = best_ids == [str(number) for number in range(1, len(best_ids) + 1)]
        distinct_count = len(set(map(str, candidate.table_column.cells.values())))
        return (
            has_id_header
            and is_best_a_counter
            and distinct_count >= best.sample_count > 0
            and not matches_header(r"sample.*|id", best.table_column.header)
        )
    min_fraction = _MIN_COMPETING_MATCH_FRACTION_WITH_ID_HEADER if has_id_header else _MIN_COMPETING_MATCH_FRACTION
    agrees_with_best = candidate.sample_id_by_row.items() <= best.sample_id_by_row.items()
    return candidate.sample_count >= max(2, min_fraction * best.sample_count) and not agrees_with_best


def _set_ambiguous_id_question(
    column: ColumnMapping, alternative: ColumnMapping, matches: Mapping[str, _ColumnMatches]
) -> None:
    column.set_question(
        f"is this the sample id, or is {alternative.heading!r}? They match {matches[column.heading].sample_count} and "
        f"{matches[alternative.heading].sample_count} scanned samples. Answer 'sample id' for the correct column."
    )
