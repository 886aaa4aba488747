"""Hyperparameter search with Optuna, using only the training rows."""

import logging
from pathlib import Path

import numpy as np
import optuna

from loamlight_training.data.library import MoisturePairs, SpectralLibrary
from loamlight_training.fitting.ensemble import EnsembleTrainer, compute_standardized_mse
from loamlight_training.recipes.recipe import Recipe

logger = logging.getLogger("loamlight.training")

_LEARNING_RATE_BOUNDS = (1e-4, 2e-2)
_WEIGHT_DECAY_BOUNDS = (1e-3, 2)
_MAX_MIXUP_ALPHA = 2
_BATCH_SIZE_BOUNDS = (32, 320)


def tune_hyperparameters(
    library: SpectralLibrary,
    moisture_pairs: MoisturePairs | None,
    recipe: Recipe,
    trial_count: int,
    checkpoint_directory: Path,
    device: str,
) -> Recipe:
    """Tune the `familiar` member with the largest `weight`, and apply the best settings to every `familiar` member.

    Trials validate on fold 1 and never use fold 0, which is reserved for the intervals of a single-member recipe.
    The sampler is seeded and every trial is checkpointed, so an interrupted search resumes without retraining.
    """
    familiar_members = [member for member in recipe.members if member.path == "familiar"]
    base_member = max(familiar_members, key=lambda member: member.weight)
    trainer = EnsembleTrainer(library, moisture_pairs, recipe, checkpoint_directory, device)
    validation_rows = trainer.rows.select(trainer.fold_indices == 1)

    def evaluate_trial(trial: optuna.Trial) -> float:
        hyperparameters = {
            "learning_rate": trial.suggest_float("learning_rate", *_LEARNING_RATE_BOUNDS, log=True),
            "weight_decay": trial.suggest_float("weight_decay", *_WEIGHT_DECAY_BOUNDS, log=True),
            "mixup": trial.suggest_float("mixup", 0, _MAX_MIXUP_ALPHA),
            "batch": trial.suggest_int("batch", *_BATCH_SIZE_BOUNDS, log=True),
        }
        job = trainer.create_job(0, base_member.model_copy(update=hyperparameters), trainer.fold_indices > 1)
        (model,) = trainer.run_jobs([job], quiet=True)
        validation_mse = compute_standardized_mse(model, validation_rows)
        logger.info("Trial %d of %d: mean R² %.3f.", trial.number + 1, trial_count, 1 - validation_mse)
        return validation_mse

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=recipe.seed, n_startup_trials=5))
    study.enqueue_trial(
        {
            "learning_rate": float(np.clip(base_member.learning_rate, *_LEARNING_RATE_BOUNDS)),
            "weight_decay": float(np.clip(base_member.weight_decay, *_WEIGHT_DECAY_BOUNDS)),
            "mixup": min(base_member.mixup, _MAX_MIXUP_ALPHA),
            "batch": int(np.clip(base_member.batch, *_BATCH_SIZE_BOUNDS)),
        }
    )
    study.optimize(evaluate_trial, trial_count)
    summary = ", ".join(f"{name} = {value:.3g}" for name, value in study.best_params.items())
    logger.info("Best hyperparameters: %s.", summary)
    members = [
        member.model_copy(update=study.best_params) if member.path == "familiar" else member
        for member in recipe.members
    ]
    return recipe.model_copy(update={"members": members})
