"""Combining the validations of a calibration or model into grades, and applying those to later predictions."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from loamlight.calibration.predictor import Predictor
from loamlight.inference.prediction import ResultWithScans
from loamlight.models.manifest import Grade, get_lowest_grade
from loamlight.soil.organic_matter import COUNTERPARTS
from loamlight.validation.evaluation import ValidationReport
from loamlight.validation.statistics import MIN_SOILS_TO_DOWNGRADE, ValidationPoint, evaluate_grade


class PropertyValidationGrade(NamedTuple):
    """The combined effect of all active validations on one property's grade."""

    confirmed_grade: Grade | None
    """Replaces the grade of predictions from `validated_routes`."""
    max_grade: Grade
    """Caps the grade of every prediction."""
    validated_routes: frozenset[str | None]
    """The instruments that scanned at least `MIN_SOILS_TO_DOWNGRADE` of the `ok` validation samples."""

    def get_effective_grade(self, base_grade: Grade, routes: Collection[str | None], *, has_caveat: bool) -> Grade:
        """Return the grade of an `ok` prediction from the instruments `routes`, given its grade without validations."""
        if self.confirmed_grade and not has_caveat and not self.validated_routes.isdisjoint(routes):
            return get_lowest_grade(self.confirmed_grade, self.max_grade)
        return get_lowest_grade(base_grade, self.max_grade)


ValidationGrades = dict[str, PropertyValidationGrade]
"""By property name."""


def compute_validation_grades(validations: Sequence[ValidationReport]) -> ValidationGrades:
    """Combine the active `validations`, which are ordered oldest first.

    A grade is confirmed on their pooled points, so that repeating a validation until it passes has no advantage. The
    latest validation that has enough samples also caps the grade on its own.
    """
    property_names = dict.fromkeys(name for validation in validations for name in validation["properties"])
    return {
        name: _compute_property_grade(
            name, [validation for validation in validations if name in validation["properties"]]
        )
        for name in property_names
    }


def _compute_property_grade(name: str, validations: Sequence[ValidationReport]) -> PropertyValidationGrade:
    property_reports = [validation["properties"][name] for validation in validations]
    points, sample_counts_by_route = _pool_points(name, validations)
    pooled_assessment = evaluate_grade(name, points)
    max_grades = (evaluate_grade(name, report["points"]).max_grade for report in reversed(property_reports))
    latest_max_grade = next(filter(None, max_grades), None)
    return PropertyValidationGrade(
        # A validation never raises the grade of an uncalibrated property.
        confirmed_grade=pooled_assessment.confirmed_grade if property_reports[-1]["calibrated"] else None,
        max_grade=get_lowest_grade(pooled_assessment.max_grade or "quantitative", latest_max_grade or "quantitative"),
        validated_routes=frozenset(
            route for route, sample_count in sample_counts_by_route.items() if sample_count >= MIN_SOILS_TO_DOWNGRADE
        ),
    )


def _pool_points(
    name: str, validations: Sequence[ValidationReport]
) -> tuple[list[ValidationPoint], Counter[str | None]]:
    """Return the latest point of each sample id, and the number of those points that are `ok` on each route."""
    points_by_id: dict[str, ValidationPoint] = {}
    route_by_id: dict[str, str | None] = {}
    # `soil` indices are unique only within a validation, so they are renumbered.
    pooled_soil_indices: dict[tuple[str, int], int] = {}
    for validation in validations:
        route_by_id |= {sample["sample_id"]: sample["route"] for sample in validation["used"]}
        for point in validation["properties"][name]["points"]:
            soil_index = pooled_soil_indices.setdefault((validation["id"], point["soil"]), len(pooled_soil_indices))
            points_by_id[point["sample_id"]] = point | {"soil": soil_index}
    sample_counts_by_route = Counter(route_by_id[sample_id] for sample_id, point in points_by_id.items() if point["ok"])
    return list(points_by_id.values()), sample_counts_by_route


def apply_validation_grades(results: Iterable[ResultWithScans], grades: ValidationGrades, predictor: Predictor) -> None:
    """Update the grades in `results`, in place.

    Unfamiliar results, and predictions with a caveat or an open-ended interval, stay `screening only`.
    """
    if not grades:
        return
    for result, scans in results:
        if result["status"] != "ok":
            continue
        routes = [predictor.get_instrument_route(scans[0].scan)]
        for name, prediction in (result["predictions"] or {}).items():
            # Derived organic matter or carbon is a constant multiple of its counterpart, and inherits that grade.
            source = COUNTERPARTS.get(name, "") if prediction.get("derived") else ""
            if validation_grade := grades.get(name) or grades.get(source):
                has_caveat = "caveat" in prediction or "open_ended" in prediction
                prediction["grade"] = validation_grade.get_effective_grade(
                    prediction["grade"], routes, has_caveat=has_caveat
                )
