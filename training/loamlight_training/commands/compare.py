"""The `compare` command: evaluates the papers' networks and their baselines on one split."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from loamlight.core.errors import LoamlightError
from loamlight.formats.paths import PathArgument
from loamlight.inference.metrics import MIN_TEST_SAMPLE_COUNT
from loamlight.models.runtime import DeviceChoice
from loamlight.models.torchscript_runtime import select_torch_device
from loamlight_training.commands.inputs import DataOptions, TableInput, read_training_inputs
from loamlight_training.comparison.classical import CLASSICAL_BASELINES
from loamlight_training.comparison.trials import ComparisonTrial, run_trial
from loamlight_training.fitting.parallel import map_in_processes
from loamlight_training.networks import NETWORK_VARIANTS
from loamlight_training.recipes.recipe import load_recipe
from loamlight_training.reports.comparison import Comparison, write_comparison_report

logger = logging.getLogger("loamlight.training")

_DEFAULT_MODEL_NAMES = ("plsr", "rese-ap", "att-bigru-rnn")


def compare(
    table: TableInput,
    out: PathArgument = "comparison",
    *,
    models: Sequence[str] | Literal["all"] | None = None,
    recipe: PathArgument = "comparison",
    epochs: int | None = None,
    device: DeviceChoice = "auto",
    **data_options: Unpack[DataOptions],
) -> Comparison:
    """Train several models on the same rows, and evaluate them on the same test rows. Results are cached in `out`.

        comparison = loamlight.compare("library.csv", models=["plsr", "rese-ap"], properties=["oc"])
        pandas.DataFrame(comparison.metrics)

    Args:
        table: The spectra and lab values, as for `train`.
        out: The output directory for `comparison.html`, `comparison.csv` and the checkpoints.
        models: Model names, or `all`. The default is PLSR and the papers' two networks.
        recipe: The networks' training settings: the name of a shipped recipe, or a `.toml` file.
        epochs: Overrides the recipe's number of epochs.
        device: `auto`, `cpu` or `cuda`.
        data_options: As for `train`.
    """
    model_names = _resolve_model_names(models)
    torch_device = select_torch_device(device)
    inputs = read_training_inputs(table, load_recipe(str(recipe)).require_full_range(), **data_options)
    test_label_counts = (np.isfinite(library.test.labels).sum(axis=0) for library in inputs.libraries)
    if not any((counts >= MIN_TEST_SAMPLE_COUNT).any() for counts in test_label_counts):
        raise LoamlightError(f"No property has {MIN_TEST_SAMPLE_COUNT} test values. Add rows, or use another --split.")
    checkpoint_directory = Path(out, "checkpoints")
    checkpoint_directory.mkdir(parents=True, exist_ok=True)
    trials = [
        ComparisonTrial(
            model_name,
            inputs.recipe.override_epochs(epochs).select_network_variant(model_name),
            library,
            inputs.moisture_pairs,
            checkpoint_directory,
            torch_device,
        )
        for library in inputs.libraries
        for model_name in model_names
    ]
    _run_pending_trials(trials, torch_device)
    # Every trial is cached by now, so `run_trial` only loads its predictions.
    results = [(trial, run_trial(trial)) for trial in trials]
    title = f"Models compared on {inputs.dataset_name}"
    return write_comparison_report(Path(out), title, results, is_lucas_2009=inputs.dataset_name == "LUCAS 2009")


def _run_pending_trials(trials: list[ComparisonTrial], device: str) -> None:
    """Run the trials that have no cached predictions, in parallel if `device` is the CPU."""
    pending_trials = [trial for trial in trials if not trial.get_predictions_path().exists()]
    pending_count = len(pending_trials)
    logger.info("Training %d models; %d are finished already.", pending_count, len(trials) - pending_count)
    results = map_in_processes(run_trial, pending_trials) if device == "cpu" else map(run_trial, pending_trials)
    for trial_number, (trial, predictions) in enumerate(zip(pending_trials, results, strict=True), 1):
        logger.info(
            "%d of %d: %s took %.0f s.", trial_number, pending_count, trial.model_name, predictions.train_seconds
        )


def _resolve_model_names(models: Sequence[str] | None) -> list[str]:
    """Return the distinct names that `models` selects. Raise `LoamlightError` for an unknown name.

    A baseline whose package is not installed is skipped with a warning if `models` is `all`, and is an error otherwise.
    """
    supported_names = [*NETWORK_VARIANTS, *CLASSICAL_BASELINES]
    if models == "all":
        requested_names = supported_names
    elif isinstance(models, str):
        requested_names = [models]
    else:
        requested_names = list(dict.fromkeys(models or _DEFAULT_MODEL_NAMES))
    if unknown_names := [name for name in requested_names if name not in supported_names]:
        raise LoamlightError(
            f"There is no model {unknown_names[0]!r} to compare. The models are {', '.join(supported_names)}."
        )
    available_names = []
    for name in requested_names:
        if name not in CLASSICAL_BASELINES or find_spec(CLASSICAL_BASELINES[name].required_package):
            available_names.append(name)
            continue
        message = f"{name} needs {CLASSICAL_BASELINES[name].required_package}: install Loamlight's `benchmark` extra."
        if models != "all":
            raise LoamlightError(message)
        logger.warning("Skipped: %s", message)
    return available_names
