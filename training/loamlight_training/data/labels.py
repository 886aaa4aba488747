"""Reads a training table's labels: selects the property columns and converts their units."""

import logging
from typing import NamedTuple

import numpy as np

from loamlight.core.arrays import BoolArray, Float64Array
from loamlight.core.errors import LoamlightError
from loamlight.lab.cell_parsing import detect_decimal_separator, is_missing_value, is_numeric_cell, parse_lab_column
from loamlight.lab.headings import ParsedHeader, parse_column_header
from loamlight.lab.methods import UNSPECIFIED_METHOD, MethodMatch, build_method_specific_name, compare_methods
from loamlight.models.manifest import PropertySpec
from loamlight.soil.properties import PROPERTIES, SoilProperty, infer_property_scale
from loamlight.soil.units import get_conversion_factor
from loamlight.tables.cells import Cell
from loamlight_training.data.provenance import PropertyProvenance
from loamlight_training.data.sources.source import DataSource

logger = logging.getLogger("loamlight.training")

MIN_LABEL_COUNT = 30
_MIN_SPARSE_LABEL_COUNT = 2


class _LabelColumn(NamedTuple):
    property_name: str
    column_name: str
    header: ParsedHeader
    cells: list[Cell]


def read_labels(
    source: DataSource,
    train_mask: BoolArray,
    requested_properties: list[str] | None,
    *,
    allow_sparse_labels: bool = False,
    quiet: bool = False,
) -> tuple[dict[str, PropertySpec], Float64Array]:
    """Return the specs of the trainable properties, and labels of shape (rows, properties) in the specs' units.

    A property is trainable if the rows in `train_mask` have at least `MIN_LABEL_COUNT` labels that are not all equal.
    Other properties are skipped, with a warning unless `quiet`. Raises `LoamlightError` if no property is trainable, or
    if one of `requested_properties` is absent or not trainable.

    With `allow_sparse_labels`, two labels suffice and those errors are not raised. Use it for a table that is merged
    with a larger one, or used only for evaluation.
    """
    decimal_separator = detect_decimal_separator(cell for _, cells in source.columns for cell in cells)
    min_label_count = _MIN_SPARSE_LABEL_COUNT if allow_sparse_labels else MIN_LABEL_COUNT
    specs: dict[str, PropertySpec] = {}
    labels_by_property = {}
    skip_reasons = []
    matched_names: set[str] = set()
    for property_name, column_name, header, cells in _select_label_columns(source, requested_properties):
        if property_name in matched_names:
            raise LoamlightError(f"Two columns contain {property_name}. Rename one, or select one with --properties.")
        matched_names |= {property_name, column_name}
        provenance = source.provenance.properties.get(property_name, PropertyProvenance())
        raw_values = np.array(parse_lab_column(column_name, cells, source.locations, decimal_separator))
        labels = _convert_to_standard_unit(column_name, header, provenance, raw_values, source.locations)
        train_labels = labels[train_mask & ~np.isnan(labels)]
        if len(train_labels) < min_label_count:
            skip_reasons.append(
                f"{column_name} has {len(train_labels)} training values, and at least {MIN_LABEL_COUNT} are needed."
            )
        elif np.ptp(train_labels) == 0:
            skip_reasons.append(f"{column_name} is constant: every training value is {train_labels[0]:g}.")
        else:
            specs[property_name] = _build_property_spec(column_name, header, provenance, train_labels)
            labels_by_property[property_name] = labels

    if not allow_sparse_labels:
        if missing_names := [name for name in requested_properties or () if name not in matched_names]:
            raise LoamlightError(f"The table has no column for {', '.join(missing_names)}.")
        if not specs or (requested_properties and skip_reasons):
            explanation = " ".join(skip_reasons) or "The table has no column of lab values, such as oc or clay."
            raise LoamlightError(f"Insufficient training data. {explanation}")
    if not specs:
        return {}, np.empty((len(train_mask), 0))
    if not quiet:
        for reason in skip_reasons:
            logger.warning("Skipped: %s", reason)
    names = _sort_in_requested_order(list(specs), requested_properties or [])
    return {name: specs[name] for name in names}, np.column_stack([labels_by_property[name] for name in names])


def find_multi_method_properties(source: DataSource, requested_properties: list[str] | None) -> frozenset[str]:
    """Return the properties for which the label columns of `source` have more than one lab method."""
    first_methods: dict[str, str] = {}
    property_names = set()
    for column in _list_candidate_columns(source, requested_properties):
        method = column.header.method or UNSPECIFIED_METHOD
        if compare_methods(first_methods.setdefault(column.property_name, method), method) is not MethodMatch.SAME:
            property_names.add(column.property_name)
    return frozenset(property_names)


def get_label_name(header: ParsedHeader, multi_method_properties: frozenset[str]) -> str:
    """Return the model's name for a column. Each stated method of a multi-method property is its own property."""
    if header.method and header.property_name in multi_method_properties:
        return build_method_specific_name(header.property_name, header.method)
    return header.property_name


def _select_label_columns(source: DataSource, requested_properties: list[str] | None) -> list[_LabelColumn]:
    """Return the columns to train on, with the model's name for each."""
    multi_method_properties = source.multi_method_properties | find_multi_method_properties(
        source, requested_properties
    )
    columns = []
    for column in _list_candidate_columns(source, requested_properties):
        name = get_label_name(column.header, multi_method_properties)
        if requested_properties is None or name in requested_properties or column.column_name in requested_properties:
            columns.append(column._replace(property_name=name))
    return columns


def _list_candidate_columns(source: DataSource, requested_properties: list[str] | None) -> list[_LabelColumn]:
    columns = []
    for column_name, cells in source.columns:
        header = parse_column_header(column_name)
        if _is_label_column(column_name, header, cells, requested_properties):
            columns.append(_LabelColumn(header.property_name, column_name, header, cells))
    return columns


def _is_label_column(
    column_name: str, header: ParsedHeader, cells: list[Cell], requested_properties: list[str] | None
) -> bool:
    """Return whether the column is requested or, by default, a known property or mostly numeric and not metadata."""
    if requested_properties is not None:
        return header.property_name in requested_properties or column_name in requested_properties
    if header.property_name in PROPERTIES:
        return True
    is_numeric = sum(map(is_numeric_cell, cells)) > sum(not is_missing_value(cell) for cell in cells) / 2
    return is_numeric and not header.is_descriptive


def _sort_in_requested_order(property_names: list[str], requested_properties: list[str]) -> list[str]:
    """Sort `property_names` as requested, because a stratified split uses the first property."""
    order = [parse_column_header(name).property_name for name in requested_properties]
    return sorted(property_names, key=lambda name: order.index(name) if name in order else len(order))


def _convert_to_standard_unit(
    column_name: str, header: ParsedHeader, provenance: PropertyProvenance, values: Float64Array, locations: list[str]
) -> Float64Array:
    """Convert `values` to the unit in `PROPERTIES` and check their range. Other properties are returned unchanged."""
    soil_property = PROPERTIES.get(header.property_name)
    if not soil_property:
        return values
    unit = header.unit or provenance.unit or soil_property.unit
    factor = get_conversion_factor(header.property_name, unit)
    if factor is None:
        raise LoamlightError(f"Column {column_name!r} is in {unit}, which cannot be converted to {soil_property.unit}.")
    converted_values = values * factor
    is_out_of_range = (converted_values < soil_property.minimum) | (converted_values > soil_property.maximum)
    if is_out_of_range.any():
        index = int(is_out_of_range.argmax())
        raise LoamlightError(
            f"In {locations[index]}, {column_name} is {values[index]:g} {unit}, and it must lie from "
            f"{soil_property.minimum:g} to {soil_property.maximum:g} {soil_property.unit}. "
            "Correct it, or put the column's unit in its heading."
        )
    return converted_values


def _build_property_spec(
    column_name: str, header: ParsedHeader, provenance: PropertyProvenance, train_labels: Float64Array
) -> PropertySpec:
    custom_property = SoilProperty(column_name, header.unit or provenance.unit or "")
    soil_property = PROPERTIES.get(header.property_name, custom_property)
    minimum, is_skewed = infer_property_scale(header.property_name, train_labels)
    return PropertySpec(
        label=soil_property.label,
        unit=soil_property.unit,
        method=provenance.method or header.method or "Not stated",
        skewed=is_skewed,
        minimum=minimum if np.isfinite(minimum) else None,
        maximum=soil_property.maximum if np.isfinite(soil_property.maximum) else None,
        resolution=provenance.resolution,
    )
