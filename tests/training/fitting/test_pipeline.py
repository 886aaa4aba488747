"""Reproducibility of `fit_model`: seeding, isolation of the test rows, and resumption from a checkpoint."""

from types import SimpleNamespace

import pytest
import torch

from loamlight_training.fitting import loop
from loamlight_training.fitting.job import TrainingObjective
from loamlight_training.fitting.pipeline import fit_model
from tests.support.training import FAST_RECIPE, LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, make_library

SPLIT = ["train"] * 60 + ["test"] * 140


def fit_state_dict(library, checkpoint_directory, recipe=FAST_RECIPE):
    return fit_model(library, None, recipe, checkpoint_directory).graph.state_dict()


def list_differing_tensors(expected, actual):
    return [name for name in expected if not torch.equal(expected[name], actual[name])]


@pytest.fixture(scope="module")
def baseline_run(tmp_path_factory):
    """An uninterrupted run with seed 0."""
    directory = tmp_path_factory.mktemp("baseline")
    library = make_library(directory, oc=LIBRARY_LAB_VALUES["oc"], split=SPLIT)
    checkpoint_directory = directory / "checkpoints"
    state_dict = fit_state_dict(library, checkpoint_directory)
    return SimpleNamespace(library=library, checkpoint_directory=checkpoint_directory, state_dict=state_dict)


@pytest.fixture(scope="module")
def resumed_run(baseline_run, tmp_path_factory):
    """The baseline's training, interrupted in its seventh step and then resumed."""
    checkpoint_directory = tmp_path_factory.mktemp("resumed")
    compute_loss = TrainingObjective.__call__
    step_count = 0

    def compute_loss_or_interrupt(*arguments):
        nonlocal step_count
        step_count += 1
        if step_count == 7:
            raise KeyboardInterrupt
        return compute_loss(*arguments)

    with pytest.MonkeyPatch.context() as monkeypatch:
        # A negative interval saves a checkpoint after every step.
        monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", -1)
        monkeypatch.setattr(TrainingObjective, "__call__", compute_loss_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit_state_dict(baseline_run.library, checkpoint_directory)
        state_dict = fit_state_dict(baseline_run.library, checkpoint_directory)
    return SimpleNamespace(state_dict=state_dict, step_count=step_count)


def test_weights_are_independent_of_test_rows(baseline_run, tmp_path):
    library = make_library(
        tmp_path,
        spectra=[*LIBRARY_SPECTRA[:60], *LIBRARY_SPECTRA[60:] / 2],
        oc=[*LIBRARY_LAB_VALUES["oc"][:60], *[1] * 140],
        split=SPLIT,
    )

    state_dict = fit_state_dict(library, tmp_path / "checkpoints")

    assert list_differing_tensors(baseline_run.state_dict, state_dict) == []


def test_different_seed_gives_different_weights(baseline_run):
    recipe = FAST_RECIPE.model_copy(update={"seed": 1})

    # The directory contains the checkpoint of seed 0, from which this run must not resume.
    state_dict = fit_state_dict(baseline_run.library, baseline_run.checkpoint_directory, recipe)

    assert list_differing_tensors(baseline_run.state_dict, state_dict) != []


def test_resumed_run_has_weights_of_uninterrupted_run(baseline_run, resumed_run):
    assert list_differing_tensors(baseline_run.state_dict, resumed_run.state_dict) == []


def test_resumed_run_repeats_only_interrupted_step(resumed_run):
    # An uninterrupted run has 10 steps.
    assert resumed_run.step_count == 11
