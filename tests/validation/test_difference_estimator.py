"""The difference estimator of a mean lab value, and the coverage of its 90% confidence interval."""

import numpy as np
import pytest

from loamlight.validation.difference_estimator import PopulationSample, estimate_group_means


def build_population(predictions, lab_values, validated_indices, field_names=None):
    validated_indices = set(validated_indices)
    return [
        PopulationSample(
            result={
                "metadata": None if field_names is None else {"field": field_names[index]},
                "predictions": {"oc": {"value": prediction, "unit": "g/kg"}},
            },
            validation_lab_values={"oc": lab_values[index]} if index in validated_indices else {},
            other_lab_values={},
        )
        for index, prediction in enumerate(predictions)
    ]


def estimate_batch_mean(population):
    (group,) = estimate_group_means(population, None)
    return group["properties"]["oc"]


def test_interval_has_nominal_coverage_with_biased_predictions():
    rng = np.random.default_rng(0)
    lab_values = rng.gamma(8, 2, 120)
    predictions = 4 + 0.9 * lab_values + rng.normal(0, 2, 120)
    is_covered = []
    for _ in range(400):
        estimate = estimate_batch_mean(build_population(predictions, lab_values, rng.permutation(120)[:20]))
        is_covered.append(estimate["lower"] <= lab_values.mean() <= estimate["upper"])
    assert np.mean(is_covered) == pytest.approx(0.9, abs=0.04)


def test_group_intervals_cover_group_bias_with_few_validated_samples():
    # 40 fields of 5 samples have one bias each. With 20 validated samples, most fields have none.
    rng = np.random.default_rng(0)
    field_names = [f"f{index // 5}" for index in range(200)]
    lab_values = rng.normal(30, 5, 200)
    predictions = lab_values + np.repeat(rng.normal(2, 3, 40), 5)
    rounding_tolerance = 0.01
    is_covered = []
    for _ in range(20):
        population = build_population(predictions, lab_values, rng.permutation(200)[:20], field_names)
        for group in estimate_group_means(population, "field"):
            estimate = group["properties"]["oc"]
            true_mean = lab_values[np.array(field_names) == group["name"]].mean()
            is_covered.append(
                estimate["lower"] - rounding_tolerance <= true_mean <= estimate["upper"] + rounding_tolerance
            )
    assert np.mean(is_covered) > 0.85


@pytest.mark.parametrize(
    "validated_indices", [range(0, 100, 30), range(85, 100)], ids=["too few samples", "non-random samples"]
)
def test_returns_uncorrected_mean_without_interval(validated_indices):
    lab_values = np.linspace(5, 50, 100)
    estimate = estimate_batch_mean(build_population(lab_values + 2, lab_values, validated_indices))
    assert estimate["mean"] == 29.5
    assert estimate["lower"] is None
    assert estimate["note"].startswith("No interval")
