"""Fitting and conformal calibration of the prediction intervals, on out-of-fold predictions for the main library."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from loamlight.models.intervals import NOMINAL_COVERAGE
from loamlight_training.fitting.augmentation import Augmenter
from loamlight_training.fitting.graph import EnsembleGraph, GraphPrediction
from loamlight_training.fitting.job import TrainingRows
from loamlight_training.fitting.masking import RangeSampler, mask_missing_bands

_MIN_INTERVAL_FACTOR = 0.1
_OPTIMIZER_STEP_COUNT = 300
_INITIAL_LEARNING_RATE = 0.06
_MAX_AUGMENTED_ROW_COUNT = 12_000
_PREDICTION_BATCH_SIZE = 512
_CROP_PROBABILITY = 0.9
# The weight of a simulated moist scan in the quantile loss, relative to a measured scan.
_MOIST_SCAN_WEIGHT = 0.15


class HeldOutSet(NamedTuple):
    """Training rows, with the members that can predict each row out of fold."""

    rows: TrainingRows
    labels: Tensor
    """(rows, properties), on the fitted scale."""
    groups: Tensor
    member_mask: Tensor
    """(rows, members): true where the member was not trained on the row."""

    def select(self, mask_or_indices: Tensor) -> "HeldOutSet":
        """Return a copy of the selected rows."""
        return HeldOutSet(
            self.rows.select(mask_or_indices),
            self.labels[mask_or_indices],
            self.groups[mask_or_indices],
            self.member_mask[mask_or_indices],
        )

    def repeat_rows(self, repeat_count: int) -> "HeldOutSet":
        """Tile the rows `repeat_count` times, truncated to `_MAX_AUGMENTED_ROW_COUNT` rows."""
        return self.select(torch.arange(len(self.labels)).repeat(repeat_count)[:_MAX_AUGMENTED_ROW_COUNT])

    def predict(self, graph: EnsembleGraph, spectra: Tensor | None = None) -> GraphPrediction:
        """Predict each row with only the members in `member_mask`. `spectra` replaces the rows' reflectance."""
        if spectra is None:
            spectra = self.rows.masked_reflectance
        batches = zip(
            spectra.split(_PREDICTION_BATCH_SIZE), self.member_mask.split(_PREDICTION_BATCH_SIZE), strict=True
        )
        with torch.no_grad():
            predictions = [graph.predict(reflectance, member_mask) for reflectance, member_mask in batches]
        return _concatenate_predictions(predictions)


def _concatenate_predictions(predictions: list[GraphPrediction]) -> GraphPrediction:
    return GraphPrediction._make(map(torch.cat, zip(*predictions, strict=True)))


def compute_normalized_mse(graph: EnsembleGraph, held_out: HeldOutSet, spectra: Tensor | None = None) -> Tensor:
    """Return each property's out-of-fold MSE divided by its label variance, or NaN if it has no labels."""
    return ((held_out.predict(graph, spectra).values - held_out.labels) / graph.label_std).square().nanmean(dim=0)


def fit_range_factor(graph: EnsembleGraph, held_out: HeldOutSet, range_sampler: RangeSampler) -> None:
    """Fit `graph.range_factor_head` in place, by maximum likelihood on randomly masked spectra.

    The errors are modelled as Gaussian, with a standard deviation of the range factor times the full-range RMSE.
    """
    full_range_mse = compute_normalized_mse(graph, held_out)
    repeated_set = held_out.repeat_rows(16)
    observed_mask = range_sampler.sample_band_mask(repeated_set.rows.observed_mask, _CROP_PROBABILITY)
    prediction = repeated_set.predict(graph, mask_missing_bands(repeated_set.rows.reflectance, observed_mask))
    standardized_errors = (prediction.values - repeated_set.labels) / graph.label_std
    squared_error_ratios = standardized_errors.square() / full_range_mse
    is_finite = squared_error_ratios.isfinite()
    squared_error_ratios = squared_error_ratios.nan_to_num(posinf=0)

    def compute_negative_log_likelihood() -> Tensor:
        variance = graph.range_factor_head(observed_mask.float()).square()
        return ((variance.log() + squared_error_ratios / variance) * is_finite).mean()

    _minimize_loss(compute_negative_log_likelihood, graph.range_factor_head.parameters())


def fit_quantile_head(graph: EnsembleGraph, held_out: HeldOutSet, augmenter: Augmenter) -> None:
    """Fit `graph.quantile_head` in place by quantile regression, on measured scans and simulated moist scans."""
    prediction = held_out.predict(graph)
    labels = held_out.labels
    row_weights = torch.ones(len(labels))
    if augmenter.has_moisture_pairs:
        repeated_set = held_out.repeat_rows(2)
        moist_spectra = augmenter.simulate_moisture(repeated_set.rows.reflectance)
        moist_spectra = mask_missing_bands(moist_spectra, repeated_set.rows.observed_mask)
        prediction = _concatenate_predictions([prediction, repeated_set.predict(graph, moist_spectra)])
        labels = torch.cat([labels, repeated_set.labels])
        row_weights = torch.cat([row_weights, torch.full((len(moist_spectra),), _MOIST_SCAN_WEIGHT)])
    standardized_values = (prediction.values - graph.label_mean) / graph.label_std
    standardized_errors = (labels - prediction.values) / graph.label_std
    # (rows, 2, properties): the signed distance of each label below and above its prediction.
    signed_errors = torch.stack([-standardized_errors, standardized_errors], dim=1) / prediction.range_factor[:, None]
    weights = row_weights[:, None, None] * ~signed_errors.isnan()
    signed_errors = signed_errors.nan_to_num()
    tail_probability = (1 - NOMINAL_COVERAGE) / 2

    def compute_penalized_loss() -> Tensor:
        half_widths = graph.quantile_head(standardized_values, prediction.moisture)
        pinball_losses = tail_probability * half_widths + torch.relu(signed_errors - half_widths)
        return (pinball_losses * weights).sum() + graph.quantile_head.compute_penalty()

    _minimize_loss(compute_penalized_loss, graph.quantile_head.parameters())


def _minimize_loss(compute_loss: Callable[[], Tensor], parameters: Iterable[Tensor]) -> None:
    """Run full-batch Adam with a linearly decaying learning rate."""
    optimizer = torch.optim.Adam(parameters)
    for step in range(_OPTIMIZER_STEP_COUNT):
        optimizer.param_groups[0]["lr"] = _INITIAL_LEARNING_RATE * (1 - step / _OPTIMIZER_STEP_COUNT)
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()


def compute_interval_factors(graph: EnsembleGraph, held_out: HeldOutSet) -> list[float]:
    """Return, per property, the split-conformal factor on the half-widths that gives `NOMINAL_COVERAGE`."""
    prediction = held_out.predict(graph)
    errors = held_out.labels - prediction.values
    nonconformity_scores = errors.abs() / select_half_widths_by_error_sign(prediction, errors)
    interval_factors = []
    for property_scores in nonconformity_scores.T:
        has_label = ~property_scores.isnan()
        interval_factors.append(compute_conformal_quantile(property_scores[has_label], held_out.groups[has_label]))
    return interval_factors


def select_half_widths_by_error_sign(prediction: GraphPrediction, errors: Tensor) -> Tensor:
    """Return the lower half-width where `errors` (label minus prediction) is negative, and the upper one elsewhere."""
    return torch.where(errors < 0, prediction.half_widths[:, 0], prediction.half_widths[:, 1])


def compute_conformal_quantile(scores: Tensor, groups: Tensor) -> float:
    """Return the split-conformal quantile of `scores` at level 0.9 (n + 1) / n, and at least `_MIN_INTERVAL_FACTOR`.

    Errors within a soil profile are correlated, so n is the number of groups. For n < 9 the level exceeds 1. The result
    is then the maximum of the scores and 1, so that the fitted interval is never narrowed.
    """
    group_count = len(groups.unique())
    level = NOMINAL_COVERAGE * (group_count + 1) / max(group_count, 1)
    rank = math.ceil(round(level * len(scores), 6))
    sorted_scores: list[float] = scores.sort().values.tolist()
    if 0 < rank <= len(sorted_scores):
        return max(sorted_scores[rank - 1], _MIN_INTERVAL_FACTOR)
    return max([1.0, *sorted_scores])
