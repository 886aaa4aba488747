"""Rules that withhold or flag an uncalibrated prediction that contradicts a calibrated one."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from loamlight.core.messages import Message, create_message
from loamlight.inference.results import PropertyPrediction
from loamlight.soil.organic_matter import ORGANIC_MATTER, ORGANIC_PROPERTIES
from loamlight.soil.units import get_conversion_factor

PropertyValues = Mapping[str, float]

_MG_PER_CMOL_BY_CATION = {name: get_conversion_factor(name, "cmol(+)/kg") or 1 for name in ("ca", "mg", "k")}


class _ConsistencyRule(NamedTuple):
    """Two groups of properties that cannot both be correct if `is_violated` returns True."""

    first_group: tuple[str, ...]
    """The rule applies only if the first of these properties is predicted."""
    second_group: tuple[str, ...]
    """The rule applies only if at least one of these properties is predicted."""
    is_violated: Callable[[PropertyValues], bool]


def _is_exchange_capacity_exceeded(values: PropertyValues) -> bool:
    """Return whether the exchangeable cations sum to much more than the cation exchange capacity.

    Calcium is ignored above pH 7: in a soil with carbonate, measured calcium exceeds the capacity too.
    """
    is_alkaline = values.get("ph_h2o", 0) > 7
    cations = [name for name in _MG_PER_CMOL_BY_CATION if name in values and not (name == "ca" and is_alkaline)]
    return sum(values[name] / _MG_PER_CMOL_BY_CATION[name] for name in cations) > 1.5 * values["cec"] + 1


_RULES = [
    _ConsistencyRule(("ph_h2o",), ("ph_kcl",), lambda values: values["ph_kcl"] > values["ph_h2o"] + 0.1),
    _ConsistencyRule(("ph_h2o",), ("ph_cacl2",), lambda values: values["ph_cacl2"] > values["ph_h2o"] + 0.1),
    _ConsistencyRule(("ph_h2o",), ("caco3",), lambda values: values["caco3"] > 20 and values["ph_h2o"] < 6.3),
    # The C:N ratio must be between 4 and 30.
    _ConsistencyRule(
        ORGANIC_PROPERTIES, ("n",), lambda values: not 4 * values["n"] <= values["oc"] <= 30 * values["n"]
    ),
    _ConsistencyRule(("cec",), tuple(_MG_PER_CMOL_BY_CATION), _is_exchange_capacity_exceeded),
]


def apply_consistency_rules(
    predictions: dict[str, PropertyPrediction], messages: list[Message], *, should_withhold: bool
) -> None:
    """Remove the contradicted `predictions` if `should_withhold`, else downgrade them, and append to `messages`."""
    contradicted_names = _find_contradicted_properties(predictions)
    if not contradicted_names:
        return
    text = f"The model's own {', '.join(contradicted_names)} contradicts the calibrated values"
    if should_withhold:
        messages.append(create_message("withheld", f"{text}, so it is withheld. Calibrate it too."))
        for name in contradicted_names:
            del predictions[name]
    else:
        messages.append(create_message("contradicted", f"{text}. Do not use it, and refit the calibration."))
        for name in contradicted_names:
            predictions[name] |= {"caveat": f"{text}.", "grade": "screening only"}


def _find_contradicted_properties(predictions: dict[str, PropertyPrediction]) -> list[str]:
    """Return the properties in the uncalibrated group of each violated rule whose other group is calibrated."""
    values = {name: prediction["value"] for name, prediction in predictions.items()}
    # Derived properties follow from calibrated ones, except organic matter, which a model also derives on its own.
    calibrated_names = {
        name
        for name, prediction in predictions.items()
        if prediction["calibrated"] or (prediction.get("derived") and name != ORGANIC_MATTER)
    }
    contradicted_names: list[str] = []
    for first_group, second_group, is_violated in _RULES:
        if first_group[0] not in values or values.keys().isdisjoint(second_group):
            continue
        is_first_calibrated = not calibrated_names.isdisjoint(first_group)
        is_second_calibrated = not calibrated_names.isdisjoint(second_group)
        if is_first_calibrated != is_second_calibrated and is_violated(values):
            uncalibrated_group = second_group if is_first_calibrated else first_group
            contradicted_names += [
                name for name in uncalibrated_group if name in predictions and name not in contradicted_names
            ]
    return contradicted_names
