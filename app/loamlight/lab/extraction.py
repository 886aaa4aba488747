"""Apply a sheet mapping to a lab table, converting its cells to lab results."""

import math
from collections import defaultdict
from collections.abc import Iterable

from loamlight.core.errors import LoamlightError
from loamlight.lab.cell_parsing import (
    CellRemark,
    detect_decimal_separator,
    is_missing_value,
    is_numeric_cell,
    parse_lab_cell,
    parse_qualifier_sign,
)
from loamlight.lab.column_mapping import ColumnMapping, SheetMapping
from loamlight.lab.headings import matches_header
from loamlight.lab.ids import SampleIdResolver, extract_row_ids
from loamlight.lab.methods import UNSPECIFIED_METHOD
from loamlight.lab.results import LabResult, check_value_in_range
from loamlight.lab.table import WORKSHEET_COLUMN, LabColumn, LabTable
from loamlight.lab.vocabulary import DEPTH_HEADER_PATTERN
from loamlight.tables.cells import is_summary_label

_NOTE_BY_REMARK: dict[CellRemark, str] = {
    "below_limit": "Below the detection limit, and counted as half the limit",
    "below_unknown_limit": "Below a detection limit that the sheet does not state, and not used",
    "above_range": "Above the method's range, and not used",
    "flagged": "Flagged by the lab, and used",
    "text": "Text instead of a number, and not used",
}
_MAX_EXAMPLES_PER_MESSAGE = 5


def extract_lab_results(
    table: LabTable, mapping: SheetMapping, resolve_id: SampleIdResolver
) -> dict[str, list[LabResult]]:
    """Return the lab results of each result column that has no open question, by heading.

    Updates `mapping` with row counts, excluded samples, problems, questions and notes.
    """
    sample_id_by_row = _match_rows_to_samples(table, mapping, resolve_id)
    _check_row_filters(table, mapping)
    _exclude_conflicting_rows(table, mapping, sample_id_by_row)
    _exclude_overlong_rows(table, mapping, sample_id_by_row)
    result_columns = mapping.get_columns_by_role("result")
    decimal_separator = detect_decimal_separator(
        cell for column in result_columns for cell in table.columns[column.heading].cells.values()
    )
    return {
        column.heading: _extract_column_results(table, mapping, column, sample_id_by_row, decimal_separator)
        for column in result_columns
        if not column.question
    }


def _match_rows_to_samples(table: LabTable, mapping: SheetMapping, resolve_id: SampleIdResolver) -> dict[int, str]:
    """Return the id of the scanned sample for each matching row, and record the other data rows as excluded."""
    row_ids = extract_row_ids(table, mapping, mapping.get_columns_by_role("id"), resolve_id)
    sheet_ids = set(row_ids.values())
    result_columns = [table.columns[column.heading] for column in mapping.get_columns_by_role("result")]
    numeric_rows = {row for column in result_columns for row, cell in column.cells.items() if is_numeric_cell(cell)}
    row_filters = [(table.columns[column.heading], column.only) for column in mapping.columns if column.only]
    sample_id_by_row = {}
    exclusions = []
    for row, location in enumerate(table.row_locations):
        row_id = row_ids.get(row, "")
        matching_ids = resolve_id(row_id) if row_id else []
        if any(column.get_cell_text(row) not in (required_text, "") for column, required_text in row_filters):
            continue
        # A row with neither a matching id nor a number is a title, a note or a signature.
        if not matching_ids and row not in numeric_rows:
            continue
        has_id = bool(row_id) and not is_summary_label(row_id)
        if has_id:
            mapping.row_count += 1
        # An inexact match is accepted only if no other row has the scanned sample's exact id.
        if len(matching_ids) == 1 and (matching_ids[0] == row_id or matching_ids[0] not in sheet_ids):
            sample_id_by_row[row] = matching_ids[0]
        elif not has_id:
            exclusions.append((row_id, f"{_capitalize_first_letter(location)} has no sample id."))
        elif matching_ids:
            alternatives = " or ".join(matching_ids[:_MAX_EXAMPLES_PER_MESSAGE])
            exclusions.append((row_id, f"The id is ambiguous: it could be {alternatives}."))
        else:
            exclusions.append((row_id, "No scanned sample has this id."))
    mapping.matched_row_count = len(sample_id_by_row)
    for row_id, reason in dict.fromkeys(exclusions):
        mapping.excluded_samples.append({"sample_id": row_id, "reason": reason})
    return sample_id_by_row


def _check_row_filters(table: LabTable, mapping: SheetMapping) -> None:
    """Set a question on each column whose `only` filter matches no row."""
    for column in mapping.columns:
        cell_texts = map(table.columns[column.heading].get_cell_text, range(len(table.row_locations)))
        if column.only and column.only not in cell_texts:
            examples = ", ".join(column.cells[:_MAX_EXAMPLES_PER_MESSAGE])
            column.set_question(f"no row has the value {column.only!r}. The column contains {examples}.")


def _exclude_conflicting_rows(table: LabTable, mapping: SheetMapping, sample_id_by_row: dict[int, str]) -> None:
    """Remove the samples whose rows differ in depth, location or worksheet, because such rows are not replicates."""
    for column in mapping.columns:
        table_column = table.columns[column.heading]
        is_ignored_depth = column.use == "ignore" and matches_header(DEPTH_HEADER_PATTERN, table_column.header)
        if column.use != "detail" and not is_ignored_depth:
            continue
        texts_by_sample_id = defaultdict(set)
        for row in sample_id_by_row.keys() & table_column.cells.keys():
            texts_by_sample_id[sample_id_by_row[row]].add(table_column.get_cell_text(row))
        conflicting_ids = {sample_id for sample_id, texts in texts_by_sample_id.items() if len(texts) > 1}
        if column.heading == WORKSHEET_COLUMN:
            conflicting_ids &= _find_worksheet_conflicts(table, mapping, sample_id_by_row)
        if conflicting_ids and column.use == "detail":
            example_id = min(conflicting_ids)
            first_text, second_text, *_ = sorted(texts_by_sample_id[example_id])
            column.set_question(
                f"the rows of {example_id} differ in this column ({first_text} and {second_text}), so they are not "
                f"replicates. Which was scanned? For example 'only {first_text}'."
            )
        reason = f"Its rows differ in {column.heading!r}, so they are not replicates of one sample."
        for sample_id in sorted(conflicting_ids):
            mapping.excluded_samples.append({"sample_id": sample_id, "reason": reason})
        conflicting_rows = [row for row, sample_id in sample_id_by_row.items() if sample_id in conflicting_ids]
        for row in conflicting_rows:
            del sample_id_by_row[row]


def _find_worksheet_conflicts(table: LabTable, mapping: SheetMapping, sample_id_by_row: dict[int, str]) -> set[str]:
    """Return the ids of the samples that have different values of one property on different worksheets."""
    worksheet_column = table.columns[WORKSHEET_COLUMN]
    # (sample id, property) -> worksheet -> cell texts
    cell_texts: dict[tuple[str, str | None], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for column in mapping.get_columns_by_role("result"):
        table_column = table.columns[column.heading]
        for row in sample_id_by_row.keys() & table_column.cells.keys():
            worksheet = worksheet_column.get_cell_text(row)
            cell_texts[sample_id_by_row[row], column.property][worksheet].add(table_column.get_cell_text(row))
    return {
        sample_id
        for (sample_id, _), texts_by_worksheet in cell_texts.items()
        if len(set(map(frozenset, texts_by_worksheet.values()))) > 1
    }


def _exclude_overlong_rows(table: LabTable, mapping: SheetMapping, sample_id_by_row: dict[int, str]) -> None:
    """Remove the rows that have more cells than the header, and report each as a problem."""
    for row in sorted(table.overlong_rows & sample_id_by_row.keys()):
        location = _capitalize_first_letter(table.row_locations[row])
        mapping.problems.append(f"{location} has more cells than the header. Check it for an extra separator or comma.")
        del sample_id_by_row[row]


def _extract_column_results(
    table: LabTable,
    mapping: SheetMapping,
    column: ColumnMapping,
    sample_id_by_row: dict[int, str],
    decimal_separator: str | None,
) -> list[LabResult]:
    """Convert the cells of one result column to the stored unit. Invalid cells are added to `mapping.problems`."""
    table_column = table.columns[column.heading]
    property_name = column.property or ""
    qualifier_columns = [
        table.columns[qualifier.heading]
        for qualifier in mapping.get_columns_by_role("qualifier")
        if qualifier.of == column.heading
    ]
    group_columns = [table.columns[group.heading] for group in mapping.get_columns_by_role("group")]
    detection_limit = _parse_detection_limit(table_column, decimal_separator)
    results = []
    sample_ids_by_remark = defaultdict(list)
    for row, cell in table_column.cells.items():
        if row not in sample_id_by_row or is_missing_value(cell):
            continue
        location = f"In {table.row_locations[row]} of column {column.heading!r}"
        text = table_column.get_cell_text(row)
        sign = _get_first_nonempty(parse_qualifier_sign(source.get_cell_text(row)) for source in qualifier_columns)
        if sign:
            cell = text = sign + text.lstrip("<>≤≥")
        try:
            value, remark = parse_lab_cell(cell, decimal_separator, detection_limit)
            value *= column.factor or 1
            check_value_in_range(property_name, value, location)
        except ValueError as error:
            mapping.problems.append(f"{location}, {text[:40]!r} {error}.")
            continue
        except LoamlightError as error:
            mapping.problems.append(str(error))
            continue
        if remark:
            sample_ids_by_remark[remark].append(sample_id_by_row[row])
        results.append(
            LabResult(
                sample_id=sample_id_by_row[row],
                property=property_name,
                value=None if math.isnan(value) else value,
                unit=column.stored_unit or "",
                method=column.method or UNSPECIFIED_METHOD,
                reported=text[:100],
                origin=f"{table.row_locations[row]}, {column.heading}",
                group=_get_first_nonempty(source.get_cell_text(row) for source in group_columns),
            )
        )
    column.notes.extend(_format_remark_note(remark, sample_ids) for remark, sample_ids in sample_ids_by_remark.items())
    return results


def _parse_detection_limit(column: LabColumn, decimal_separator: str | None) -> float:
    """Return the column's detection limit, or NaN if it is missing or invalid."""
    try:
        return parse_lab_cell(str(column.detection_limit).lstrip("<"), decimal_separator).value
    except ValueError:
        return math.nan


def _format_remark_note(remark: CellRemark, sample_ids: list[str]) -> str:
    omitted_count = len(sample_ids) - _MAX_EXAMPLES_PER_MESSAGE
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return f"{_NOTE_BY_REMARK[remark]}: {', '.join(sample_ids[:_MAX_EXAMPLES_PER_MESSAGE])}{suffix}."


def _get_first_nonempty(texts: Iterable[str]) -> str | None:
    return next(filter(None, texts), None)


def _capitalize_first_letter(text: str) -> str:
    # str.capitalize() would also lower the case of column letters and worksheet names.
    return text[0].upper() + text[1:]
