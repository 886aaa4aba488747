"""A multi-layer perceptron over all bands of all channels."""

from torch import nn


def build_dense_block(in_features: int, out_features: int, dropout: float) -> list[nn.Module]:
    """Build the layers of one hidden block: linear, batch norm, GELU and dropout."""
    return [
        nn.Linear(in_features, out_features, bias=False),
        nn.BatchNorm1d(out_features),
        nn.GELU(),
        nn.Dropout(dropout),
    ]


def build_perceptron(
    channel_count: int, band_count: int, output_count: int, *, width: int = 192, depth: int = 3, dropout: float = 0.08
) -> nn.Module:
    """Build a perceptron with `depth` hidden layers of `width` units."""
    input_sizes = [channel_count * band_count] + [width] * (depth - 1)
    hidden_layers = [layer for input_size in input_sizes for layer in build_dense_block(input_size, width, dropout)]
    return nn.Sequential(nn.Flatten(), nn.Dropout(dropout), *hidden_layers, nn.Linear(width, output_count))
