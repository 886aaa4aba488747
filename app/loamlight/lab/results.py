"""Data types for lab results, and for samples with the lab values that a calibration or validation uses."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from typing_extensions import TypedDict

from loamlight.core.errors import ConflictError, LoamlightError
from loamlight.lab.methods import MethodMatch, compare_methods
from loamlight.soil.properties import PROPERTIES
from loamlight.spectra.samples import Sample

MAX_PROPERTY_COUNT = 40

_MAX_ABSOLUTE_VALUE = 1e9


@dataclass(frozen=True)
class LabProperty:
    """The unit and lab method of a property's values."""

    unit: str
    method: str


@dataclass(frozen=True)
class LabResult:
    """One lab measurement of one property of a sample."""

    sample_id: str
    property: str
    value: float | None
    """The value in `unit`. Null if the lab reported only a remark, or a limit that gives no value, such as ">50"."""
    unit: str
    method: str
    reported: str
    """The text that the lab reported, before unit conversion."""
    origin: str
    group: str | None = None


@dataclass
class LabSample:
    """A sample's scans, with its lab values by property name."""

    id: str
    scans: Sample
    lab_values: dict[str, float]
    group: str | None = None
    """Samples in the same group, such as the layers of one core, are held out together in cross-validation."""


class ColumnSummary(TypedDict):
    """How a column of a lab sheet was interpreted. Its values were multiplied by `factor` to convert them to `unit`."""

    column: str
    property: str | None
    unit: str | None
    factor: float | None
    note: str


class ExcludedSample(TypedDict):
    """A sample that was not used, and the reason."""

    sample_id: str
    reason: str


@dataclass
class LabData:
    """Samples with lab values, and the diagnostics from parsing and matching those values."""

    samples: list[LabSample] = field(default_factory=list)
    properties: dict[str, LabProperty] = field(default_factory=dict)
    column_summaries: list[ColumnSummary] = field(default_factory=list)
    excluded_samples: list[ExcludedSample] = field(default_factory=list)
    samples_without_values: list[LabSample] = field(default_factory=list)
    """Samples excluded because they have only limits or remarks. Their lab results are still stored."""
    notes: list[str] = field(default_factory=list)
    plausibility_warnings: dict[str, str] = field(default_factory=dict)
    """A warning for each property whose values, taken together, fail the plausibility check."""


def iter_lab_results(
    samples: Iterable[LabSample], properties: Mapping[str, LabProperty], origin: str
) -> Iterator[LabResult]:
    """Yield a `LabResult` for each value of `properties` in `samples`, for values that did not come from a sheet."""
    for sample in samples:
        for name, value in sample.lab_values.items():
            if lab_property := properties.get(name):
                yield LabResult(
                    sample.id, name, value, lab_property.unit, lab_property.method, f"{value:g}", origin, sample.group
                )


def check_value_in_range(property_name: str, value: float, location: str) -> None:
    """Raise LoamlightError, prefixed with `location`, if `value` is outside the property's limits. NaN is accepted."""
    if standard_property := PROPERTIES.get(property_name):
        minimum = standard_property.minimum
        maximum = min(standard_property.maximum, _MAX_ABSOLUTE_VALUE)
    else:
        minimum = -_MAX_ABSOLUTE_VALUE
        maximum = _MAX_ABSOLUTE_VALUE
    if value < minimum or value > maximum:
        unit_suffix = f" {standard_property.unit}" if standard_property else ""
        raise LoamlightError(
            f"{location}: {property_name} is {value:g}{unit_suffix}, outside {minimum:g} to {maximum:g}. "
            "Check the value and its unit."
        )


def merge_lab_properties(
    existing_properties: dict[str, LabProperty], new_properties: dict[str, LabProperty]
) -> dict[str, LabProperty]:
    """Return the union of both mappings. Raises ConflictError if a property in both differs in unit or method."""
    for name in existing_properties.keys() & new_properties.keys():
        existing_property = existing_properties[name]
        new_property = new_properties[name]
        method_match = compare_methods(existing_property.method, new_property.method)
        if existing_property.unit != new_property.unit or method_match is not MethodMatch.SAME:
            raise ConflictError(
                f"The calibration has {name} as {existing_property.method!r} in {existing_property.unit}, and the new "
                f"values are {new_property.method!r} in {new_property.unit}. Values from different methods are never "
                "pooled. If the method is the same, give it the same name; otherwise create a separate calibration."
            )
    return new_properties | existing_properties
