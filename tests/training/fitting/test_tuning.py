"""Hyperparameter search."""

from loamlight_training.fitting.tuning import tune_hyperparameters
from tests.support.training import FAST_RECIPE, LIBRARY_LAB_VALUES, make_library


def test_increases_learning_rate_that_is_too_low(tmp_path):
    member = FAST_RECIPE.members[0].model_copy(update={"learning_rate": 1e-4})
    recipe = FAST_RECIPE.model_copy(update={"members": [member]})
    library = make_library(tmp_path, oc=LIBRARY_LAB_VALUES["oc"])

    tuned_recipe = tune_hyperparameters(
        library, None, recipe, trial_count=4, checkpoint_directory=tmp_path, device="cpu"
    )

    assert tuned_recipe.members[0].learning_rate > 5e-4
