"""The fitting pipeline: from a library and a recipe to a graph with calibrated prediction intervals."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from loamlight.models.intervals import Z_SCORE_90
from loamlight.models.manifest import DomainLimits, PropertySpec, SoilSubspace
from loamlight.soil.fitted_scale import from_fitted_scale
from loamlight.spectra.coverage import WATER_VAPOR_RANGES_NM
from loamlight.spectra.grid_requirements import GridRequirements, build_band_mask
from loamlight_training.data.library import MoisturePairs, SpectralLibrary
from loamlight_training.fitting.domain_limits import fit_applicability_domain
from loamlight_training.fitting.ensemble import EnsembleTrainer
from loamlight_training.fitting.graph import EnsembleGraph, list_channel_names, select_reference_labels
from loamlight_training.fitting.leave_lab_out import HeldOutLabErrors
from loamlight_training.fitting.masking import INSTRUMENT_RANGES_NM, mask_missing_bands
from loamlight_training.fitting.moisture_detector import fit_moisture_detector
from loamlight_training.fitting.uncertainty import (
    HeldOutSet,
    compute_interval_factors,
    compute_normalized_mse,
    fit_quantile_head,
    fit_range_factor,
)
from loamlight_training.recipes.recipe import Recipe

logger = logging.getLogger("loamlight.training")

# The margin for an unfamiliar scan, in standard deviations of the labels, when no held-out lab provides an estimate.
# It is approximately the margin measured on the held-out labs of the shipped `default` model.
_DEFAULT_UNFAMILIAR_MARGIN = 0.8
# A prediction outside these quantiles of the training labels gets an open-ended interval.
_OPEN_INTERVAL_QUANTILES = (0.01, 0.98)


@dataclass(frozen=True)
class TrainedModel:
    """A fitted graph, with the metadata for its bundle's manifest."""

    graph: EnsembleGraph
    properties: dict[str, PropertySpec]
    subspace: SoilSubspace
    domain_limits: DomainLimits
    r2_by_range: dict[str, dict[str, float]]
    """Held-out R² by wavelength range, then by property."""
    row_counts: dict[str, int]
    """Rows used for the quantile head (`validation`), conformal calibration (`interval`) and `other_labs`."""
    epo_component_count: int | None


def fit_model(
    library: SpectralLibrary,
    moisture_pairs: MoisturePairs | None,
    recipe: Recipe,
    checkpoint_directory: Path,
    device: str = "cpu",
) -> TrainedModel:
    """Train the members on `device`, then fit the applicability domain, moisture detector and intervals on the CPU."""
    trainer = EnsembleTrainer(library, moisture_pairs, recipe, checkpoint_directory, device)
    if trainer.epo_component_count:
        logger.info("EPO removes %d components.", trainer.epo_component_count)
    members = [network for _, network in trainer.train_members()]
    logger.info("Fitting the domain check and the intervals.")
    torch.manual_seed(recipe.seed)
    with _use_single_thread():
        return _build_calibrated_model(library, recipe, trainer, members)


def _build_calibrated_model(
    library: SpectralLibrary, recipe: Recipe, trainer: EnsembleTrainer, members: list[nn.Module]
) -> TrainedModel:
    """Assemble the trained `members` into a graph, and fit its other components on the rows that they held out."""
    rows = trainer.rows
    augmenter = trainer.create_augmenter()
    range_sampler = trainer.create_range_sampler()
    member_mask = trainer.fold_indices[:, None] == torch.tensor(recipe.list_held_out_folds())
    full_set = HeldOutSet(rows, trainer.labels, trainer.groups, member_mask)
    is_held_out_lab = ~rows.is_main_library & trainer.has_held_out_labs
    held_out = full_set.select((trainer.fold_indices < recipe.fold_rotation_count) & ~is_held_out_lab)
    # A third of the held-out groups fit the quantile head, and the others form the conformal calibration set.
    is_validation = held_out.groups // recipe.folds % 3 == 1

    subspace, domain_limits = fit_applicability_domain(rows, trainer.fold_indices, trainer.lab_indices, augmenter)
    detector = fit_moisture_detector(rows, augmenter, range_sampler) if augmenter.has_moisture_pairs else None
    channel_extractor = trainer.create_channel_extractor(list_channel_names(recipe))
    graph = EnsembleGraph(
        recipe, channel_extractor, members, detector, trainer.labels, rows.is_main_library, len(library.grid)
    ).eval()
    if range_sampler.is_enabled:
        fit_range_factor(graph, held_out, range_sampler)
    if is_validation.any():
        fit_quantile_head(graph, held_out.select(is_validation), augmenter)
    interval_factors = compute_interval_factors(graph, held_out.select(~is_validation))
    lab_errors = None
    if is_held_out_lab.any():
        lab_errors = HeldOutLabErrors.from_held_out(
            graph, full_set.select(is_held_out_lab), trainer.lab_indices[is_held_out_lab], interval_factors
        )
    normalized_mse = compute_normalized_mse(graph, held_out)
    return TrainedModel(
        graph=graph,
        properties=_build_property_specs(library, graph, interval_factors, normalized_mse, lab_errors, trainer),
        subspace=subspace,
        domain_limits=domain_limits,
        r2_by_range=_compute_r2_by_range(library, graph, held_out, GridRequirements(library.grid, recipe.narrowest_nm)),
        row_counts={
            "validation": int(is_validation.sum()),
            "interval": int((~is_validation).sum()),
            "other_labs": int(is_held_out_lab.sum()),
        },
        epo_component_count=trainer.epo_component_count,
    )


def _build_property_specs(
    library: SpectralLibrary,
    graph: EnsembleGraph,
    interval_factors: list[float],
    normalized_mse: Tensor,
    lab_errors: HeldOutLabErrors | None,
    trainer: EnsembleTrainer,
) -> dict[str, PropertySpec]:
    """Return the library's property specs with their interval parameters and held-out metrics filled in."""
    lab_margin = lab_errors.compute_margin() if lab_errors else 0.0
    reference_labels = select_reference_labels(trainer.labels, trainer.rows.is_main_library)
    label_quantiles = reference_labels.nanquantile(torch.tensor(_OPEN_INTERVAL_QUANTILES), dim=0)
    properties = {}
    for index, (name, spec) in enumerate(library.properties.items()):
        label_std = float(graph.label_std[index])
        lower_bound, upper_bound = label_quantiles[:, index].tolist()
        # A skewed property needs no lower bound, because its labels already extend to zero.
        bounds = (None, float(from_fitted_scale(upper_bound, True))) if spec.skewed else (lower_bound, upper_bound)
        fitted_fields = {
            "interval_factor": interval_factors[index],
            "lab_margin": lab_margin * label_std,
            "unfamiliar_margin": (lab_margin or _DEFAULT_UNFAMILIAR_MARGIN) * label_std,
            "open_beyond": bounds,
            "unexplained": None if normalized_mse[index].isnan() else float(normalized_mse[index]),
            "unexplained_between_labs": (lab_margin / Z_SCORE_90) ** 2,
            "other_labs": lab_errors.compute_metrics(index, label_std, is_skewed=spec.skewed) if lab_errors else None,
        }
        properties[name] = spec.model_copy(update=fitted_fields)
    return properties


def _compute_r2_by_range(
    library: SpectralLibrary, graph: EnsembleGraph, held_out: HeldOutSet, requirements: GridRequirements
) -> dict[str, dict[str, float]]:
    """Return the held-out R² on common wavelength ranges, or an empty dict for a model that requires every band."""
    if not requirements.min_coverage_nm:
        return {}
    band_masks = {
        "Whole range": requirements.required_bands,
        "Without the water bands": ~build_band_mask(library.grid, WATER_VAPOR_RANGES_NM),
    }
    for instrument_name, (low_nm, high_nm) in INSTRUMENT_RANGES_NM.items():
        band_masks[f"{instrument_name}, {low_nm}–{high_nm} nm"] = build_band_mask(library.grid, [(low_nm, high_nm)])
    r2_by_range = {}
    for range_name, band_mask in band_masks.items():
        observed_mask = held_out.rows.observed_mask & torch.tensor(band_mask)
        has_coverage = torch.tensor(requirements.has_sufficient_coverage(observed_mask.numpy()))
        if not has_coverage.any():
            continue
        spectra = mask_missing_bands(held_out.rows.reflectance, observed_mask)[has_coverage]
        r2_values = (1 - compute_normalized_mse(graph, held_out.select(has_coverage), spectra)).tolist()
        r2_by_range[range_name] = {
            name: round(r2, 3) for name, r2 in zip(library.properties, r2_values, strict=True) if not math.isnan(r2)
        }
    return r2_by_range


@contextmanager
def _use_single_thread() -> Iterator[None]:
    """Limit PyTorch to one thread. Under CPU contention, threading makes small operations many times slower."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)
