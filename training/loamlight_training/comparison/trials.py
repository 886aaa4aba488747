"""Comparison trials. A trial trains one model, predicts the test rows and caches the predictions on disk."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from loamlight.core.arrays import BoolArray, Float32Array, Float64Array
from loamlight.models.intervals import IntervalEstimator
from loamlight.soil.fitted_scale import to_fitted_scale
from loamlight_training.comparison.classical import CLASSICAL_BASELINES, FeatureSet
from loamlight_training.data.library import MoisturePairs, SpectralLibrary
from loamlight_training.fitting.ensemble import EnsembleTrainer
from loamlight_training.preprocessing.channels import build_ppa_layer
from loamlight_training.preprocessing.scaling import apply_snv, to_absorbance
from loamlight_training.recipes.recipe import Recipe

# No row has this fold index, so holding it out trains on every row.
_NO_HELD_OUT_FOLD = -1
_DEFAULT_CHANNEL_BIN_COUNT = 128
# On a finer grid, the classical baselines are much slower and no more accurate.
_MAX_BASELINE_BAND_COUNT = 512
_NETWORK_BATCH_SIZE = 128
_FEATURE_BATCH_SIZE = 1024

PredictFunction = Callable[[Float32Array], Float64Array]
"""Maps reflectance of shape (spectra, bands) to predictions of shape (spectra, properties) on the fitted scale."""


@dataclass(frozen=True)
class ComparisonTrial:
    """One model to train and evaluate on one library."""

    model_name: str
    recipe: Recipe
    """Its only member is the network to train. For a classical baseline, that member defines the input channels."""
    library: SpectralLibrary
    moisture_pairs: MoisturePairs | None
    checkpoint_directory: Path
    device: str

    @property
    def is_classical(self) -> bool:
        return self.model_name in CLASSICAL_BASELINES

    @property
    def is_cross_validated(self) -> bool:
        return self.recipe.split == "2:1"

    @property
    def budget(self) -> str:
        """A description of the training budget, for the report. It is also part of the cache key."""
        if self.is_classical:
            description = CLASSICAL_BASELINES[self.model_name].budget
        else:
            member = self.recipe.members[0]
            description = f"{member.epochs} epochs of batch {member.batch}"
        return f"{description}; {self.recipe.folds} folds" if self.is_cross_validated else description

    def get_predictions_path(self) -> Path:
        """Return the path of the cached predictions, whose name contains a hash of the recipe and the data."""
        library = self.library
        # The epoch count does not affect a classical baseline, so changing it must not invalidate that cache entry.
        recipe_json = self.recipe.model_dump_json(exclude={"members": {0: {"epochs"}}} if self.is_classical else None)
        digest = hashlib.sha256(f"{recipe_json} {self.budget} {library.properties}".encode())
        arrays: list[NDArray[Any]] = [
            library.train.reflectance,
            library.train.labels,
            library.train.groups,
            library.test.reflectance,
        ]
        if self.moisture_pairs:
            arrays += [self.moisture_pairs.dry, self.moisture_pairs.moist]
        for array in arrays:
            digest.update(array.tobytes())
        return self.checkpoint_directory / f"{self.model_name}-{digest.hexdigest()[:16]}.npz"


@dataclass(frozen=True)
class TrialPredictions:
    """A trial's predictions and timings. The field names are the keys of the cached `.npz` file."""

    test: Float64Array
    """Predictions in lab units, of shape (test rows, properties)."""
    cross_validated: Float64Array
    """Out-of-fold predictions in lab units, of shape (training rows, properties). All NaN unless the split is 2:1."""
    train_seconds: float
    predict_ms: float
    """Time per spectrum in batched prediction."""


def run_trial(trial: ComparisonTrial) -> TrialPredictions:
    """Return the trial's cached predictions, first training the model and writing the cache file if there is none."""
    cache_path = trial.get_predictions_path()
    if not cache_path.exists():
        temporary_path = cache_path.with_suffix(".part")
        with temporary_path.open("wb") as file:
            np.savez(file, **vars(_fit_and_predict(trial)))
        temporary_path.replace(cache_path)
    with np.load(cache_path) as arrays:
        return TrialPredictions(
            arrays["test"], arrays["cross_validated"], float(arrays["train_seconds"]), float(arrays["predict_ms"])
        )


def _fit_and_predict(trial: ComparisonTrial) -> TrialPredictions:
    """Fit the model and predict the test rows. With the 2:1 split, fit one model per fold and average them."""
    library = trial.library
    trainer = EnsembleTrainer(library, trial.moisture_pairs, trial.recipe, trial.checkpoint_directory, trial.device)
    fit_model = _fit_classical_baseline if trial.is_classical else _fit_network
    held_out_folds = range(trial.recipe.folds) if trial.is_cross_validated else [_NO_HELD_OUT_FOLD]

    out_of_fold_predictions = np.full(library.train.labels.shape, np.nan)
    test_predictions_by_fold = []
    train_seconds = predict_seconds = 0.0
    for fold in held_out_folds:
        train_mask = trainer.fold_indices.numpy() != fold
        train_start_time = time.perf_counter()
        predict_labels = fit_model(trial, trainer, train_mask)
        predict_start_time = time.perf_counter()
        test_predictions_by_fold.append(predict_labels(library.test.reflectance))
        predict_seconds += time.perf_counter() - predict_start_time
        train_seconds += predict_start_time - train_start_time
        if not train_mask.all():
            out_of_fold_predictions[~train_mask] = predict_labels(library.train.reflectance[~train_mask])

    return TrialPredictions(
        test=_convert_to_lab_units(library, np.mean(test_predictions_by_fold, axis=0)),
        cross_validated=_convert_to_lab_units(library, out_of_fold_predictions),
        train_seconds=train_seconds,
        predict_ms=1000 * predict_seconds / len(library.test),
    )


def _convert_to_lab_units(library: SpectralLibrary, predictions: Float64Array) -> Float64Array:
    # `IntervalEstimator` expects a trailing axis, which normally holds the value and its interval bounds.
    return IntervalEstimator(library.properties).convert_to_lab_units(predictions[..., None])[..., 0]


def _fit_network(trial: ComparisonTrial, trainer: EnsembleTrainer, train_mask: BoolArray) -> PredictFunction:
    job = trainer.create_job(0, trial.recipe.members[0], torch.tensor(train_mask))
    (network,) = trainer.run_jobs([job], quiet=True)

    def predict_labels(reflectance: Float32Array) -> Float64Array:
        z_scores = torch.cat([network(batch) for batch in torch.tensor(reflectance).split(_NETWORK_BATCH_SIZE)])
        return (z_scores * trainer.label_std + trainer.label_mean).double().numpy()

    return predict_labels


def _fit_classical_baseline(trial: ComparisonTrial, trainer: EnsembleTrainer, train_mask: BoolArray) -> PredictFunction:
    """Fit one estimator per property, on the rows of `train_mask` that have a label for it."""
    library = trial.library
    baseline = CLASSICAL_BASELINES[trial.model_name]
    extract_features = _create_feature_extractor(baseline.feature_set, trial, trainer)
    train_features = extract_features(library.train.reflectance)
    labels = library.train.labels if baseline.uses_raw_labels else library.transform_labels(library.train)
    estimators = []
    for property_labels in labels.T:
        row_mask = train_mask & ~np.isnan(property_labels)
        estimator = baseline.fit(train_features[row_mask], property_labels[row_mask], library.train.groups[row_mask])
        estimators.append(estimator)
    needs_square_root = [baseline.uses_raw_labels and spec.skewed for spec in library.properties.values()]

    def predict_labels(reflectance: Float32Array) -> Float64Array:
        features = extract_features(reflectance)
        predictions = np.column_stack([estimator.predict(features).ravel() for estimator in estimators])
        return to_fitted_scale(predictions, needs_square_root)

    return predict_labels


def _create_feature_extractor(
    feature_set: FeatureSet, trial: ComparisonTrial, trainer: EnsembleTrainer
) -> Callable[[Float32Array], Float64Array]:
    """Return a function from reflectance of shape (spectra, bands) to features of shape (spectra, features)."""
    member = trial.recipe.members[0]
    band_count = len(trial.library.grid)
    channel_extractor = trainer.create_channel_extractor(member.channels)
    channel_ppa = build_ppa_layer(band_count, member.bins or _DEFAULT_CHANNEL_BIN_COUNT)
    spectrum_ppa = build_ppa_layer(band_count, _MAX_BASELINE_BAND_COUNT)

    def transform_batch(reflectance: Tensor) -> Tensor:
        match feature_set:
            case "channels":
                return channel_ppa(channel_extractor(reflectance)).flatten(1)
            case "first_derivative":
                return spectrum_ppa(to_absorbance(reflectance)).diff(dim=1)
            case "epo":
                absorbance = to_absorbance(reflectance)
                return spectrum_ppa(trainer.epo(absorbance) if trainer.epo else absorbance)
            case "snv":
                return apply_snv(spectrum_ppa(reflectance))

    def extract_features(reflectance: Float32Array) -> Float64Array:
        batches = torch.tensor(reflectance).split(_FEATURE_BATCH_SIZE)
        return torch.cat([transform_batch(batch) for batch in batches]).double().numpy()

    return extract_features
