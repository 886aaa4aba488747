"""Comparison trials: isolation of the test rows, and cross-validation."""

import numpy as np
import pytest

from loamlight_training.comparison.trials import ComparisonTrial, run_trial
from tests.support.training import FAST_RECIPE, LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, make_library


@pytest.mark.parametrize("model_name", ["plsr", "fdt-mlr", "ossl", "perceptron"])
def test_prediction_is_independent_of_other_test_rows(tmp_path, model_name):
    def predict_first_test_row(spectra, oc_values):
        library = make_library(tmp_path, spectra=spectra, oc=oc_values, split=["train"] * 50 + ["test"] * 30)
        return run_trial(ComparisonTrial(model_name, FAST_RECIPE, library, None, tmp_path, "cpu")).test[0]

    # The 50 training rows and the first test row are unchanged.
    modified_spectra = [*LIBRARY_SPECTRA[:51], *LIBRARY_SPECTRA[100:129] / 2]
    modified_oc_values = [*LIBRARY_LAB_VALUES["oc"][:51], *[500] * 29]

    expected = predict_first_test_row(LIBRARY_SPECTRA[:80], LIBRARY_LAB_VALUES["oc"])
    actual = predict_first_test_row(modified_spectra, modified_oc_values)

    assert actual == pytest.approx(expected)


def test_two_to_one_split_cross_validates_training_rows(tmp_path):
    recipe = FAST_RECIPE.model_copy(update={"split": "2:1"})
    library = make_library(tmp_path, recipe, oc=LIBRARY_LAB_VALUES["oc"])

    predictions = run_trial(ComparisonTrial("plsr", recipe, library, None, tmp_path, "cpu"))

    rmse = np.sqrt(np.mean((predictions.cross_validated - library.train.labels) ** 2))
    # The labels' noise has a standard deviation of 0.6, so a much lower RMSE would indicate leakage.
    assert 0.5 < rmse < 1.5
