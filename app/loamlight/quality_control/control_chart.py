"""A Shewhart individuals chart of a check soil's predictions, with control limits from its first scans."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from loamlight.core.arrays import Float64Array
from loamlight.core.rounding import round_significant
from loamlight.inference.distributions import compute_t_quantile
from loamlight.inference.results import PropertyPrediction

MIN_BASELINE_SCANS = 5
MAX_BASELINE_SCANS = 10

# The one-sided normal tail probabilities beyond 3σ and 2σ.
_ACTION_TAIL_PROBABILITY = 0.00135
_WARNING_TAIL_PROBABILITY = 0.0228
# Scans taken without repacking underestimate the standard deviation, so it has lower bounds: a fraction of the
# prediction interval's half-width, and a fraction of the mean.
_MIN_CALIBRATED_STD_FRACTION = 0.05
_MIN_UNCALIBRATED_STD_FRACTION = 0.01
_MIN_RELATIVE_STD = 1e-3
# Charted if no property is calibrated.
_DEFAULT_CHARTED_PROPERTIES = ("clay", "oc", "ph_h2o")

_ScanPredictions = dict[str, PropertyPrediction]


class ControlLimits(TypedDict):
    """One property's centre line, action limits and warning limits.

    A scan fails if its value is beyond `lower` or `upper`, or is the second in a row beyond the same warning limit.
    """

    centre: float
    lower: float
    upper: float
    warning_lower: float
    warning_upper: float
    unit: str


class ScanEvaluation(NamedTuple):
    """Whether a scan is part of the baseline, and why it failed, if it did."""

    in_baseline: bool
    failure: str | None


class ShewhartChart(NamedTuple):
    """The control limits by property, and one evaluation for each scan."""

    limits: dict[str, ControlLimits]
    """Empty until the baseline has `MIN_BASELINE_SCANS` scans."""
    evaluations: list[ScanEvaluation]
    property_names: list[str]


def compute_control_chart(series: Sequence[_ScanPredictions]) -> ShewhartChart:
    """Evaluate each scan of `series`, which is in chronological order, against the baseline scans before it.

    The baseline is the first `MAX_BASELINE_SCANS` scans that pass and have every charted property. No scan fails until
    it has `MIN_BASELINE_SCANS`.
    """
    property_names = _select_charted_properties(series)
    baseline: list[_ScanPredictions] = []
    limits: dict[str, ControlLimits] = {}
    evaluations = []
    previous_predictions: _ScanPredictions = {}
    for predictions in series:
        failures = (_describe_failure(name, limits[name], predictions, previous_predictions) for name in limits)
        failure = next(filter(None, failures), None)
        has_all_properties = predictions.keys() >= set(property_names)
        is_baseline_scan = len(baseline) < MAX_BASELINE_SCANS and not failure and has_all_properties
        evaluations.append(ScanEvaluation(is_baseline_scan, failure))
        if is_baseline_scan:
            baseline.append(predictions)
            if len(baseline) >= MIN_BASELINE_SCANS:
                limits = {name: _compute_limits([scan[name] for scan in baseline]) for name in property_names}
        previous_predictions = predictions
    return ShewhartChart(limits, evaluations, property_names)


def _select_charted_properties(series: Sequence[_ScanPredictions]) -> list[str]:
    """Of the properties that all initial scans have, return the calibrated ones, else the default ones, else all."""
    if not series:
        return []
    first_scan = series[0]
    common_names = [name for name in first_scan if all(name in scan for scan in series[:MAX_BASELINE_SCANS])]
    calibrated_names = [
        name for name in common_names if first_scan[name]["calibrated"] and not first_scan[name].get("derived")
    ]
    default_names = [name for name in _DEFAULT_CHARTED_PROPERTIES if name in common_names]
    return calibrated_names or default_names or common_names


def _compute_limits(baseline: list[PropertyPrediction]) -> ControlLimits:
    """Compute Student's t prediction limits, which are wider than 2σ and 3σ for a short baseline."""
    values: Float64Array = np.array([prediction["value"] for prediction in baseline])
    scan_count = len(values)
    mean = float(values.mean())
    min_half_width = min(
        min(prediction["upper"] - prediction["value"], prediction["value"] - prediction["lower"])
        for prediction in baseline
    )
    min_std_fraction = _MIN_CALIBRATED_STD_FRACTION if baseline[0]["calibrated"] else _MIN_UNCALIBRATED_STD_FRACTION
    std = max(values.std(ddof=1), min_std_fraction * min_half_width, _MIN_RELATIVE_STD * abs(mean))
    # limit = mean ± t(1 − p, n − 1) · s · √(1 + 1/n)
    action_margin, warning_margin = (
        compute_t_quantile(1 - tail_probability, scan_count - 1) * std * (1 + 1 / scan_count) ** 0.5
        for tail_probability in (_ACTION_TAIL_PROBABILITY, _WARNING_TAIL_PROBABILITY)
    )
    return {
        "centre": round_significant(mean),
        "lower": round_significant(mean - action_margin),
        "upper": round_significant(mean + action_margin),
        "warning_lower": round_significant(mean - warning_margin),
        "warning_upper": round_significant(mean + warning_margin),
        "unit": baseline[0]["unit"],
    }


def _describe_failure(
    name: str, limits: ControlLimits, predictions: _ScanPredictions, previous_predictions: _ScanPredictions
) -> str | None:
    """Return the control rule that the property `name` violates, as a message, or None if it is in control."""
    if name not in predictions:
        return f"{name} is no longer predicted"
    value = predictions[name]["value"]
    previous_value = previous_predictions[name]["value"] if name in previous_predictions else limits["centre"]
    value_text = f"{name} is {value:.3g} {limits['unit']}".strip()
    if not limits["lower"] <= value <= limits["upper"]:
        return f"{value_text}, outside its limits of {limits['lower']:.3g} to {limits['upper']:.3g}"
    if min(value, previous_value) > limits["warning_upper"] or max(value, previous_value) < limits["warning_lower"]:
        return f"{value_text}, against a baseline mean of {limits['centre']:.3g}, beyond a warning limit twice in a row"
    return None
