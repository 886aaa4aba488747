"""Isolation of each ensemble member from the labels that it holds out."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from loamlight_training.commands.inputs import read_training_inputs
from loamlight_training.data.library import MoisturePairs
from loamlight_training.fitting.ensemble import EnsembleTrainer
from loamlight_training.recipes.recipe import Recipe
from tests.support.training import FAST_RECIPE, LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, make_library, write_library_csv

DRY_MEMBER = FAST_RECIPE.members[0]
MOIST_MEMBER = DRY_MEMBER.model_copy(update={"path": "moist", "moist_share": 0.5})


def permute_fold_labels(library, fold_count, fold):
    """Return `library` with one fold's labels permuted, which preserves the mean and standard deviation."""
    labels = library.train.labels.copy()
    row_indices = np.flatnonzero(library.train.groups % fold_count == fold)
    labels[row_indices] = labels[np.roll(row_indices, 1)]
    return replace(library, train=replace(library.train, labels=labels))


@pytest.mark.parametrize(
    ("recipe", "held_out_folds"),
    [
        pytest.param(
            Recipe(members=[DRY_MEMBER, DRY_MEMBER], teachers=[DRY_MEMBER], epo_components=1),
            [0, 0],
            id="shared-teacher",
        ),
        pytest.param(
            Recipe(members=[DRY_MEMBER, DRY_MEMBER, MOIST_MEMBER, MOIST_MEMBER], epo_components=1),
            [0, 1, 0, 1],
            id="dry-members-as-teachers-of-moist-members",
        ),
        pytest.param(
            Recipe(members=[DRY_MEMBER, DRY_MEMBER], teachers=[DRY_MEMBER], held_out=2, epo_components=1),
            [0, 1],
            id="teacher-per-fold-rotation",
        ),
    ],
)
def test_held_out_fold_does_not_leak_through_teachers(tmp_path, recipe, held_out_folds):
    library = make_library(tmp_path, recipe, clay=LIBRARY_LAB_VALUES["clay"].round())
    spectra = library.train.reflectance[:10]
    moisture_pairs = MoisturePairs(spectra, spectra**1.5, np.arange(10), np.arange(10))

    def train_and_predict(training_library):
        trainer = EnsembleTrainer(training_library, moisture_pairs, recipe, tmp_path / "checkpoints", "cpu")
        return [member(torch.tensor(spectra)) for member in trainer.train_members()]

    assert recipe.list_held_out_folds() == held_out_folds
    baseline_predictions = train_and_predict(library)
    for permuted_fold in (0, 1):
        predictions = train_and_predict(permute_fold_labels(library, recipe.folds, permuted_fold))
        is_unchanged_by_member = [
            torch.allclose(baseline, prediction, atol=1e-4)
            for baseline, prediction in zip(baseline_predictions, predictions, strict=True)
        ]
        assert is_unchanged_by_member == [fold == permuted_fold for fold in held_out_folds], f"fold {permuted_fold}"


def test_one_of_three_members_holds_out_entire_second_lab(tmp_path):
    recipe = Recipe(members=[DRY_MEMBER] * 3)
    clay = LIBRARY_LAB_VALUES["clay"]

    def train_and_predict(second_lab_bias):
        table_paths = [
            write_library_csv(tmp_path / "main.csv", LIBRARY_SPECTRA[:150], clay=clay),
            write_library_csv(tmp_path / "other.csv", LIBRARY_SPECTRA[150:], clay=clay[150:] + second_lab_bias),
        ]
        (library,) = read_training_inputs(table_paths, recipe).libraries
        members = EnsembleTrainer(library, None, recipe, tmp_path / "checkpoints", "cpu").train_members()
        return [member(torch.tensor(library.test.reflectance)) for member in members]

    baseline_predictions = train_and_predict(second_lab_bias=0)
    predictions = train_and_predict(second_lab_bias=20)

    is_unchanged_by_member = [
        torch.equal(baseline, prediction)
        for baseline, prediction in zip(baseline_predictions, predictions, strict=True)
    ]
    assert is_unchanged_by_member == [True, False, False]
