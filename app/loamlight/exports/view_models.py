"""Build the display models of results and properties for the page, the report and the workbook's first sheet."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NotRequired

from typing_extensions import TypedDict

from loamlight.core.errors import LoamlightError
from loamlight.core.messages import Message, create_message
from loamlight.exports.coordinates import extract_coordinates
from loamlight.exports.display_text import format_message_for_display, get_property_label
from loamlight.exports.number_formatting import format_number, format_prediction_value, round_prediction
from loamlight.inference.results import PropertyPrediction, SampleResult, is_white_reference
from loamlight.models.manifest import Grade
from loamlight.soil.properties import TEXTURE_FRACTIONS
from loamlight.soil.texture import find_probable_texture_classes, infer_usda_silt_fraction
from loamlight.storage.records import MeasuredValue

_DEFAULT_LEADING_PROPERTIES = ("oc", "ph_h2o", "clay")


class PredictionView(TypedDict):
    """A rounded prediction, with its value (`text`) and its 90% `interval` formatted for display."""

    value: float
    lower: float
    upper: float
    text: str
    interval: str
    grade: Grade
    open_ended: NotRequired[bool]
    caveat: NotRequired[str]


class PropertyView(TypedDict):
    """How to display one property of a set of results.

    `grade` is the most common grade, and `scale` is the axis range for drawing intervals. `leading` properties are
    shown by default. `limit` is the lab method's resolution, if any value is below it.
    """

    name: str
    label: str
    unit: str
    method: str
    grade: Grade
    calibrated: bool
    leading: bool
    scale: tuple[float, float]
    limit: float | None


class ResultView(TypedDict):
    """One result, formatted for display.

    `scans` is the number of scans used and the total number, `lab` holds the measured values as text by property, and
    `point` is the longitude and latitude.
    """

    result_id: str
    id: str
    status: str
    texture: str | None
    values: dict[str, PredictionView]
    messages: list[Message]
    scans: tuple[int, int]
    lab: dict[str, str]
    point: list[float] | None


def get_display_status(result: SampleResult) -> str:
    """Return the result's status, or "white reference" for a scan of the white reference."""
    return "white reference" if is_white_reference(result) else result["status"]


def format_texture_classes(result: SampleResult, usda_silt_fraction: float | None) -> str | None:
    """Return the USDA texture classes that are probable given the clay, silt and sand intervals, joined by "or"."""
    predictions = result["predictions"]
    if not predictions or not result["texture_class"] or not usda_silt_fraction:
        return None
    clay, silt, sand = (
        (predictions[name]["value"], predictions[name]["lower"], predictions[name]["upper"])
        for name in TEXTURE_FRACTIONS
    )
    return " or ".join(find_probable_texture_classes(clay, silt, sand, usda_silt_fraction)) or None


def group_predictions_by_property(results: Sequence[SampleResult]) -> dict[str, list[PropertyPrediction]]:
    """Group all predictions by property, in the key order of the result that has the most properties."""
    predictions_by_property = defaultdict(list)
    for predictions in sorted((result["predictions"] or {} for result in results), key=len, reverse=True):
        for name, prediction in predictions.items():
            predictions_by_property[name].append(prediction)
    return predictions_by_property


def build_property_views(results: Sequence[SampleResult], methods: Mapping[str, str]) -> list[PropertyView]:
    """Return one view per property: first the calibrated ones, then the other leading ones, then the remainder.

    A property is leading if it is calibrated or has a grade above "screening only". If none qualifies, the default
    properties are leading, or without those the first few.
    """
    views = [
        _build_property_view(name, predictions, methods.get(name, ""))
        for name, predictions in group_predictions_by_property(results).items()
    ]
    if not any(view["leading"] for view in views):
        default_views = [view for view in views if view["name"] in _DEFAULT_LEADING_PROPERTIES]
        for view in default_views or views[: len(_DEFAULT_LEADING_PROPERTIES)]:
            view["leading"] = True
    return sorted(views, key=lambda view: (not view["leading"], not view["calibrated"]))


def _build_property_view(name: str, predictions: list[PropertyPrediction], method: str) -> PropertyView:
    grade_counts = Counter(prediction["grade"] for prediction in predictions)
    [(most_common_grade, _)] = grade_counts.most_common(1)
    is_calibrated = any(prediction["calibrated"] for prediction in predictions)
    return {
        "name": name,
        "label": get_property_label(name),
        "unit": predictions[0]["unit"],
        "method": method,
        "grade": most_common_grade,
        "calibrated": is_calibrated,
        "leading": is_calibrated or grade_counts.keys() != {"screening only"},
        "scale": _compute_axis_range(name, predictions),
        "limit": next((prediction["below_limit"] for prediction in predictions if "below_limit" in prediction), None),
    }


def _compute_axis_range(name: str, predictions: list[PropertyPrediction]) -> tuple[float, float]:
    """Return a fixed range for texture and pH. Other axes end at the 95th percentile of the upper bounds."""
    if name in TEXTURE_FRACTIONS:
        return 0, 100
    if predictions[0]["unit"] == "pH":
        return 3, 10
    # An open-ended interval extends to the property's limit, so its value is used instead of its upper bound.
    upper_bounds = sorted(prediction["value" if "open_ended" in prediction else "upper"] for prediction in predictions)
    axis_min = min(0, *(prediction["lower"] for prediction in predictions))
    axis_max = upper_bounds[len(upper_bounds) * 19 // 20]
    return axis_min, max(axis_max, axis_min + 1e-9)


def build_result_views(
    results: Sequence[SampleResult], methods: Mapping[str, str], measured_values: Sequence[MeasuredValue]
) -> list[ResultView]:
    """Return one view per result, with the lab values that were measured for it."""
    lab_texts_by_result_id: dict[str, dict[str, str]] = defaultdict(dict)
    for measurement in measured_values:
        lab_texts_by_result_id[measurement["result_id"]][measurement["property"]] = _format_measured_value(measurement)
    silt_fraction = infer_usda_silt_fraction(methods)
    return [
        _build_result_view(result, lab_texts_by_result_id.get(result["result_id"], {}), silt_fraction)
        for result in results
    ]


def _format_measured_value(measurement: MeasuredValue) -> str:
    """Return the value to four significant digits, or the lab's own text for a censored value or a remark."""
    if measurement["value"] is None or "<" in measurement["reported"]:
        return f"{measurement['reported']} as reported"
    return format_number(float(f"{measurement['value']:.4g}"))


def _build_result_view(result: SampleResult, lab_texts: dict[str, str], usda_silt_fraction: float | None) -> ResultView:
    coordinates = None
    if result["metadata"]:
        # Invalid coordinates are an error only in the GeoJSON export.
        with suppress(LoamlightError):
            coordinates = extract_coordinates(result)
    scans = result["repeats"]["scans"] if result["repeats"] else None
    predictions = result["predictions"] or {}
    return {
        "result_id": result["result_id"],
        "id": result["id"],
        "status": get_display_status(result),
        "texture": format_texture_classes(result, usda_silt_fraction),
        "values": {name: _build_prediction_view(prediction) for name, prediction in predictions.items()},
        "messages": [
            create_message(message["code"], format_message_for_display(message)) for message in result["messages"]
        ],
        "scans": (sum(not scan["left_out"] for scan in scans), len(scans)) if scans else (1, 1),
        "lab": lab_texts,
        "point": coordinates,
    }


def _build_prediction_view(prediction: PropertyPrediction) -> PredictionView:
    value, lower, upper = round_prediction(prediction)
    # A dash next to negative numbers could be misread as a minus sign.
    separator = " to " if lower < 0 else "–"
    view: PredictionView = {
        "value": value,
        "lower": lower,
        "upper": upper,
        "text": format_prediction_value(prediction),
        "interval": f"{format_number(lower)}{separator}{format_number(upper)}",
        "grade": prediction["grade"],
    }
    if "open_ended" in prediction:
        view["open_ended"] = True
    if "caveat" in prediction:
        view["caveat"] = prediction["caveat"]
    return view
