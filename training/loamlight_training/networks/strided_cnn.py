"""A network of stride-2 convolutions with a dense head. It has no global pooling, so band positions are preserved."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from loamlight_training.networks.perceptron import build_dense_block


class PositionwiseAffine(nn.Module):
    """Apply a learned gain and bias per filter and band, because a feature's meaning depends on its wavelength."""

    def __init__(self, filter_count: int, band_count: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(filter_count, band_count))
        self.bias = nn.Parameter(0.3 * torch.randn(filter_count, band_count))

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gain + self.bias


def build_strided_cnn(
    channel_count: int,
    band_count: int,
    output_count: int,
    *,
    widths: Sequence[int] = (24, 24),
    head: int = 128,
    dropout: float = 0.15,
) -> nn.Module:
    """Build one convolution per entry of `widths`, each halving the length, then a hidden layer of `head` units."""
    layers: list[nn.Module] = []
    in_channels = channel_count
    feature_length = band_count
    for index, width in enumerate(widths):
        is_first_layer = index == 0
        kernel_size = 11 if is_first_layer else 5
        feature_length = (feature_length + 1) // 2
        layers.append(nn.Conv1d(in_channels, width, kernel_size, stride=2, padding=kernel_size // 2, bias=False))
        layers.append(nn.BatchNorm1d(width))
        if is_first_layer:
            layers.append(PositionwiseAffine(width, feature_length))
        layers.append(nn.GELU())
        in_channels = width
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Dropout(dropout),
        *build_dense_block(in_channels * feature_length, head, dropout),
        nn.Linear(head, output_count),
    )
