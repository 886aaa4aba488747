"""The graph that a bundle exports: preprocessing, ensemble members, moisture detector and interval heads."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from loamlight_training.data.labels import MIN_LABEL_COUNT
from loamlight_training.fitting.heads import QuantileHead, RangeFactorHead
from loamlight_training.fitting.moisture_detector import MoistureDetector
from loamlight_training.preprocessing.channels import ChannelExtractor, fill_missing_bands
from loamlight_training.recipes.recipe import MEMBER_PATHS, Recipe

# Above zero, so that the other path predicts when `member_mask` excludes every member of the more probable one.
_MIN_PATH_WEIGHT = 1e-4


class GraphPrediction(NamedTuple):
    """The graph's outputs, in the order of `GRAPH_OUTPUTS`."""

    values: Tensor
    """(spectra, properties), on the fitted scale."""
    half_widths: Tensor
    """(spectra, 2, properties): the interval's extent below and above each value, before conformal calibration."""
    channels: Tensor
    """(spectra, channels, bins): the first member's input."""
    moisture: Tensor
    """(spectra,): the probability that the soil is moist."""
    range_factor: Tensor
    """(spectra, properties): the factor by which missing bands widen the interval."""


class EnsembleGraph(nn.Module):
    """Maps reflectance to the members' weighted mean prediction and its interval."""

    label_mean: Tensor
    label_std: Tensor
    min_values: Tensor
    max_values: Tensor
    member_weights: Tensor
    path_member_masks: Tensor
    """(2, members): 1 for the members that predict dry soil (row 0) and moist soil (row 1)."""

    def __init__(
        self,
        recipe: Recipe,
        channel_extractor: ChannelExtractor,
        members: Sequence[nn.Module],
        moisture_detector: MoistureDetector | None,
        labels: Tensor,
        is_main_library: Tensor,
        band_count: int,
    ) -> None:
        """Assemble the graph with unfitted heads. `labels` is (training rows, properties), on the fitted scale."""
        super().__init__()
        self.channel_extractor = channel_extractor
        self.members = nn.ModuleList(members)
        self.moisture_detector = moisture_detector
        channel_names = list_channel_names(recipe)
        self.member_channel_indices = [
            tuple(channel_names.index(name) for name in member.channels) for member in recipe.members
        ]
        self.min_moist_weight = recipe.least_moist_share
        property_count = labels.shape[1]
        self.quantile_head = QuantileHead(property_count)
        self.range_factor_head = RangeFactorHead(band_count, property_count)

        label_mean, label_std = compute_label_mean_and_std(labels, is_main_library)
        self.register_buffer("label_mean", label_mean)
        self.register_buffer("label_std", label_std)
        # Extrapolation is unreliable, so predictions are clamped to the label range plus half a standard deviation.
        label_min, label_max = torch.nanquantile(labels, torch.tensor([0.0, 1.0]), dim=0)
        lower_bounds = label_min - label_std / 2
        self.register_buffer("min_values", torch.where(label_min >= 0, lower_bounds.clamp(min=0), lower_bounds))
        self.register_buffer("max_values", label_max + label_std / 2)

        self.register_buffer("member_weights", torch.tensor([float(member.weight) for member in recipe.members]))
        dry_mask, moist_mask = ([member.path == path for member in recipe.members] for path in MEMBER_PATHS)
        path_member_masks = [dry_mask, moist_mask if any(moist_mask) else dry_mask]
        self.register_buffer("path_member_masks", torch.tensor(path_member_masks).float())

    def predict(self, reflectance: Tensor, member_mask: Tensor | float = 1.0) -> GraphPrediction:
        """Predict from `reflectance` (spectra, bands), in which NaN marks a missing band.

        A zero in `member_mask` (spectra, members) excludes that member from that spectrum's prediction.
        """
        _, observed_mask = fill_missing_bands(reflectance)
        if self.moisture_detector:
            moist_probability = torch.sigmoid(self.moisture_detector(reflectance))
        else:
            moist_probability = 0 * observed_mask[:, 0]
        channels = self.channel_extractor(reflectance).unbind(dim=1)
        inputs_by_indices = {
            indices: torch.stack([channels[index] for index in indices], dim=1)
            for indices in dict.fromkeys(self.member_channel_indices)
        }
        member_inputs = [inputs_by_indices[indices] for indices in self.member_channel_indices]
        member_predictions = torch.stack(
            [member(inputs) for member, inputs in zip(self.members, member_inputs, strict=True)], dim=1
        )
        weights = self._compute_ensemble_weights(moist_probability, member_mask)
        standardized_values = (member_predictions * weights[:, :, None]).sum(dim=1) / weights.sum(dim=1, keepdim=True)
        values = standardized_values * self.label_std + self.label_mean
        values = torch.minimum(torch.maximum(values, self.min_values), self.max_values)

        range_factor = self.range_factor_head(observed_mask)
        standardized_half_widths = self.quantile_head((values - self.label_mean) / self.label_std, moist_probability)
        half_widths = standardized_half_widths * (self.label_std * range_factor)[:, None]
        first_ppa_layer = next(self.members[0].children())
        return GraphPrediction(values, half_widths, first_ppa_layer(member_inputs[0]), moist_probability, range_factor)

    def forward(self, reflectance: Tensor) -> tuple[Tensor, ...]:
        """Return the result of `predict` as a plain tuple, for export."""
        return tuple(self.predict(reflectance))

    def _compute_ensemble_weights(self, moist_probability: Tensor, member_mask: Tensor | float) -> Tensor:
        """Return weights of shape (spectra, members) that mix the dry and moist paths. They need not sum to 1."""
        masked_weights = (self.member_weights * member_mask).reshape(-1, 1, len(self.member_channel_indices))
        weights_by_path = masked_weights * self.path_member_masks
        weights_by_path = weights_by_path / (weights_by_path.sum(dim=2, keepdim=True) + 1e-12)
        # The detector is biased towards dry, so the moist path reaches its full weight at a probability of 0.5.
        moist_weight = self.min_moist_weight + (1 - self.min_moist_weight) * 2 * moist_probability
        moist_weight = moist_weight.clamp(_MIN_PATH_WEIGHT, 1 - _MIN_PATH_WEIGHT)
        path_weights = torch.stack([1 - moist_weight, moist_weight], dim=1)
        return (weights_by_path * path_weights[:, :, None]).sum(dim=1)


def list_channel_names(recipe: Recipe) -> list[str]:
    """Return the distinct channels of the recipe's members, in order of first use."""
    return list(dict.fromkeys(name for member in recipe.members for name in member.channels))


def select_reference_labels(labels: Tensor, is_main_library: Tensor) -> Tensor:
    """Set labels outside the main library to NaN, for each property with at least `MIN_LABEL_COUNT` labels inside."""
    has_enough_labels = (~labels[is_main_library].isnan()).sum(dim=0) >= MIN_LABEL_COUNT
    return labels.masked_fill(has_enough_labels & ~is_main_library[:, None], torch.nan)


def compute_label_mean_and_std(labels: Tensor, is_main_library: Tensor) -> tuple[Tensor, Tensor]:
    """Return each property's mean and population standard deviation over `select_reference_labels`."""
    reference_labels = select_reference_labels(labels, is_main_library)
    mean = reference_labels.nanmean(dim=0)
    return mean, (reference_labels - mean).square().nanmean(dim=0).sqrt()
