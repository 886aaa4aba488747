"""Conversion of reflectance spectra to a network's input channels."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from loamlight_training.preprocessing.epo import EpoProjection
from loamlight_training.preprocessing.fractional import build_derivative_matrix
from loamlight_training.preprocessing.ppa import build_ppa_matrix
from loamlight_training.preprocessing.scaling import (
    BandScaler,
    compute_absorbance_differences,
    compute_mean_and_std,
    to_absorbance,
)

OBSERVED_CHANNEL = "observed"


class FixedLinear(nn.Module):
    """Multiply the last axis by a constant, non-trainable matrix."""

    matrix: Tensor

    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("matrix", matrix.float())

    def forward(self, spectra: Tensor) -> Tensor:
        return spectra @ self.matrix


def build_ppa_layer(band_count: int, bin_count: int | None) -> nn.Module:
    """Return a PPA layer, or the identity if `bin_count` is None or not less than `band_count`."""
    if bin_count and bin_count < band_count:
        return FixedLinear(build_ppa_matrix(band_count, bin_count))
    return nn.Identity()


def fill_missing_bands(reflectance: Tensor) -> tuple[Tensor, Tensor]:
    """Return `reflectance` with NaN replaced by 1, and a float mask that is 1 for observed and 0 for missing bands."""
    # Any comparison with NaN is false.
    is_observed = reflectance > -1
    return torch.where(is_observed, reflectance, torch.ones_like(reflectance)), is_observed.to(reflectance.dtype)


class _ChannelSpec(NamedTuple):
    source_name: str
    derivative_order: float

    @classmethod
    def from_name(cls, channel_name: str) -> Self:
        source_name, _, order_text = channel_name.partition(":")
        return cls(source_name, float(order_text or 0))


class _SourceSpectra(NamedTuple):
    values: Tensor
    differences: Tensor
    """Differences between adjacent bands, of shape (spectra, bands - 1)."""

    @classmethod
    def from_values(cls, values: Tensor) -> Self:
        return cls(values, values[:, 1:] - values[:, :-1])


class ChannelExtractor(nn.Module):
    """Map reflectance of shape (spectra, bands) to scaled channels of shape (spectra, channels, bands).

    A channel name is a source, optionally followed by a colon and a derivative order: `snv-absorbance:1.5`.
    A missing band is NaN in the input and 0 in the output, except in the mask channel `observed`, where it is -1.
    """

    is_mask_channel: Tensor

    def __init__(self, channel_names: Sequence[str], training_reflectance: Tensor, epo: EpoProjection | None) -> None:
        """Fit the band scaler to `training_reflectance`. If `epo` is None, the source `epo` is plain absorbance."""
        super().__init__()
        band_count = training_reflectance.shape[1]
        self.channel_specs = [_ChannelSpec.from_name(name) for name in channel_names]
        # Orders 0 and 1 need no matrix. The derivative of order α is that of order α − 1 of the first differences.
        self.derivative_orders = sorted({spec.derivative_order for spec in self.channel_specs} - {0, 1})
        self.derivatives = nn.ModuleList(
            FixedLinear(build_derivative_matrix(order - 1, band_count)) for order in self.derivative_orders
        )
        self.epo = epo
        is_mask_channel = torch.tensor([[name == OBSERVED_CHANNEL] for name in channel_names])
        self.register_buffer("is_mask_channel", is_mask_channel.float())
        filled_reflectance, observed_mask = fill_missing_bands(training_reflectance)
        training_channels = self._compute_unscaled_channels(filled_reflectance, observed_mask)
        self.scaler = BandScaler(training_channels.masked_fill(observed_mask[:, None] == 0, torch.nan))

    def forward(self, reflectance: Tensor) -> Tensor:
        filled_reflectance, observed_mask = fill_missing_bands(reflectance)
        unscaled_channels = self._compute_unscaled_channels(filled_reflectance, observed_mask)
        channels = self.scaler(unscaled_channels) * observed_mask[:, None]
        return channels + (observed_mask[:, None] - 1) * self.is_mask_channel

    def _compute_unscaled_channels(self, reflectance: Tensor, observed_mask: Tensor) -> Tensor:
        absorbance = to_absorbance(reflectance)
        sources = {
            name: self._compute_source(name, reflectance, absorbance, observed_mask)
            for name in dict.fromkeys(spec.source_name for spec in self.channel_specs)
        }
        # A difference is 0 unless both of its bands are observed. Starting from the differences also shifts the
        # spectrum to begin at 0, which is the value that the Grünwald–Letnikov sum assumes before the first band.
        observed_pair_mask = observed_mask[:, 1:] * observed_mask[:, :-1]
        differences = {
            name: nn.functional.pad(sources[name].differences * observed_pair_mask, (1, 0))
            for name in dict.fromkeys(spec.source_name for spec in self.channel_specs if spec.derivative_order)
        }
        channels = [
            self._compute_derivative(differences[name], order) if order else sources[name].values
            for name, order in self.channel_specs
        ]
        return torch.stack(channels, dim=1)

    def _compute_source(
        self, source_name: str, reflectance: Tensor, absorbance: Tensor, observed_mask: Tensor
    ) -> _SourceSpectra:
        """Return a source's values and differences. The exporters prune either tensor if no channel uses it."""
        if source_name == OBSERVED_CHANNEL:
            return _SourceSpectra.from_values(observed_mask)
        if source_name == "epo" and self.epo:
            return _SourceSpectra.from_values(self.epo(absorbance, observed_mask))
        if source_name.endswith("reflectance"):
            source = _SourceSpectra.from_values(reflectance)
        else:
            source = _SourceSpectra(absorbance, compute_absorbance_differences(reflectance))
        if not source_name.startswith("snv-"):
            return source
        # Dividing after differencing keeps the rounding error of the standardised values out of the derivatives.
        mean, std = compute_mean_and_std(source.values, observed_mask)
        return _SourceSpectra((source.values - mean) / std, source.differences / std)

    def _compute_derivative(self, differences: Tensor, order: float) -> Tensor:
        if order == 1:
            return differences
        return self.derivatives[self.derivative_orders.index(order)](differences)
