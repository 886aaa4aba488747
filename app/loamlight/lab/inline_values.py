"""Convert the lab values that a JSON request sends with each spectrum, instead of in a lab sheet."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from loamlight.core.errors import LoamlightError
from loamlight.lab.cell_parsing import parse_lab_value
from loamlight.lab.property_keys import parse_property_key
from loamlight.lab.replicates import average_lab_replicates
from loamlight.lab.results import ExcludedSample, LabData, LabProperty, LabSample, check_value_in_range
from loamlight.spectra.samples import group_by_sample_id
from loamlight.spectra.scan import Scan


class InlineLabEntry(NamedTuple):
    """One spectrum of a request, with its unparsed lab values and its cross-validation group."""

    scan: Scan
    cells: Mapping[str, float | str | None]
    """The lab values, by their key in the request's `lab` object."""
    group: str | None


class _KeyConversion(NamedTuple):
    property_name: str
    factor: float


def build_inline_lab_data(
    entries: Sequence[InlineLabEntry], units: Mapping[str, str], methods: Mapping[str, str]
) -> LabData:
    """Group `entries` by sample id, convert their values to the standard units, and average replicates.

    Raises LoamlightError if two keys name the same property, or if a value is invalid or out of range.
    """
    properties: dict[str, LabProperty] = {}
    conversions: dict[str, _KeyConversion] = {}
    for key in dict.fromkeys(key for entry in entries for key in entry.cells):
        property_name, factor, lab_property = parse_property_key(key, units, methods)
        if property_name in properties:
            raise LoamlightError(f"`lab` gives {property_name} under two names, one of which is {key!r}. Use only one.")
        properties[property_name] = lab_property
        conversions[key] = _KeyConversion(property_name, factor)
    index_by_scan = {id(entry.scan): index for index, entry in enumerate(entries)}
    # Both are keyed by the index of the sample's first entry.
    samples = {}
    replicates = {}
    for scans in group_by_sample_id(entry.scan for entry in entries):
        indices = [index_by_scan[id(scan)] for scan in scans]
        group = next(filter(None, (entries[index].group for index in indices)), None)
        samples[indices[0]] = LabSample(scans[0].sample_id or scans[0].name, scans, {}, group)
        replicates[indices[0]] = _collect_replicate_values(entries, indices, conversions)
    averages, errors = average_lab_replicates(replicates)
    excluded_samples: list[ExcludedSample] = [
        {"sample_id": samples[index].id, "reason": error} for index, error in errors.items()
    ]
    averaged_samples = [replace(samples[index], lab_values=values) for index, values in averages.items()]
    return LabData(averaged_samples, properties, excluded_samples=excluded_samples)


def _collect_replicate_values(
    entries: Sequence[InlineLabEntry], indices: Iterable[int], conversions: Mapping[str, _KeyConversion]
) -> dict[str, list[float]]:
    values_by_property = defaultdict(list)
    for index in indices:
        location = f"spectra[{index}].lab"
        for key, cell in entries[index].cells.items():
            property_name, factor = conversions[key]
            try:
                value = factor * parse_lab_value(cell, None)
            except ValueError as error:
                raise LoamlightError(f"{location}: {key} {error}.") from None
            check_value_in_range(property_name, value, location)
            if not math.isnan(value):
                values_by_property[property_name].append(value)
    return values_by_property
