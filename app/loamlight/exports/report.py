"""Render the report for a lab's client: a self-contained HTML file that prints on A4 and Letter paper."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from loamlight.calibration.report import CalibrationDetail, PropertyCalibrationReport
from loamlight.core.errors import LoamlightError
from loamlight.core.ids import format_timestamp
from loamlight.exports.display_text import format_message_for_display, get_property_label
from loamlight.exports.number_formatting import round_and_format
from loamlight.exports.view_models import PropertyView, ResultView, build_property_views, build_result_views
from loamlight.inference.results import SampleResult, is_white_reference
from loamlight.models.manifest import Grade, ModelRef, get_lowest_grade
from loamlight.spectra.white_reference import WhiteReferenceReport
from loamlight.storage.records import Batch, MeasuredValue
from loamlight.validation.evaluation import ValidationReport

if TYPE_CHECKING:
    from jinja2 import Template

REPORT_CSS = Path(__file__).with_name("report.css").read_text(encoding="utf-8")

# The number of property columns that fit across the page in 9 pt type.
_MAX_PROPERTIES_PER_TABLE = 5
# Footnotes are repeated below the table on every page, which limits their number.
_MAX_FOOTNOTES = 4
# A warning on fewer samples than this is printed below each sample's row instead.
_MIN_SAMPLES_PER_FOOTNOTE = 3


@dataclass(frozen=True)
class ReportOptions:
    """The title block and the contents of a report.

    `properties` defaults to the `leading` properties. `samples` holds ids or result ids, and defaults to all samples.
    `per_sample` prints one page per sample instead of a table.
    """

    title: str | None = None
    laboratory: str | None = None
    client: str | None = None
    properties: tuple[str, ...] = ()
    samples: tuple[str, ...] = ()
    per_sample: bool = False


class CheckSoilOutcome(TypedDict):
    """The control chart result of one check soil scan. `judged` is false for baseline scans, which set the limits."""

    sample_id: str
    scanned_at: str
    failure: str | None
    judged: bool


class ReportBasis(TypedDict):
    """The calibration, validations and instrument checks that apply to a batch.

    `grades` are the grades that a new prediction would get, which may differ from those stored with the batch.
    """

    calibration: CalibrationDetail | None
    validations: list[ValidationReport]
    grades: dict[str, Grade]
    panel: WhiteReferenceReport
    check_soils: list[CheckSoilOutcome]
    days: list[str]
    instruments: list[str]


def render_report(
    batch: Batch, measured_values: list[MeasuredValue], basis: ReportBasis, options: ReportOptions
) -> bytes:
    """Return the report as UTF-8 HTML. Raises LoamlightError if `options` names an unknown sample or property."""
    sample_results = [result for result in batch["results"] if not is_white_reference(result)]
    selected_results = _select_results(sample_results, set(options.samples))
    properties = _select_properties(build_property_views(sample_results, batch["methods"]), options.properties)
    result_views = build_result_views(selected_results, batch["methods"], measured_values)
    warnings_by_result_id = {result["result_id"]: _collect_warnings(result, properties) for result in result_views}
    html = _load_template().render(
        batch=batch,
        basis=basis,
        options=options,
        properties=properties,
        properties_by_table=_split_into_tables(properties),
        calibration_metrics=_get_calibration_metrics(basis["calibration"], batch["model"]),
        lowered_grades=_find_lowered_grades(result_views, basis["grades"], properties),
        results=result_views,
        batch_sample_count=len(sample_results),
        warnings_by_result_id=warnings_by_result_id,
        footnotes=_select_footnotes(result_views, warnings_by_result_id),
        issue_date=format_timestamp()[:10],
    )
    return html.encode()


def _select_results(results: list[SampleResult], requested_ids: set[str]) -> list[SampleResult]:
    """Return the results whose id or result id is in `requested_ids`, or all results if it is empty."""
    if not requested_ids:
        return results
    available_ids = {result["id"] for result in results} | {result["result_id"] for result in results}
    if unknown_ids := requested_ids - available_ids:
        raise LoamlightError(f"The batch has no sample {min(unknown_ids)[:100]!r}.")
    return [result for result in results if result["id"] in requested_ids or result["result_id"] in requested_ids]


def _select_properties(properties: list[PropertyView], requested_names: tuple[str, ...]) -> list[PropertyView]:
    """Return the requested properties in the requested order, or the leading properties if none is requested."""
    if not requested_names:
        return [view for view in properties if view["leading"]]
    view_by_name = {view["name"]: view for view in properties}
    for name in requested_names:
        if name not in view_by_name:
            raise LoamlightError(
                f"The batch has no property {name[:100]!r}. It has {', '.join(view_by_name) or 'none'}."
            )
    return [view_by_name[name] for name in dict.fromkeys(requested_names)]


def _split_into_tables(properties: list[PropertyView]) -> list[list[PropertyView]]:
    """Distribute `properties` evenly over the fewest tables that fit the page. There is always at least one table."""
    table_count = max(1, math.ceil(len(properties) / _MAX_PROPERTIES_PER_TABLE))
    column_count = math.ceil(len(properties) / table_count)
    return [properties[index * column_count : (index + 1) * column_count] for index in range(table_count)]


def _get_calibration_metrics(
    calibration: CalibrationDetail | None, model: ModelRef
) -> dict[str, PropertyCalibrationReport]:
    """Return the metrics by property, from the superseded fit if the batch was predicted with that fit's `model`."""
    if not calibration:
        return {}
    superseded_fit = calibration["report"].get("superseded")
    if superseded_fit and superseded_fit["model"] == model:
        return superseded_fit["properties"]
    return calibration["report"]["properties"]


def _collect_warnings(result: ResultView, properties: list[PropertyView]) -> list[str]:
    """Return the result's messages and caveats, except those that concern only properties omitted from the report."""
    prediction_by_label = {view["label"]: result["values"].get(view["name"]) for view in properties}
    predictions = prediction_by_label.values()
    is_relevant_by_code = {
        # This message duplicates the caveat on `ca`, which is added below if the report includes `ca`.
        "calcareous": False,
        "withheld": None in predictions,
        "beyond_training": any(prediction and "open_ended" in prediction for prediction in predictions),
        "contradicted": any(not prediction or "caveat" in prediction for prediction in predictions),
    }
    messages = [message["text"] for message in result["messages"] if is_relevant_by_code.get(message["code"], True)]
    caveats = [
        f"{label}: {prediction['caveat']}"
        for label, prediction in prediction_by_label.items()
        if prediction and "caveat" in prediction
    ]
    return messages + caveats


def _select_footnotes(results: list[ResultView], warnings_by_result_id: dict[str, list[str]]) -> list[str]:
    """Return the most frequent warnings of the results that have predictions."""
    warning_counts = Counter(
        warning for result in results if result["values"] for warning in warnings_by_result_id[result["result_id"]]
    )
    return [
        warning for warning, count in warning_counts.most_common(_MAX_FOOTNOTES) if count >= _MIN_SAMPLES_PER_FOOTNOTE
    ]


def _find_lowered_grades(
    results: list[ResultView], current_grades: dict[str, Grade], properties: list[PropertyView]
) -> dict[str, Grade]:
    """Return the current grade of each property that a validation has downgraded since the batch was predicted."""
    lowered_grades = {}
    for view in properties:
        name = view["name"]
        if name not in current_grades:
            continue
        stored_grades = {result["values"][name]["grade"] for result in results if name in result["values"]}
        if any(get_lowest_grade(grade, current_grades[name]) != grade for grade in stored_grades):
            lowered_grades[name] = current_grades[name]
    return lowered_grades


@cache
def _load_template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("loamlight.exports", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "round_and_format": round_and_format,
        "get_property_label": get_property_label,
        "format_message": format_message_for_display,
    }
    return environment.get_template("report.html", globals={"stylesheet": REPORT_CSS})
