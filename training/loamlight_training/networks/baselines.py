"""One-dimensional versions of the convolutional networks that the two papers use as baselines."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# The width of each convolution in each stage, as a multiple of the first convolution's width.
_VGG11_WIDTH_MULTIPLIERS = ((1,), (2,), (4, 4), (8, 8), (8, 8))
_RESNET152_BLOCK_COUNTS = (3, 8, 36, 3)
_BOTTLENECK_EXPANSION = 4


class SkipConnection(nn.Module):
    """Compute ReLU(F(x) + x) for the layers F, with a 1×1 convolution on the skip path if F changes the shape."""

    def __init__(self, layers: Sequence[nn.Module], in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.main = nn.Sequential(*layers)
        is_same_shape = in_channels == out_channels and stride == 1
        self.skip = nn.Identity() if is_same_shape else nn.Conv1d(in_channels, out_channels, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.main(features) + self.skip(features))


def build_vgg11(
    channel_count: int, band_count: int, output_count: int, *, width: int = 16, dropout: float = 0.1
) -> nn.Module:
    """Build VGG-11 (Simonyan and Zisserman, configuration A) with batch norm. The original has `width` 64."""
    stage_widths = [[width * multiplier for multiplier in stage] for stage in _VGG11_WIDTH_MULTIPLIERS]
    return _build_pooled_cnn(channel_count, band_count, output_count, stage_widths, 16 * width, dropout)


def build_fdt_cnn(
    channel_count: int, band_count: int, output_count: int, *, width: int = 16, dropout: float = 0.1
) -> nn.Module:
    """Build FDT-CNN (Agronomy 2023, 13, 2724, section 3.4): three convolutions with pooling, three dense layers."""
    stage_widths = [[width], [2 * width], [4 * width]]
    return _build_pooled_cnn(channel_count, band_count, output_count, stage_widths, 8 * width, dropout)


def build_resnet152(channel_count: int, band_count: int, output_count: int, *, width: int = 16) -> nn.Module:
    """Build ResNet-152 (He et al.), with stages of 3, 8, 36 and 3 bottleneck blocks. The original has `width` 64."""
    layers = [*_build_conv_block(channel_count, width, kernel_size=7, stride=2), nn.MaxPool1d(3, stride=2, padding=1)]
    in_channels = width
    for stage_index, block_count in enumerate(_RESNET152_BLOCK_COUNTS):
        bottleneck_width = width * 2**stage_index
        for block_index in range(block_count):
            stride = 2 if stage_index > 0 and block_index == 0 else 1
            layers.append(_build_bottleneck_block(in_channels, bottleneck_width, stride))
            in_channels = _BOTTLENECK_EXPANSION * bottleneck_width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(in_channels, output_count))


def build_tcn(
    channel_count: int, band_count: int, output_count: int, *, width: int = 24, dropout: float = 0.05
) -> nn.Module:
    """Build a temporal convolutional network (Bai et al.) of causal residual blocks.

    The dilation doubles with each block, until the receptive field of the last band spans the spectrum.
    """
    layers: list[nn.Module] = []
    in_channels = channel_count
    dilation = 1
    while 4 * (dilation - 1) < band_count - 4:
        block_layers: list[nn.Module] = []
        for conv_in_channels in (in_channels, width):
            block_layers += [
                nn.ConstantPad1d((2 * dilation, 0), 0.0),  # Padding only on the left makes the convolution causal.
                nn.Conv1d(conv_in_channels, width, kernel_size=3, dilation=dilation),
                nn.BatchNorm1d(width),
                nn.ReLU(),
            ]
        layers.append(SkipConnection(block_layers, in_channels, width))
        in_channels = width
        dilation *= 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(dropout), nn.Linear(in_channels * band_count, output_count))


def _build_conv_block(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv1d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False),
        nn.BatchNorm1d(out_channels),
        nn.ReLU(),
    ]


def _build_bottleneck_block(in_channels: int, bottleneck_width: int, stride: int) -> SkipConnection:
    out_channels = _BOTTLENECK_EXPANSION * bottleneck_width
    output_norm = nn.BatchNorm1d(out_channels)
    # A small initial gain makes the block nearly the identity. Without it, a network this deep barely trains.
    nn.init.constant_(output_norm.weight, 0.01)
    layers = [
        *_build_conv_block(in_channels, bottleneck_width, kernel_size=1),
        *_build_conv_block(bottleneck_width, bottleneck_width, kernel_size=3, stride=stride),
        nn.Conv1d(bottleneck_width, out_channels, kernel_size=1, bias=False),
        output_norm,
    ]
    return SkipConnection(layers, in_channels, out_channels, stride)


def _build_pooled_cnn(
    channel_count: int,
    band_count: int,
    output_count: int,
    stage_widths: Sequence[Sequence[int]],
    dense_size: int,
    dropout: float,
) -> nn.Module:
    """Build stages of convolutions, each followed by max pooling that halves the length, then three dense layers."""
    layers: list[nn.Module] = []
    in_channels = channel_count
    feature_length = band_count
    for widths in stage_widths:
        for width in widths:
            layers += _build_conv_block(in_channels, width, kernel_size=3)
            in_channels = width
        if feature_length > 1:
            layers.append(nn.MaxPool1d(2))
            feature_length //= 2
    layers.append(nn.Flatten())
    for in_features in (in_channels * feature_length, dense_size):
        layers += [nn.Linear(in_features, dense_size), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(dense_size, output_count))
