"""The validation statistics, checked against SciPy, and the grade that validation points support."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from loamlight.validation.statistics import compute_validation_statistics, evaluate_grade


def build_points(lab_values, predictions, interval_half_width=1e9, replicate_count=1):
    """Return validation points, of which each `replicate_count` consecutive ones are the same soil."""
    return [
        {
            "sample_id": str(index),
            "soil": index // replicate_count,
            "lab": lab_value,
            "predicted": prediction,
            "lower": prediction - interval_half_width,
            "upper": prediction + interval_half_width,
            "ok": True,
        }
        for index, (lab_value, prediction) in enumerate(zip(lab_values, predictions, strict=True))
    ]


def simulate_validation_set(rng, sample_count, r2):
    """Return lab values and unbiased predictions whose population R² is `r2`."""
    lab_values = rng.normal(30, 10, sample_count)
    return lab_values, lab_values + rng.normal(0, 10 * (1 - r2) ** 0.5, sample_count)


def simulate_quantitative_rate(sample_count, r2):
    """Return the fraction of 300 simulated validations that confirm the grade "quantitative"."""
    rng = np.random.default_rng(0)
    grades = [
        evaluate_grade("clay", build_points(*simulate_validation_set(rng, sample_count, r2))).confirmed_grade
        for _ in range(300)
    ]
    return grades.count("quantitative") / len(grades)


@pytest.fixture(scope="module", params=range(8), ids="seed {}".format)
def validation(request):
    """25 points with a bias of 1.2. Across the seeds, each significance test has both outcomes."""
    lab_values, predictions = simulate_validation_set(np.random.default_rng(request.param), 25, r2=0.9)
    predictions += 1.2
    points = build_points(lab_values, predictions, interval_half_width=5)
    return SimpleNamespace(
        statistics=compute_validation_statistics(points, calibration_error=(3.0, 25)),
        errors=predictions - lab_values,
        regression=stats.linregress(predictions, lab_values),
    )


def test_metrics_match_numpy_and_scipy(validation):
    errors = validation.errors
    expected = {
        "bias": errors.mean(),
        "rmse": np.sqrt(np.mean(errors**2)),
        "sep": stats.tstd(errors),
        "slope": validation.regression.slope,
        "coverage": np.mean(abs(errors) <= 5),
    }
    assert {name: validation.statistics[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_bias_significance_matches_one_sample_t_test(validation):
    assert validation.statistics["bias_significant"] == (stats.ttest_1samp(validation.errors, 0).pvalue < 0.05)


def test_slope_significance_matches_t_test_against_one(validation):
    t_statistic = abs(validation.regression.slope - 1) / validation.regression.stderr
    assert validation.statistics["slope_significant"] == (t_statistic > stats.t.ppf(0.975, 23))


def test_sep_limit_matches_f_quantile(validation):
    assert validation.statistics["sep_limit"] == pytest.approx(3 * stats.f.ppf(0.95, 24, 24) ** 0.5, rel=1e-3)


@pytest.mark.parametrize("sample_count", [20, 60])
def test_rarely_confirms_quantitative_if_true_r2_is_below_threshold(sample_count):
    assert simulate_quantitative_rate(sample_count, r2=0.78) <= 0.06


def test_usually_confirms_quantitative_if_true_r2_is_high():
    assert simulate_quantitative_rate(30, r2=0.95) >= 0.95


def test_never_confirms_quantitative_with_fewer_than_20_soils():
    assert simulate_quantitative_rate(19, r2=0.99) == 0


def test_counts_replicates_as_one_soil():
    lab_values, predictions = simulate_validation_set(np.random.default_rng(0), 30, r2=0.99)
    assert evaluate_grade("clay", build_points(lab_values, predictions)).confirmed_grade == "quantitative"
    assert evaluate_grade("clay", build_points(lab_values, predictions, replicate_count=3)).confirmed_grade is None


def test_failed_coverage_test_limits_grade_to_screening_only():
    lab_values, predictions = simulate_validation_set(np.random.default_rng(0), 30, r2=0.99)
    assessment = evaluate_grade("clay", build_points(lab_values[:4], predictions[:4] + 9, interval_half_width=2))
    assert assessment.confirmed_grade is None
    assert assessment.max_grade == "screening only"
