"""Average replicate lab values, and reject the samples whose replicates disagree."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean, quantiles
from typing import TypeVar

SampleKeyT = TypeVar("SampleKeyT")

# Replicates disagree if their range exceeds both a fraction of their mean and a fraction of the interquartile range
# (IQR) of the property over all samples.
_MAX_RANGE_TO_MEAN_RATIO = 0.2
_MAX_PH_RANGE_TO_MEAN_RATIO = 0.06
_MAX_RANGE_TO_IQR_RATIO = 0.5


def average_lab_replicates(
    replicates: Mapping[SampleKeyT, Mapping[str, list[float]]],
) -> tuple[dict[SampleKeyT, dict[str, float]], dict[SampleKeyT, str]]:
    """Return the mean of each property by sample, and an error message for each sample whose replicates disagree.

    A sample with an error gets no means, because its values may come from two different samples with the same id.
    """
    interquartile_ranges = _compute_interquartile_ranges(replicates)
    averages = {}
    errors = {}
    for sample_key, values_by_property in replicates.items():
        if error := _describe_disagreement(values_by_property, interquartile_ranges):
            errors[sample_key] = error
        else:
            averages[sample_key] = {name: fmean(values) for name, values in values_by_property.items()}
    return averages, errors


def _compute_interquartile_ranges(replicates: Mapping[SampleKeyT, Mapping[str, list[float]]]) -> dict[str, float]:
    """Return the interquartile range over all samples, for each property with at least two values."""
    pooled_values: dict[str, list[float]] = defaultdict(list)
    for values_by_property in replicates.values():
        for name, values in values_by_property.items():
            pooled_values[name] += values
    interquartile_ranges = {}
    for name, values in pooled_values.items():
        if len(values) > 1:
            lower_quartile, _, upper_quartile = quantiles(values, method="inclusive")
            interquartile_ranges[name] = upper_quartile - lower_quartile
    return interquartile_ranges


def _describe_disagreement(
    values_by_property: Mapping[str, list[float]], interquartile_ranges: Mapping[str, float]
) -> str | None:
    """Return an error message for the first property whose replicates disagree, or None if all agree."""
    for name, values in values_by_property.items():
        value_range = max(values) - min(values)
        max_ratio = _MAX_PH_RANGE_TO_MEAN_RATIO if name.startswith("ph_") else _MAX_RANGE_TO_MEAN_RATIO
        if (
            value_range > max_ratio * abs(fmean(values))
            and value_range > _MAX_RANGE_TO_IQR_RATIO * interquartile_ranges[name]
        ):
            return (
                f"Its values of {name}, {min(values):.4g} and {max(values):.4g}, differ too much for replicates. "
                "If they are from different samples, give each sample a unique id."
            )
    return None
