"""The effect of EPO on band correlations and on predictions for moist scans, measured on training rows only."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from loamlight.core.arrays import BoolArray, Float32Array, Float64Array, IndexArray
from loamlight.inference.metrics import compute_regression_metrics
from loamlight.soil.fitted_scale import from_fitted_scale
from loamlight_training.comparison.classical import fit_plsr
from loamlight_training.comparison.sensitivity import compute_band_correlations
from loamlight_training.data.library import MoisturePairs, SpectralLibrary
from loamlight_training.preprocessing.epo import EpoProjection, select_epo_component_count
from loamlight_training.preprocessing.scaling import to_absorbance

_FOLD_COUNT = 5


class EpoEffect(NamedTuple):
    """Spectra and errors without and with EPO. The first axis of every array is the stage: 0 before EPO, 1 after."""

    component_count: int
    dry_absorbance: Float64Array
    """Shape (2, pairs, bands)."""
    moist_absorbance: Float64Array
    """Shape (2, pairs, bands)."""
    correlations: Float64Array
    """Pearson's r in the library, of shape (2, orders, bands, properties)."""
    relative_drift: Float64Array
    """Shape (2, properties): RMS of moist minus dry predictions, divided by the dry predictions' standard deviation."""
    rmse: Float64Array
    """Shape (2, properties): RMSE of the moist predictions in lab units, or NaN if those scans have no lab values."""


class _ProjectionFold(NamedTuple):
    """A projection, and the mask of the moisture pairs that were not used to fit it."""

    is_held_out: BoolArray
    projection: nn.Module


def to_absorbance_tensor(reflectance: Float32Array) -> Tensor:
    """Convert a reflectance array to a float64 absorbance tensor."""
    return to_absorbance(torch.tensor(reflectance).double())


def evaluate_epo_effect(
    library: SpectralLibrary,
    pairs: MoisturePairs,
    component_count: int | None,
    moist_lab_values: Mapping[str, Float64Array],
) -> EpoEffect:
    """Compare PLSR predictions for the moisture pairs without and with EPO, which is cross-validated by soil.

    If `component_count` is None, it is selected by cross-validation. `moist_lab_values` maps a property name to one
    lab value per pair, and is used only for the RMSE.
    """
    labels = library.transform_labels(library.train)
    library_spectra = to_absorbance_tensor(library.train.reflectance)
    dry_spectra = to_absorbance_tensor(pairs.dry)
    moist_spectra = to_absorbance_tensor(pairs.moist)
    if not component_count:
        component_count = select_epo_component_count(dry_spectra, moist_spectra, torch.tensor(pairs.soil_indices))
    folds_by_stage = (
        [_ProjectionFold(np.ones(len(moist_spectra), bool), nn.Identity())],
        _fit_epo_folds(dry_spectra, moist_spectra, pairs.soil_indices, component_count),
    )

    relative_drift, rmse = np.full((2, len(folds_by_stage), len(library.properties)), np.nan)
    for column, (name, spec) in enumerate(library.properties.items()):
        lab_values = moist_lab_values.get(name, np.full(len(moist_spectra), np.nan))
        has_lab_value = ~np.isnan(lab_values)
        for stage, folds in enumerate(folds_by_stage):
            dry_predictions, moist_predictions = _predict_held_out_pairs(
                folds, library_spectra, labels[:, column], library.train.groups, dry_spectra, moist_spectra
            )
            drift = compute_regression_metrics(moist_predictions, dry_predictions)["rmse"]
            relative_drift[stage, column] = drift / dry_predictions.std()
            if has_lab_value.any():
                predicted_values = from_fitted_scale(moist_predictions, spec.skewed)[has_lab_value]
                rmse[stage, column] = compute_regression_metrics(predicted_values, lab_values[has_lab_value])["rmse"]

    epo = EpoProjection(dry_spectra, moist_spectra, component_count)
    dry_by_stage, moist_by_stage, library_by_stage = (
        np.stack([spectra, epo(spectra)]) for spectra in (dry_spectra, moist_spectra, library_spectra)
    )
    correlations = np.stack([compute_band_correlations(spectra, labels) for spectra in library_by_stage])
    return EpoEffect(component_count, dry_by_stage, moist_by_stage, correlations, relative_drift, rmse)


def _fit_epo_folds(
    dry_spectra: Tensor, moist_spectra: Tensor, soil_indices: IndexArray, component_count: int
) -> list[_ProjectionFold]:
    """Fit one projection per non-empty fold of soils, each on the pairs of the other folds."""
    folds = []
    for fold_index in range(_FOLD_COUNT):
        is_held_out = soil_indices % _FOLD_COUNT == fold_index
        if is_held_out.any():
            projection = EpoProjection(dry_spectra[~is_held_out], moist_spectra[~is_held_out], component_count)
            folds.append(_ProjectionFold(is_held_out, projection))
    return folds


def _predict_held_out_pairs(
    folds: Sequence[_ProjectionFold],
    library_spectra: Tensor,
    labels: Float64Array,
    groups: IndexArray,
    dry_spectra: Tensor,
    moist_spectra: Tensor,
) -> tuple[Float64Array, Float64Array]:
    """Return one property's dry and moist predictions, from PLSR fitted to the library under each fold's projection."""
    has_label = ~np.isnan(labels)
    dry_predictions, moist_predictions = np.zeros((2, len(moist_spectra)))
    for is_held_out, projection in folds:
        model = fit_plsr(projection(library_spectra[has_label]).numpy(), labels[has_label], groups[has_label])
        dry_predictions[is_held_out] = model.predict(projection(dry_spectra).numpy()[is_held_out]).ravel()
        moist_predictions[is_held_out] = model.predict(projection(moist_spectra).numpy()[is_held_out]).ravel()
    return dry_predictions, moist_predictions
