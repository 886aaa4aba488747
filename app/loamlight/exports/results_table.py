"""Build the results table that the CSV, Excel and GeoJSON exports share. Client programs depend on its headers."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from loamlight.exports.coordinates import detect_coordinate_axis, parse_degrees
from loamlight.exports.number_formatting import format_prediction_value, round_prediction
from loamlight.exports.view_models import format_texture_classes, get_display_status, group_predictions_by_property
from loamlight.inference.results import PropertyPrediction, SampleResult, collect_metadata_keys
from loamlight.soil.texture import infer_usda_silt_fraction
from loamlight.storage.records import Batch, MeasuredValue

ExportCell = str | float | None

# Further metadata keys are combined in one JSON column.
_MAX_METADATA_COLUMNS = 100
# Excel stores only 15 significant digits, so larger integers are exported as text.
_MAX_INTEGER_DIGITS = 15
_NEGATIVE_NUMBER_PATTERN = re.compile(r"-(0|[1-9]\d{0,7})(\.\d{1,7})?")


@dataclass(frozen=True)
class ExportTable:
    """Column headers, and rows with one cell per header."""

    headers: list[str]
    rows: list[list[ExportCell]]


def build_results_table(
    batch: Batch, measured_values: Sequence[MeasuredValue], *, include_methods: bool
) -> ExportTable:
    """Return one row per result. `include_methods` adds a column with the lab method of each property."""
    results = batch["results"]
    sections = [
        _build_status_columns(batch),
        _build_prediction_columns(batch, include_methods=include_methods),
        _build_replicate_columns(results),
        _build_provenance_columns(batch),
        _build_metadata_columns(results),
        _build_quality_columns(batch),
        _build_measured_columns(results, measured_values),
    ]
    table = ExportTable([], [[] for _ in results])
    for section in sections:
        table.headers.extend(section.headers)
        for row, cells in zip(table.rows, section.rows, strict=True):
            row.extend(cells)
    return table


def _build_status_columns(batch: Batch) -> ExportTable:
    silt_fraction = infer_usda_silt_fraction(batch["methods"])
    rows: list[list[ExportCell]] = [
        [
            result["id"],
            result["sample_id"],
            get_display_status(result),
            " ".join(message["text"] for message in result["messages"]),
            format_texture_classes(result, silt_fraction),
        ]
        for result in batch["results"]
    ]
    return ExportTable(["id", "sample_id", "status", "reason", "texture class"], rows)


def _build_prediction_columns(batch: Batch, *, include_methods: bool) -> ExportTable:
    predictions_by_property = group_predictions_by_property(batch["results"])
    headers = []
    for name, property_predictions in predictions_by_property.items():
        suffix = _format_unit_suffix(property_predictions[0]["unit"])
        headers += [f"{name}{suffix}", f"{name} lower 90%{suffix}", f"{name} upper 90%{suffix}", f"{name} grade"]
        if include_methods:
            headers.append(f"{name} method")
    rows = []
    for result in batch["results"]:
        predictions = result["predictions"] or {}
        row: list[ExportCell] = []
        for name in predictions_by_property:
            prediction = predictions.get(name)
            row += (*round_prediction(prediction), prediction["grade"]) if prediction else (None, None, None, None)
            if include_methods:
                row.append(batch["methods"].get(name) if prediction else None)
        rows.append(row)
    return ExportTable(headers, rows)


def _build_replicate_columns(results: Sequence[SampleResult]) -> ExportTable:
    if not any(result["repeats"] for result in results):
        return ExportTable([], [[] for _ in results])
    rows = [_build_replicate_cells(result) for result in results]
    return ExportTable(["scans used", "scans left out", "scan spread (%)"], rows)


def _build_replicate_cells(result: SampleResult) -> list[ExportCell]:
    replicates = result["repeats"]
    if not replicates:
        return [None, None, None]
    included_ids = "; ".join(scan["id"] for scan in replicates["scans"] if not scan["left_out"])
    excluded_ids = "; ".join(scan["id"] for scan in replicates["scans"] if scan["left_out"])
    spread_percent = None if replicates["spread"] is None else round(100 * replicates["spread"], 1)
    return [included_ids, excluded_ids, spread_percent]


def _build_provenance_columns(batch: Batch) -> ExportTable:
    headers = ["model", "model version", "calibration", "calibrated properties", "answered at", "result_id"]
    rows: list[list[ExportCell]] = [
        [
            batch["model"]["name"],
            batch["model"]["version"],
            batch["calibration"],
            " ".join(name for name, prediction in (result["predictions"] or {}).items() if prediction["calibrated"]),
            batch["created_at"],
            result["result_id"],
        ]
        for result in batch["results"]
    ]
    return ExportTable(headers, rows)


def _build_metadata_columns(results: Sequence[SampleResult]) -> ExportTable:
    all_keys = collect_metadata_keys(results)
    column_keys = all_keys[:_MAX_METADATA_COLUMNS]
    overflow_keys = set(all_keys[_MAX_METADATA_COLUMNS:])
    headers = [f"metadata: {key}" for key in column_keys]
    if overflow_keys:
        headers.append("other metadata")
    rows = [_build_metadata_cells(result["metadata"] or {}, column_keys, overflow_keys) for result in results]
    return ExportTable(headers, rows)


def _build_metadata_cells(
    metadata: Mapping[str, Any], column_keys: Sequence[str], overflow_keys: Collection[str]
) -> list[ExportCell]:
    cells = [_convert_metadata_value(metadata.get(key), key) for key in column_keys]
    if overflow_keys:
        overflow_metadata = {key: value for key, value in metadata.items() if key in overflow_keys}
        cells.append(orjson.dumps(overflow_metadata).decode() if overflow_metadata else None)
    return cells


def _convert_metadata_value(value: Any, key: str) -> ExportCell:
    """Convert a JSON value to a cell. Text stays text, except that coordinates and negative numbers become numbers."""
    if isinstance(value, str):
        axis = detect_coordinate_axis(key)
        degrees = parse_degrees(value, axis) if axis else None
        if degrees is not None:
            return degrees
        # As text, a negative number would be escaped in CSV, because a leading "-" can start a formula.
        return float(value) if _NEGATIVE_NUMBER_PATTERN.fullmatch(value) else value
    # `type(value) is int` excludes booleans.
    is_number = isinstance(value, float) or (type(value) is int and abs(value) < 10**_MAX_INTEGER_DIGITS)
    return value if value is None or is_number else orjson.dumps(value).decode()


def _build_quality_columns(batch: Batch) -> ExportTable:
    failed_checks = batch["failed_checks"]
    checks_text = "FAILED: " + " ".join(message["text"] for message in failed_checks) if failed_checks else None
    rows: list[list[ExportCell]] = [
        [
            *(result.get("range_nm") or (None, None)),
            batch["instrument"],
            checks_text,
            _format_values_below_limit(result["predictions"] or {}),
        ]
        for result in batch["results"]
    ]
    return ExportTable(["from (nm)", "to (nm)", "instrument", "checks", "below the limit"], rows)


def _format_values_below_limit(predictions: Mapping[str, PropertyPrediction]) -> str:
    return "; ".join(
        f"{name} {format_prediction_value(prediction)}"
        for name, prediction in predictions.items()
        if "below_limit" in prediction
    )


def _build_measured_columns(results: Sequence[SampleResult], measured_values: Sequence[MeasuredValue]) -> ExportTable:
    """Return three columns of lab results for each combination of property and unit in `measured_values`."""
    measurement_by_key = {(value["result_id"], value["property"], value["unit"]): value for value in measured_values}
    property_units = dict.fromkeys((name, unit) for _, name, unit in measurement_by_key)
    headers = []
    for name, unit in property_units:
        headers += [f"{name} measured{_format_unit_suffix(unit)}", f"{name} as the lab reported", f"{name} measured by"]
    rows = []
    for result in results:
        row: list[ExportCell] = []
        for name, unit in property_units:
            row += _build_measured_cells(measurement_by_key.get((result["result_id"], name, unit)))
        rows.append(row)
    return ExportTable(headers, rows)


def _build_measured_cells(measurement: MeasuredValue | None) -> list[ExportCell]:
    if not measurement:
        return [None, None, None]
    rounded_value = None if measurement["value"] is None else float(f"{measurement['value']:.6g}")
    return [rounded_value, measurement["reported"], measurement["method"]]


def _format_unit_suffix(unit: str) -> str:
    return f" ({unit})" if unit else ""
