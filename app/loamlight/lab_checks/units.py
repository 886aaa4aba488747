"""Detecting lab values in the wrong unit, from each property's plausible range and from the predicted values."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from loamlight.calibration.predictor import Predictor
from loamlight.core.arrays import Float64Array
from loamlight.core.errors import LoamlightError
from loamlight.inference.results import PropertyPrediction
from loamlight.lab.results import LabData, LabProperty, LabSample
from loamlight.soil.organic_matter import ORGANIC_PROPERTIES
from loamlight.soil.properties import PROPERTIES, TEXTURE_FRACTIONS

PredictionsBySampleId = dict[str, dict[str, PropertyPrediction]]
"""Predictions by sample id, then by property name."""

_LabPredictionPairs = list[tuple[float, PropertyPrediction]]

MAX_CHECKED_SAMPLES = 200

# A single value is implausible above this multiple of the upper end of the property's plausible range.
_MAX_PLAUSIBLE_RANGE_MULTIPLE = 4

# The median of clay + silt + sand gives a warning outside the first range, and a certain one outside the second.
_MIN_PLAUSIBLE_TEXTURE_SUM_PERCENT = 70
_MAX_PLAUSIBLE_TEXTURE_SUM_PERCENT = 115
_MIN_POSSIBLE_TEXTURE_SUM_PERCENT = 30
_MAX_POSSIBLE_TEXTURE_SUM_PERCENT = 300

# From these ratios between the lab values and the predictions, a unit error of a power of ten fits clearly better.
_DEFAULT_WARNING_RATIO = 6
_STRICT_WARNING_RATIO = 3.6
_CALIBRATED_WARNING_RATIO = 2.5
# The strict ratio applies to these properties, which the model predicts well at other labs.
_WELL_PREDICTED_PROPERTIES = ("cec", *TEXTURE_FRACTIONS)
# It also applies to these if the lab values are the lower ones. The model underpredicts them in topsoil, which masks
# lab values that are ten times too low.
_UNDERPREDICTED_PROPERTIES = (*ORGANIC_PROPERTIES, "n")
# Above these ratios, the warning is certain.
_DEFAULT_CERTAIN_RATIO = 30
_CALIBRATED_CERTAIN_RATIO = 6
# For these properties, no ratio to an uncalibrated prediction is certain.
_NEVER_CERTAIN_PROPERTIES = (*TEXTURE_FRACTIONS, "caco3")
# The ratio is uninformative if neither the lab values nor the predictions exceed these levels, in the standard unit.
_TRACE_LEVELS = {"caco3": 20, "k": 20, "ca": 100, "mg": 30}
_RATIO_EPSILON = 1e-9

# Lab values are biased if at least this fraction of them lies on one side of the calibrated prediction intervals.
_MIN_BIASED_FRACTION = 0.75
_MIN_SAMPLES_FOR_BIAS_CHECK = 4


class PlausibilityWarning(NamedTuple):
    """Why a property's lab values are implausible."""

    text: str
    is_certain: bool
    """Whether neither an unusual soil nor model error can explain them."""


def predict_expected_values(predictor: Predictor, samples: Sequence[LabSample]) -> PredictionsBySampleId:
    """Predict the first `MAX_CHECKED_SAMPLES` of `samples`. A rejected sample maps to an empty dictionary."""
    samples = samples[:MAX_CHECKED_SAMPLES]
    results = predictor([sample.scans for sample in samples])
    return {sample.id: result["predictions"] or {} for sample, (result, _) in zip(samples, results, strict=True)}


def find_plausibility_warnings(
    samples: Sequence[LabSample], properties: Mapping[str, LabProperty], predictions_by_id: PredictionsBySampleId
) -> dict[str, PlausibilityWarning]:
    """Return the warning of the first failed check for each of `properties` that fails one."""
    texture_sums = [
        sum(sample.lab_values[name] for name in TEXTURE_FRACTIONS)
        for sample in samples
        if sample.lab_values.keys() >= set(TEXTURE_FRACTIONS)
    ]
    warnings = {}
    for name, lab_property in properties.items():
        measured_samples = [sample for sample in samples if name in sample.lab_values]
        if not measured_samples:
            continue
        pairs = [
            (sample.lab_values[name], predictions_by_id[sample.id][name])
            for sample in measured_samples
            if name in predictions_by_id.get(sample.id, ())
        ]
        if name in TEXTURE_FRACTIONS and texture_sums:
            warning = _check_texture_sum(float(np.median(texture_sums)))
        else:
            lab_values = np.array([sample.lab_values[name] for sample in measured_samples])
            warning = _check_plausible_range(name, lab_values) or _check_ratio(name, lab_property.unit, pairs)
        if warning := warning or _check_bias(name, pairs):
            warnings[name] = warning
    return warnings


def check_lab_values(lab_data: LabData, predictor: Predictor, confirmed_names: Collection[str]) -> None:
    """Check the properties that are not in `confirmed_names`, for a caller that cannot answer questions.

    Raises LoamlightError for a certain warning. Other warnings are stored in `lab_data.plausibility_warnings`.
    """
    unconfirmed_properties = {
        name: lab_property for name, lab_property in lab_data.properties.items() if name not in confirmed_names
    }
    warnings = {}
    if unconfirmed_properties:
        predictions_by_id = predict_expected_values(predictor, lab_data.samples)
        warnings = find_plausibility_warnings(lab_data.samples, unconfirmed_properties, predictions_by_id)
    if errors := [f"Check {name}. {warning.text}" for name, warning in warnings.items() if warning.is_certain]:
        raise LoamlightError(f"{' '.join(errors)} State the unit in `units`, or list the property in `confirmed`.")
    lab_data.plausibility_warnings = {
        name: f"The unit of its lab values may be wrong. {warning.text}" for name, warning in warnings.items()
    }


def _check_texture_sum(sum_percent: float) -> PlausibilityWarning | None:
    if _MIN_PLAUSIBLE_TEXTURE_SUM_PERCENT < sum_percent < _MAX_PLAUSIBLE_TEXTURE_SUM_PERCENT:
        return None
    is_possible = _MIN_POSSIBLE_TEXTURE_SUM_PERCENT < sum_percent < _MAX_POSSIBLE_TEXTURE_SUM_PERCENT
    return PlausibilityWarning(
        f"Clay, silt and sand sum to about {sum_percent:.3g}%, and not to 100.", is_certain=not is_possible
    )


def _check_plausible_range(name: str, lab_values: Float64Array) -> PlausibilityWarning | None:
    """Compare the maximum and the upper quartile of `lab_values` with the range of a standard property."""
    if name not in PROPERTIES:
        return None
    definition = PROPERTIES[name]
    minimum, maximum = definition.plausible_range
    upper_quartile = float(np.quantile(lab_values, 0.75))
    if lab_values.max() > _MAX_PLAUSIBLE_RANGE_MULTIPLE * maximum:
        implausible_value = float(lab_values.max())
    elif upper_quartile != 0 and not minimum <= upper_quartile <= maximum:
        implausible_value = upper_quartile
    else:
        return None
    return PlausibilityWarning(
        f"It gives {name} of {implausible_value:.6g} {definition.unit}, where soils have {minimum:g} to {maximum:g}.",
        is_certain=True,
    )


def _check_ratio(name: str, unit: str, pairs: _LabPredictionPairs) -> PlausibilityWarning | None:
    """Compare the level of the lab values with that of the predictions.

    A level is the mean of the median and the upper quartile.
    """
    value_pairs = [
        (lab_value, prediction["value"])
        for lab_value, prediction in pairs
        if name not in _TRACE_LEVELS or lab_value > 0
    ]
    if not value_pairs or np.min(value_pairs) < 0:
        return None
    lab_level, predicted_level = np.quantile(value_pairs, [0.5, 0.75], axis=0).mean(axis=0).tolist()
    higher_level = max(lab_level, predicted_level)
    ratio = higher_level / max(min(lab_level, predicted_level), _RATIO_EPSILON)
    if _is_calibrated(pairs):
        warning_ratio = _CALIBRATED_WARNING_RATIO
        is_certain = ratio > _CALIBRATED_CERTAIN_RATIO
        source_text = "the calibration that it extends gives"
    else:
        is_strict = name in _WELL_PREDICTED_PROPERTIES or (
            name in _UNDERPREDICTED_PROPERTIES and lab_level < predicted_level
        )
        warning_ratio = _STRICT_WARNING_RATIO if is_strict else _DEFAULT_WARNING_RATIO
        is_certain = ratio > _DEFAULT_CERTAIN_RATIO and name not in _NEVER_CERTAIN_PROPERTIES
        source_text = "the spectra suggest"
    if ratio < warning_ratio or higher_level <= _TRACE_LEVELS.get(name, 0):
        return None
    return PlausibilityWarning(
        f"It gives {name} around {lab_level:.3g} {unit}, and {source_text} {predicted_level:.3g}.", is_certain
    )


def _check_bias(name: str, pairs: _LabPredictionPairs) -> PlausibilityWarning | None:
    """Warn if most lab values lie on one side of the prediction intervals of the calibration that they extend."""
    if len(pairs) < _MIN_SAMPLES_FOR_BIAS_CHECK or not _is_calibrated(pairs):
        return None
    above_count = sum(lab_value > prediction["upper"] for lab_value, prediction in pairs)
    below_count = sum(lab_value < prediction["lower"] for lab_value, prediction in pairs)
    one_sided_count = max(above_count, below_count)
    if one_sided_count < _MIN_BIASED_FRACTION * len(pairs):
        return None
    side = "above" if above_count > below_count else "below"
    return PlausibilityWarning(
        f"{one_sided_count} of {len(pairs)} values of {name} lie {side} the intervals of the calibration that they "
        "extend. The unit, lab method or instrument may differ.",
        is_certain=False,
    )


def _is_calibrated(pairs: _LabPredictionPairs) -> bool:
    """Return whether the predictions in the non-empty `pairs`, which are of one property, are calibrated."""
    _, first_prediction = pairs[0]
    return first_prediction["calibrated"]
