"""The applicability domain: the subspace of the training spectra, and limits estimated on held-out rows."""

import numpy as np
import torch
from torch import Tensor

from loamlight.models.manifest import DomainLimits, SoilSubspace
from loamlight.models.outputs import compute_roughness
from loamlight.models.subspace import Subspace, fit_subspace
from loamlight_training.fitting.augmentation import Augmenter
from loamlight_training.fitting.job import TrainingRows
from loamlight_training.fitting.leave_lab_out import compute_weighted_quantile
from loamlight_training.fitting.masking import mask_missing_bands

_SUBSPACE_COMPONENT_COUNT = 14
_MIN_RESIDUAL_LIMIT = 0.145
_MIN_MISFIT_LIMIT = 0.04
_MAIN_LIBRARY_QUANTILE = 0.99
_OTHER_LABS_QUANTILE = 0.9


def fit_applicability_domain(
    rows: TrainingRows, fold_indices: Tensor, lab_indices: Tensor, augmenter: Augmenter
) -> tuple[SoilSubspace, DomainLimits]:
    """Fit the subspace on all `rows`, and estimate its limits from rows held out of separate fits.

    The limits come from the main library's even folds. The distance and roughness limits are then raised, if
    necessary, to the `_OTHER_LABS_QUANTILE` of the other labs that have dry rows, with each lab weighted equally.
    """
    main_statistics = _compute_held_out_statistics(rows, rows.is_main_library & (fold_indices % 2 == 0), augmenter)
    distance, residual, roughness, misfit = main_statistics.quantile(_MAIN_LIBRARY_QUANTILE, dim=1).tolist()
    main_distances, *_ = main_statistics
    distance_limit = max(distance, 3 * float(main_distances.median()))
    roughness_limit = 1.5 * roughness

    statistics_per_lab = [
        _compute_held_out_statistics(rows, lab_indices == lab_index, augmenter)
        for lab_index in lab_indices[~rows.is_main_library & rows.is_dry].unique()
    ]
    if statistics_per_lab:
        row_counts = [statistics.shape[1] for statistics in statistics_per_lab]
        weights = torch.cat([torch.full((row_count,), 1 / row_count) for row_count in row_counts])
        lab_distances, _, lab_roughness, _ = torch.cat(statistics_per_lab, dim=1)
        distance_limit = max(distance_limit, compute_weighted_quantile(lab_distances, weights, _OTHER_LABS_QUANTILE))
        roughness_limit = max(roughness_limit, compute_weighted_quantile(lab_roughness, weights, _OTHER_LABS_QUANTILE))
    limits = DomainLimits(
        residual=max(_MIN_RESIDUAL_LIMIT, 1.5 * residual),
        distance=distance_limit,
        roughness=roughness_limit,
        misfit=max(_MIN_MISFIT_LIMIT, 3 * misfit),
    )
    return _fit_augmented_subspace(rows, augmenter), limits


def _fit_augmented_subspace(rows: TrainingRows, augmenter: Augmenter) -> SoilSubspace:
    """Fit the subspace on `rows` and, given moisture pairs, on a simulated moist scan of every fourth dry row."""
    spectra = [rows.masked_reflectance]
    if augmenter.has_moisture_pairs:
        dry_rows = rows.select(rows.is_dry.nonzero()[::4, 0])
        spectra.append(mask_missing_bands(augmenter.simulate_moisture(dry_rows.reflectance), dry_rows.observed_mask))
    return fit_subspace(torch.cat(spectra).numpy(), _SUBSPACE_COMPONENT_COUNT)


def _compute_held_out_statistics(rows: TrainingRows, held_out_mask: Tensor, augmenter: Augmenter) -> Tensor:
    """Score the held-out rows against a subspace fitted on the other rows.

    The result has shape (4, held-out rows): Mahalanobis distance, spectral residual, roughness and maximum misfit.
    """
    subspace = Subspace(_fit_augmented_subspace(rows.select(~held_out_mask), augmenter))
    distances = subspace.compute_distances(rows.select(held_out_mask).masked_reflectance.numpy())
    statistics = (
        distances.mahalanobis_distance,
        distances.spectral_residual,
        compute_roughness(distances.band_misfit),
        np.abs(distances.band_misfit).max(axis=1),
    )
    return torch.tensor(np.stack(statistics))
