"""The table of estimates for a batch of samples, and the conversion of one row to property predictions."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from loamlight.core.messages import Message
from loamlight.inference.results import PropertyPrediction
from loamlight.models import applicability_domain
from loamlight.models.intervals import EstimateArray
from loamlight.models.manifest import Grade
from loamlight.models.model import Model
from loamlight.models.outputs import ModelOutputs
from loamlight.soil.organic_matter import (
    OM_PER_OC,
    ORGANIC_CARBON,
    ORGANIC_MATTER,
    convert_to_counterpart,
    is_matter_derived,
)


@dataclass(frozen=True, slots=True)
class PropertyColumn:
    """The metadata of one property in an `EstimateTable`."""

    name: str
    unit: str
    grade: Grade
    resolution: float | None = None
    is_calibrated: bool = False
    is_derived: bool = False
    caveat: str | None = None
    has_calibration_interval: bool = False
    """Whether the interval and the grade are computed from a calibration's errors."""


@dataclass(slots=True)
class EstimateTable:
    """Values and intervals in lab units, with one row per sample and one column per property."""

    columns: list[PropertyColumn]
    estimates: EstimateArray
    unfamiliar_reasons: list[Message | None]
    """Per row, the reason that the sample is unfamiliar, or None."""
    is_outside_model_domain: list[bool]
    """Per row, whether the sample is unfamiliar to the model without a calibration."""
    open_ended_properties: dict[int, list[str]]
    """By row index, the properties whose interval from the model is open at one end."""
    should_withhold_contradicted: bool = True
    """Whether a contradicted value is withheld, or returned with a caveat."""


def build_estimate_table(model: Model, outputs: ModelOutputs) -> EstimateTable:
    """Build the table of uncalibrated estimates from the `outputs` of `model`."""
    unfamiliar_reasons = applicability_domain.find_unfamiliar_reasons(outputs)
    is_unfamiliar = [reason is not None for reason in unfamiliar_reasons]
    estimates = model.interval_estimator.compute_estimates(outputs.values, outputs.half_widths, np.array(is_unfamiliar))
    is_open_ended = model.interval_estimator.extend_open_ended_intervals(estimates)
    columns = _build_model_columns(model)
    open_ended_properties = defaultdict(list)
    for row, column_index in np.argwhere(is_open_ended).tolist():
        open_ended_properties[row].append(columns[column_index].name)
    return EstimateTable(list(columns), estimates, unfamiliar_reasons, is_unfamiliar, dict(open_ended_properties))


@lru_cache(maxsize=32)
def _build_model_columns(model: Model) -> tuple[PropertyColumn, ...]:
    return tuple(
        PropertyColumn(name, spec.unit, spec.grade, spec.resolution) for name, spec in model.manifest.properties.items()
    )


def add_organic_matter(table: EstimateTable) -> EstimateTable:
    """Return `table` with an organic matter column after organic carbon, if it has carbon but not matter."""
    names = [column.name for column in table.columns]
    if not is_matter_derived(names):
        return table
    carbon_index = names.index(ORGANIC_CARBON)
    matter_index = carbon_index + 1
    matter_estimates = convert_to_counterpart(table.estimates[:, carbon_index:matter_index], ORGANIC_CARBON)
    estimates = np.concatenate(
        [table.estimates[:, :matter_index], matter_estimates, table.estimates[:, matter_index:]], axis=1
    )
    matter_column = _derive_matter_column(table.columns[carbon_index])
    columns = [*table.columns[:matter_index], matter_column, *table.columns[matter_index:]]
    return replace(table, columns=columns, estimates=estimates)


@lru_cache(maxsize=32)
def _derive_matter_column(carbon_column: PropertyColumn) -> PropertyColumn:
    resolution = carbon_column.resolution and round(carbon_column.resolution * OM_PER_OC, 2)
    return replace(carbon_column, name=ORGANIC_MATTER, resolution=resolution, is_derived=True)


def build_property_predictions(
    columns: list[PropertyColumn], estimates: list[list[float]], *, is_familiar: bool, is_outside_model_domain: bool
) -> dict[str, PropertyPrediction]:
    """Build one sample's predictions by property name, from one `[value, lower, upper]` for each column.

    The grade is "screening only" if the sample is unfamiliar, or if it is outside the model's domain and the column
    has no calibration interval.
    """
    predictions = {}
    for column, (value, lower, upper) in zip(columns, estimates, strict=True):
        is_grade_valid = is_familiar and (column.has_calibration_interval or not is_outside_model_domain)
        prediction: PropertyPrediction = {
            "value": value,
            "lower": lower,
            "upper": upper,
            "unit": column.unit,
            "grade": column.grade if is_grade_valid else "screening only",
            "calibrated": column.is_calibrated,
        }
        if column.is_derived:
            prediction["derived"] = True
        if column.caveat:
            prediction["caveat"] = column.caveat
        if column.resolution and value < column.resolution:
            prediction["below_limit"] = column.resolution
        predictions[column.name] = prediction
    return predictions
