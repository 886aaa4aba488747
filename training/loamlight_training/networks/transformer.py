"""A Transformer encoder over patches of adjacent bands."""

import math

import torch
from torch import Tensor, nn


class Transformer(nn.Module):
    """Embed every `patch` bands as a token of size `width`, add learned positions, and apply `depth` encoder layers."""

    def __init__(
        self,
        channel_count: int,
        band_count: int,
        output_count: int,
        *,
        patch: int = 8,
        width: int = 64,
        depth: int = 3,
        dropout: float = 0.05,
    ) -> None:
        super().__init__()
        token_count = math.ceil(band_count / patch)
        padding_band_count = -band_count % patch
        self.embed = nn.Sequential(
            nn.ConstantPad1d((0, padding_band_count), 0.0),
            nn.Conv1d(channel_count, width, kernel_size=patch, stride=patch),
        )
        self.position = nn.Parameter(0.3 * torch.randn(token_count, width))
        self.layers = nn.Sequential(*(_EncoderLayer(width, dropout) for _ in range(depth)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Flatten(), nn.Linear(token_count * width, output_count))

    def forward(self, channels: Tensor) -> Tensor:
        tokens = self.embed(channels).transpose(1, 2) + self.position
        return self.head(self.layers(tokens))


class _EncoderLayer(nn.Module):
    """Apply pre-norm multi-head self-attention and a feed-forward block, each with a residual connection.

    `nn.TransformerEncoderLayer` is not used because its fused inference path exports with a fixed batch size.
    """

    def __init__(self, width: int, dropout: float, head_count: int = 4) -> None:
        super().__init__()
        self.head_count = head_count
        # The query-key-value projection, the attention output projection and the feed-forward block.
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, width),
            nn.Dropout(dropout),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        projections = self.project(tokens).unflatten(2, (3, self.head_count, -1))
        # (spectra, tokens, 3, heads, head size) -> three tensors of (spectra, heads, tokens, head size)
        queries, keys, values = projections.permute(2, 0, 3, 1, 4).unbind()
        head_outputs = nn.functional.scaled_dot_product_attention(queries, keys, values)
        tokens = tokens + self.merge(torch.cat(head_outputs.unbind(dim=1), dim=2))
        return tokens + self.feed(tokens)
