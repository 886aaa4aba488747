"""The layers of ReSE-AP Net (Appl. Sci. 2025, 15, 7457, sections 2.2.2 and 2.2.3).

Each layer takes and returns feature maps of shape (spectra, channels, bands). `as_printed` selects the order of
activations printed in the paper's equations, which differs from the standard order.
"""

import torch
from torch import Tensor, nn

_DILATION_RATES = (1, 2, 4)
# One branch per dilation rate, plus the global average pooling branch.
_ASPP_BRANCH_COUNT = len(_DILATION_RATES) + 1


class SqueezeExcite(nn.Module):
    """Rescale each channel by a squeeze-and-excitation (SE) weight (equations 3–5).

    The standard excitation applies ReLU and then the sigmoid. With `as_printed`, it applies them in reverse order.
    """

    def __init__(self, channel_count: int, *, as_printed: bool, reduction_ratio: int = 4) -> None:
        super().__init__()
        hidden_size = max(1, channel_count // reduction_ratio)
        self.excite = nn.Sequential(
            nn.Linear(channel_count, hidden_size),
            nn.Sigmoid() if as_printed else nn.ReLU(),
            nn.Linear(hidden_size, channel_count),
            nn.ReLU() if as_printed else nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        channel_means = features.mean(dim=2)  # Squeeze (equation 3)
        channel_weights: Tensor = self.excite(channel_means)  # Excitation (equation 4)
        return features * channel_weights[:, :, None]  # Rescaling (equation 5)


class ResidualBlock(nn.Module):
    """Apply two convolutions and optional squeeze-and-excitation, then add the shortcut (equations 9–13).

    Each convolution is followed by batch norm and then ReLU. With `as_printed`, ReLU precedes batch norm.
    """

    def __init__(self, in_channels: int, out_channels: int, *, as_printed: bool, squeeze_excite: bool) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for conv_in_channels in (in_channels, out_channels):
            batch_norm = nn.BatchNorm1d(out_channels)
            layers.append(nn.Conv1d(conv_in_channels, out_channels, kernel_size=3, padding=1))
            layers += [nn.ReLU(), batch_norm] if as_printed else [batch_norm, nn.ReLU()]
        if squeeze_excite:
            layers.append(SqueezeExcite(out_channels, as_printed=as_printed))
        self.main = nn.Sequential(*layers)
        self.shortcut = nn.Identity() if in_channels == out_channels else nn.Conv1d(in_channels, out_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.main(features) + self.shortcut(features)


class Aspp(nn.Module):
    """Apply atrous spatial pyramid pooling (ASPP; equations 14–21).

    Three convolutions with dilation rates 1, 2 and 4 and a global average pooling branch are concatenated and fused by
    a 1×1 convolution. With `adaptive`, which the paper proposes as future work, a softmax gate first weights the four
    branches separately for each spectrum.
    """

    def __init__(self, channel_count: int, *, adaptive: bool) -> None:
        super().__init__()
        branch_width = channel_count // 2
        self.dilated = nn.ModuleList(
            nn.Conv1d(channel_count, branch_width, kernel_size=3, padding=rate, dilation=rate)
            for rate in _DILATION_RATES
        )
        self.pooled = nn.Conv1d(channel_count, branch_width, kernel_size=1)
        self.fuse = nn.Conv1d(_ASPP_BRANCH_COUNT * branch_width, channel_count, kernel_size=1)
        self.weigh = nn.Linear(channel_count, _ASPP_BRANCH_COUNT) if adaptive else None

    def forward(self, features: Tensor) -> Tensor:
        # Equations 17–19, then 14–16. The branches' ReLU is applied once, after concatenation.
        pooled_branch = self.pooled(features.mean(dim=2, keepdim=True)).expand(-1, -1, features.shape[2])
        branches = [*(convolution(features) for convolution in self.dilated), pooled_branch]
        if self.weigh:
            # Scaled to a mean of 1, so that a uniform gate leaves the branches unchanged.
            branch_weights = _ASPP_BRANCH_COUNT * self.weigh(features.mean(dim=2)).softmax(dim=1)
            branches = [branch * branch_weights[:, index, None, None] for index, branch in enumerate(branches)]
        multiscale_features = torch.relu(torch.cat(branches, dim=1))  # Equation 20
        return torch.relu(self.fuse(multiscale_features))  # Equation 21
