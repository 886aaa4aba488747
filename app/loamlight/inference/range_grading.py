"""Downgrading of uncalibrated predictions for a partial wavelength range, or for values that are rare in training."""

from collections.abc import Collection
from functools import lru_cache

from loamlight.core.arrays import Float32Array
from loamlight.core.messages import create_message
from loamlight.inference.results import SampleResult
from loamlight.models.manifest import Grade, PropertySpec, get_grade_for_r2, get_lowest_grade
from loamlight.models.model import Model
from loamlight.soil.organic_matter import ORGANIC_CARBON, ORGANIC_MATTER, is_matter_derived

# A property is withheld if its R² on the scan's range is below both `_MIN_R2` and this fraction of its full-range R².
_MIN_FRACTION_OF_FULL_RANGE_R2 = 0.75
_MIN_R2 = 0.25


def compute_range_grade(spec: PropertySpec, range_factor: float) -> Grade | None:
    """Return a property's grade on a range that multiplies its error by `range_factor`, or None to withhold it."""
    if spec.unexplained is None:
        return spec.grade
    r2 = 1 - spec.unexplained * range_factor**2
    if r2 < _MIN_R2 and r2 < _MIN_FRACTION_OF_FULL_RANGE_R2 * (1 - spec.unexplained) and range_factor > 1:
        return None
    return get_lowest_grade(spec.grade, get_grade_for_r2(r2 - spec.unexplained_between_labs))


@lru_cache(maxsize=256)
def _compute_changed_grades(model: Model, range_factors: tuple[float, ...]) -> dict[str, Grade | None]:
    """Return the range grades that differ from the manifest's grades, by property name."""
    specs = model.manifest.properties
    grades = {name: compute_range_grade(specs[name], factor) for name, factor in zip(specs, range_factors, strict=True)}
    return {name: grade for name, grade in grades.items() if grade != specs[name].grade}


def apply_range_grades(
    result: SampleResult, model: Model, range_factors: Float32Array, calibrated_names: Collection[str]
) -> None:
    """Downgrade or withhold the predictions of a partial-range scan in place, except those in `calibrated_names`.

    `range_factors` has one element for each property of `model`.
    """
    predictions = result["predictions"] or {}
    grades = _compute_changed_grades(model, tuple(range_factors.round(3).tolist()))
    withheld_names = []
    for name in _select_affected_properties(grades, model, predictions.keys() - set(calibrated_names)):
        # Derived organic matter has no entry, and takes the grade of organic carbon.
        if grade := grades.get(name, grades.get(ORGANIC_CARBON)):
            predictions[name]["grade"] = get_lowest_grade(predictions[name]["grade"], grade)
        else:
            withheld_names.append(name)
            del predictions[name]
    if withheld_names:
        text = f"The scan's range is insufficient to predict {', '.join(withheld_names)}, so no value is given."
        result["messages"].append(
            create_message("withheld", f"{text} Scan a wider range, or calibrate with lab values.")
        )


def flag_open_ended_predictions(
    result: SampleResult, model: Model, open_ended_names: list[str], calibrated_names: Collection[str]
) -> None:
    """Mark the predictions in `open_ended_names` as open-ended and "screening only", except `calibrated_names`."""
    predictions = result["predictions"] or {}
    flagged_names = _select_affected_properties(open_ended_names, model, predictions.keys() - set(calibrated_names))
    if not flagged_names:
        return
    for name in flagged_names:
        predictions[name] |= {"grade": "screening only", "open_ended": True}
    text = (
        f"The training data has few soils with such {', '.join(flagged_names)}, so the true value may lie far beyond "
        "the prediction. The interval is open on that side. Confirm the value in the lab."
    )
    result["messages"].append(create_message("beyond_training", text))


def _select_affected_properties(names: Collection[str], model: Model, uncalibrated_names: Collection[str]) -> list[str]:
    """Return `names` and the properties that `model` derives from them, restricted to `uncalibrated_names`."""
    is_matter_affected = ORGANIC_CARBON in names and is_matter_derived(model.manifest.properties)
    derived_names = [ORGANIC_MATTER] if is_matter_affected else []
    return [name for name in (*names, *derived_names) if name in uncalibrated_names]
