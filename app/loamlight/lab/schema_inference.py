"""Infer the role, property, unit and method of each column of a lab table, and set questions on ambiguous columns.

The web page removes the suffix of a question that starts with "For example" or "Answer '", and treats a
question that contains "sample id" as being about the id column.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import islice

from loamlight.lab import vocabulary
from loamlight.lab.cell_parsing import is_missing_value, is_numeric_cell, parse_qualifier_sign
from loamlight.lab.column_mapping import ColumnMapping, SheetMapping
from loamlight.lab.column_overrides import ColumnOverride
from loamlight.lab.headings import ParsedHeader, detect_lab_method, matches_header, normalize_words, parse_column_header
from loamlight.lab.ids import SampleIdResolver, select_id_columns
from loamlight.lab.methods import UNSPECIFIED_METHOD, MethodMatch, build_method_specific_name, compare_methods
from loamlight.lab.table import WORKSHEET_COLUMN, LabColumn, LabTable
from loamlight.soil.properties import PROPERTIES
from loamlight.soil.units import get_conversion_factor, normalize_unit
from loamlight.tables.cells import get_cell_text

_MAX_PREVIEW_CELLS = 20
_MIN_GROUP_COUNT = 3
_QUALIFIER_SIGNS = {"<", "<=", "≤", ">", ">=", "≥"}
# Header words of an annotation column, which describes a result column, as in "P method" or "P flag".
_ANNOTATION_WORD_PATTERN = r"\b(method|flag|qualifier|sign|prefix)s?\b"
_DETAIL_HEADER_PATTERN = f"{vocabulary.DEPTH_HEADER_PATTERN}|{vocabulary.LOCATION_HEADER_PATTERN}"


def infer_sheet_mapping(
    table: LabTable, resolve_id: SampleIdResolver, overrides: Mapping[str, ColumnOverride], methods: Mapping[str, str]
) -> SheetMapping:
    """Infer the mapping of every column. `overrides` is keyed by heading, and `methods` by property or heading.

    Ambiguities and errors are recorded in the mapping as questions and problems, and are not raised.
    """
    mapping = SheetMapping(
        [_infer_column_mapping(heading, column, overrides.get(heading)) for heading, column in table.columns.items()]
    )
    select_id_columns(table, mapping, overrides, resolve_id)
    for column in mapping.columns:
        if column.use == "qualifier":
            _link_qualifier_column(table, mapping, column)
        elif re.search(r"\bmethod", normalize_words(column.heading)) and column.heading not in overrides:
            _apply_method_column(table, mapping, column)
    _apply_method_overrides(mapping, methods)
    _resolve_duplicate_properties(table, mapping)
    if not mapping.get_columns_by_role("id"):
        mapping.problems.append("No column of the lab sheet matches the scans' ids, and none is headed 'Sample'.")
    if not mapping.get_columns_by_role("result"):
        mapping.problems.append("The lab sheet has no column of results, such as 'SOC %' or 'Clay g/kg'.")
    return mapping


def _infer_column_mapping(heading: str, table_column: LabColumn, override: ColumnOverride | None) -> ColumnMapping:
    """Infer the mapping of one column from its header and cells, without regard to the other columns."""
    nonmissing_cells = [cell for cell in table_column.cells.values() if not is_missing_value(cell)]
    if not nonmissing_cells:
        return ColumnMapping(heading, notes=["Empty."])
    distinct_texts = dict.fromkeys(map(get_cell_text, nonmissing_cells))
    column = ColumnMapping(heading, cells=[text[:100] for text in islice(distinct_texts, _MAX_PREVIEW_CELLS)])
    header = _parse_header_with_method(table_column)
    has_numbers = any(map(is_numeric_cell, nonmissing_cells))
    has_result_header = (
        header.property_name in PROPERTIES or header.ambiguity or (header.unit and not header.is_descriptive)
    )
    if override and (override.use or override.property or override.unit or override.only):
        column.use = override.use or ("detail" if override.only else "result")
        column.only = override.only
        column.of = override.of
        if column.use == "ignore":
            column.notes.append("Ignored as requested.")
    elif not has_numbers and _is_qualifier_column(table_column.header, distinct_texts):
        column.use = "qualifier"
    elif has_numbers and has_result_header:
        column.use = "result"
    elif heading == WORKSHEET_COLUMN or matches_header(_DETAIL_HEADER_PATTERN, table_column.header):
        column.use = "detail"
        column.notes.append("Distinguishes rows that have the same id.")
    elif (
        matches_header(vocabulary.GROUP_HEADER_PATTERN, table_column.header) and len(distinct_texts) >= _MIN_GROUP_COUNT
    ):
        column.use = "group"
        column.notes.append("Samples in the same group are held out together in cross-validation.")
    else:
        column.notes.append("Not a lab result with a unit. To use it, give its property and unit.")
    if column.use == "result":
        has_percent_cells = _has_percent_cells(distinct_texts)
        _map_result_column(column, header, override or ColumnOverride(), has_percent_cells=has_percent_cells)
    return column


def _is_qualifier_column(header: str, texts: Collection[str]) -> bool:
    """Return whether a column contains bare signs, or has a header like "P flag" and contains codes like "U"."""
    if not _QUALIFIER_SIGNS.isdisjoint(texts):
        return True
    return bool(re.search(_ANNOTATION_WORD_PATTERN, normalize_words(header))) and any(map(parse_qualifier_sign, texts))


def _has_percent_cells(texts: Collection[str]) -> bool:
    """Return whether `texts` contains "%" and every number, except limits such as "<0.5", ends with it."""
    numbers = (text for text in texts if is_numeric_cell(text) and text[0] not in "<>")
    return all(text.endswith("%") for text in numbers) and any("%" in text for text in texts)


def _parse_header_with_method(table_column: LabColumn) -> ParsedHeader:
    """Parse a column's header together with its method, which can determine the property.

    For example, "pH" with the method "CaCl2" is `ph_cacl2`, and "K" with "aqua regia" is `k_total`.
    """
    header = parse_column_header(table_column.header)
    if not table_column.method:
        return header
    standard_method = detect_lab_method(table_column.method)
    method = header.method or standard_method or table_column.method
    if header.property_name in PROPERTIES or header.ambiguity:
        solution = re.search(r"\b(h2o|water|cacl2|kcl)\b", normalize_words(table_column.method))
        is_ph = matches_header(r"(.* )?ph( .*)?", table_column.header)
        suffix = solution[0] if solution and is_ph else standard_method or ""
        header = parse_column_header(f"{table_column.header} {suffix}")
    return replace(header, method=method)


def _map_result_column(
    column: ColumnMapping, header: ParsedHeader, override: ColumnOverride, *, has_percent_cells: bool
) -> None:
    """Set the property, unit, method and conversion factor of a result column, or a question if one is unknown."""
    property_name = parse_column_header(override.property).property_name if override.property else header.property_name
    unit = normalize_unit(override.unit) if override.unit else header.unit
    if not unit and has_percent_cells:
        unit = "%"
    column.property = property_name
    column.unit = unit
    column.method = override.method or header.method
    column.confirmed = override.confirmed
    standard_property = PROPERTIES.get(property_name)
    if not property_name:
        column.set_question("which property is it? Give it a name.")
    elif header.ambiguity and (not override.property or property_name == "ph"):
        column.property = None
        column.set_question(header.ambiguity)
    elif has_percent_cells and not override.unit and not (unit or "").startswith("%"):
        column.set_question(f"its heading gives the unit {unit}, but its cells are in %. Which unit is correct?")
    elif not standard_property:
        column.factor = 1
        column.stored_unit = unit or ""
    elif standard_property.unit == "pH":
        column.factor = 1
        column.unit = column.stored_unit = "pH"
    elif not unit:
        column.set_question(f"what is its unit? For example '{standard_property.unit}'.")
    elif factor := get_conversion_factor(property_name, unit):
        column.factor = factor
        column.stored_unit = standard_property.unit
    else:
        column.set_question(
            f"{unit} cannot be converted to {standard_property.unit}. Give the column a custom property name."
        )


def _find_annotated_columns(table: LabTable, mapping: SheetMapping, annotation: ColumnMapping) -> list[ColumnMapping]:
    """Return the result columns that a method or qualifier column could refer to.

    If its header names a property ("P flag"), these are that property's columns, preferring adjacent ones. Otherwise
    ("Flag") they are the adjacent result columns.
    """
    index = mapping.columns.index(annotation)
    adjacent_columns = [column for column in mapping.columns[max(index - 1, 0) : index + 2] if column.use == "result"]
    header_words = normalize_words(table.columns[annotation.heading].header)
    property_words = re.sub(_ANNOTATION_WORD_PATTERN, "", header_words).strip()
    if not property_words:
        return adjacent_columns
    property_name = parse_column_header(property_words).property_name
    # The first word of a property's name also matches, so "pH method" refers to `ph_h2o`.
    property_columns = [
        column
        for column in mapping.get_columns_by_role("result")
        if property_name in (column.property, (column.property or "").split("_")[0])
    ]
    return [column for column in property_columns if column in adjacent_columns] or property_columns


def _link_qualifier_column(table: LabTable, mapping: SheetMapping, qualifier: ColumnMapping) -> None:
    """Set `qualifier.of` to the heading of the result column that it applies to, or set a question."""
    result_columns = mapping.get_columns_by_role("result")
    explicit_targets = [column for column in result_columns if column.heading == qualifier.of]
    targets = explicit_targets or _find_annotated_columns(table, mapping, qualifier)
    if len(targets) == 1 and qualifier.of in (None, targets[0].heading):
        qualifier.of = targets[0].heading
        qualifier.notes = [f"Its signs apply to {qualifier.of!r}."]
    else:
        example_heading = (targets or result_columns or [qualifier])[-1].heading
        qualifier.set_question(f"which column do its signs apply to? For example 'qualifies {example_heading}'.")


def _apply_method_column(table: LabTable, mapping: SheetMapping, method_column: ColumnMapping) -> None:
    """Copy the method in `method_column` to its result column, or set a question if it contains several methods."""
    if method_column.use == "result" or not method_column.cells:
        return
    first_method = method_column.cells[0]
    if len(method_column.cells) > 1:
        method_column.use = "detail"
        method_column.set_question(
            f"it names several methods ({', '.join(method_column.cells[:4])}), whose values are never pooled. "
            f"Which one should be used? For example 'only {first_method}'."
        )
        return
    targets = _find_annotated_columns(table, mapping, method_column)
    # A column headed only "Method" could describe any of several result columns, not just the adjacent one.
    is_ambiguous = (
        normalize_words(method_column.heading) == "method" and len(mapping.get_columns_by_role("result")) != 1
    )
    if len(targets) == 1 and not is_ambiguous:
        target = targets[0]
        target.method = target.method or detect_lab_method(first_method) or first_method
        method_column.notes = [f"The method of {target.heading!r}."]


def _apply_method_overrides(mapping: SheetMapping, methods: Mapping[str, str]) -> None:
    """Set the method of each result column whose heading or property is a key of `methods`."""
    result_columns = mapping.get_columns_by_role("result")
    for key, method in methods.items():
        matching_columns = [
            column
            for column in result_columns
            if key == column.heading or parse_column_header(key).property_name == column.property
        ]
        for column in matching_columns:
            column.method = method
        # While a column has an open question, the answer could still map it to this property.
        if not matching_columns and not any(column.question for column in result_columns):
            property_names = ", ".join(dict.fromkeys(column.property or "" for column in result_columns))
            mapping.problems.append(f"A method is given for {key!r}, which the sheet lacks. It has {property_names}.")


def _resolve_duplicate_properties(table: LabTable, mapping: SheetMapping) -> None:
    """Split a property that has columns with different methods, as `p` into `p_olsen` and `p_bray_1`.

    A column gets a question instead if it shares its method and a row with another column of the property, or if only
    some of the property's columns state a method.
    """
    columns_by_property = defaultdict(list)
    for column in mapping.get_columns_by_role("result"):
        if not column.question:
            columns_by_property[column.property].append(column)
    for property_name, columns in columns_by_property.items():
        methods = [column.method or UNSPECIFIED_METHOD for column in columns]
        for column, method in zip(columns, methods, strict=True):
            matches = [compare_methods(method, other_method) for other_method in methods]
            rows = table.columns[column.heading].cells.keys()
            has_overlapping_duplicate = any(
                rows & table.columns[other_column.heading].cells.keys()
                for other_column, match in zip(columns, matches, strict=True)
                if other_column is not column and match is MethodMatch.SAME
            )
            if has_overlapping_duplicate or MethodMatch.UNKNOWN in matches:
                column.set_question(f"another column also contains {property_name}. Which one should be used?")
            elif MethodMatch.DIFFERENT in matches:
                column.property = build_method_specific_name(property_name or "", method)
