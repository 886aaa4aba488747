"""The validation statistics of ISO 12099, and the grade that a set of validation points supports.

In the tests, n is the number of independent soils, which can be lower than the number of samples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from loamlight.core.arrays import Float64Array
from loamlight.core.rounding import round_significant
from loamlight.inference.distributions import compute_binomial_cdf, compute_f_quantile, compute_t_quantile
from loamlight.inference.metrics import compute_regression_metrics
from loamlight.models.intervals import NOMINAL_COVERAGE
from loamlight.models.manifest import Grade, get_grade_for_r2, get_lowest_grade
from loamlight.soil.fitted_scale import to_fitted_scale
from loamlight.soil.properties import infer_property_scale

MIN_VALIDATION_SAMPLES = 3
MIN_SOILS_TO_DOWNGRADE = 8
MIN_SOILS_TO_UPGRADE = 20

_CONFIDENCE_LEVEL = 0.95
_TWO_SIDED_QUANTILE = (1 + _CONFIDENCE_LEVEL) / 2
# The significance level of the one-sided binomial test that the intervals have their nominal coverage.
_COVERAGE_SIGNIFICANCE_LEVEL = 0.01
_MIN_R2 = -1


class ValidationPoint(TypedDict):
    """One sample's lab value, prediction and 90% prediction interval, in lab units.

    Points with the same `soil` count as one independent observation. `ok` is whether the result had that status: a
    grade is computed from `ok` points only, and applies only to `ok` results.
    """

    sample_id: str
    soil: int
    lab: float
    predicted: float
    lower: float
    upper: float
    ok: bool


class ValidationStatistics(TypedDict):
    """The statistics of ISO 12099, in lab units, with tests at the 5% level.

    `bias` is the mean of predicted − lab, and is significant beyond `bias_limit`. `sep` is the standard error of
    prediction. Above `sep_limit`, it is significantly larger than the calibration's cross-validated error. `slope` is
    that of the regression of the lab values on the predictions, and is tested against 1.
    """

    samples: int
    bias: float
    bias_limit: float
    bias_significant: bool
    rmse: float
    sep: float
    sep_limit: float | None
    slope: float | None
    slope_significant: bool
    r2: float | None
    rpiq: float
    coverage: float


class GradeAssessment(NamedTuple):
    """The result of `evaluate_grade`."""

    confirmed_grade: Grade | None
    """The grade that the points establish. None if they are too few, or fail the coverage test."""
    max_grade: Grade | None
    """The highest grade that is consistent with the points. None if they are too few."""
    explanation: str


def compute_validation_statistics(
    points: Sequence[ValidationPoint], calibration_error: tuple[float, int] | None
) -> ValidationStatistics:
    """Compute the statistics of `points`.

    `calibration_error` is the calibration's cross-validated RMSE and its sample count. Without it, `sep_limit` is None.
    """
    lab_values, predictions = np.array([(point["lab"], point["predicted"]) for point in points]).T
    metrics = compute_regression_metrics(predictions, lab_values)
    # The t and F distributions need at least one degree of freedom.
    soil_count = max(_count_soils(points), 2)
    sep = float(np.std(predictions - lab_values, ddof=1))
    # bias limit = t(0.975, n − 1) · SEP / √n
    bias_limit = compute_t_quantile(_TWO_SIDED_QUANTILE, soil_count - 1) * sep / soil_count**0.5
    sep_limit = None
    if calibration_error:
        # SEP limit = RMSECV · √F(0.95, n − 1, n_calibration − 1)
        calibration_rmse, calibration_sample_count = calibration_error
        f_quantile = compute_f_quantile(_CONFIDENCE_LEVEL, soil_count - 1, calibration_sample_count - 1)
        sep_limit = round_significant(calibration_rmse * f_quantile**0.5)
    slope, is_slope_significant = _estimate_slope(predictions, lab_values, soil_count)
    return {
        "samples": len(points),
        "bias": round_significant(metrics["bias"]),
        "bias_limit": round_significant(bias_limit),
        "bias_significant": abs(metrics["bias"]) > bias_limit,
        "rmse": round_significant(metrics["rmse"]),
        "sep": round_significant(sep),
        "sep_limit": sep_limit,
        "slope": None if slope is None else round_significant(slope),
        "slope_significant": is_slope_significant,
        "r2": round_significant(metrics["r2"]) if np.ptp(lab_values) > 0 else None,
        "rpiq": round_significant(metrics["rpiq"]),
        "coverage": round_significant(_count_covered_points(points) / len(points)),
    }


def _estimate_slope(predictions: Float64Array, lab_values: Float64Array, soil_count: int) -> tuple[float | None, bool]:
    """Regress `lab_values` on `predictions`, both (n_samples,). Return the slope, and whether a t-test rejects 1.

    The slope is None if the predictions are constant, or if no residual degree of freedom is left.
    """
    degrees_of_freedom = soil_count - 2
    if not (np.ptp(predictions) > 0 and degrees_of_freedom > 0):
        return None, False
    slope, intercept = np.polyfit(predictions, lab_values, 1)
    # SE(slope) = √(mean(residual²) / (n − 2)) / std(predictions)
    residuals = lab_values - intercept - slope * predictions
    standard_error = np.sqrt(np.mean(residuals**2) / degrees_of_freedom) / predictions.std()
    return slope, bool(abs(slope - 1) > compute_t_quantile(_TWO_SIDED_QUANTILE, degrees_of_freedom) * standard_error)


def evaluate_grade(name: str, points: Sequence[ValidationPoint]) -> GradeAssessment:
    """Grade the property `name` by the interval coverage and the R² of the `ok` points.

    `quantitative` is confirmed only if the lower 95% confidence limit of R² reaches that grade too.
    """
    points = [point for point in points if point["ok"]]
    soil_count = _count_soils(points)
    covered_count = _count_covered_points(points)
    if soil_count >= MIN_VALIDATION_SAMPLES:
        covered_soil_count = round(covered_count * soil_count / len(points))
        coverage_p_value = compute_binomial_cdf(covered_soil_count, soil_count, NOMINAL_COVERAGE)
        if coverage_p_value < _COVERAGE_SIGNIFICANCE_LEVEL:
            explanation = f"Only {covered_count} of {len(points)} lab values lie in their 90% intervals."
            return GradeAssessment(None, "screening only", explanation)
    if soil_count < MIN_SOILS_TO_DOWNGRADE:
        explanation = (
            f"{soil_count} independent `ok` soils are too few to grade. Confirming a grade needs "
            f"{MIN_SOILS_TO_UPGRADE}."
        )
        return GradeAssessment(None, None, explanation)

    r2 = _compute_conservative_r2(name, points)
    max_grade = get_grade_for_r2(r2)
    if soil_count < MIN_SOILS_TO_UPGRADE:
        explanation = (
            f"R² is {r2:.2f} on {soil_count} soils, which can lower a grade. Raising one needs {MIN_SOILS_TO_UPGRADE}."
        )
        return GradeAssessment(None, max_grade, explanation)

    # 1 − R² is a ratio of variances, so the lower limit of R² is 1 − (1 − R²) · F(0.95, n − 1, n).
    r2_lower_limit = 1 - (1 - r2) * compute_f_quantile(_CONFIDENCE_LEVEL, soil_count - 1, soil_count)
    confirmed_grade = max_grade
    if get_grade_for_r2(r2_lower_limit) != "quantitative":
        confirmed_grade = get_lowest_grade(max_grade, "approximate")
    explanation = f"R² is {r2:.2f} on {soil_count} soils, and at least {r2_lower_limit:.2f} with 95% confidence."
    if confirmed_grade != max_grade:
        explanation += f" That limit is too low to confirm the grade {max_grade}: validate more soils."
    return GradeAssessment(confirmed_grade, max_grade, explanation)


def _compute_conservative_r2(name: str, points: Sequence[ValidationPoint]) -> float:
    """Return the lower of R² in lab units and R² on the fitted scale, but at least `_MIN_R2`."""
    predictions, lab_values = np.array([(point["predicted"], point["lab"]) for point in points]).T
    _, is_skewed = infer_property_scale(name, lab_values)
    lab_unit_metrics = compute_regression_metrics(predictions, lab_values)
    fitted_scale_metrics = compute_regression_metrics(
        to_fitted_scale(predictions, is_skewed), to_fitted_scale(lab_values, is_skewed)
    )
    return max(_MIN_R2, min(lab_unit_metrics["r2"], fitted_scale_metrics["r2"]))


def _count_soils(points: Sequence[ValidationPoint]) -> int:
    return len({point["soil"] for point in points})


def _count_covered_points(points: Sequence[ValidationPoint]) -> int:
    """Count the points whose lab value lies inside the prediction interval."""
    return sum(point["lower"] <= point["lab"] <= point["upper"] for point in points)
