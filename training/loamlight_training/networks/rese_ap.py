"""ReSE-AP Net: a residual network with squeeze-and-excitation (SE) and atrous spatial pyramid pooling (ASPP).

Source: Appl. Sci. 2025, 15, 7457 (doi:10.3390/app15137457), section 2.2.1. The paper's first step, PPA, is in
`preprocessing.ppa`.
"""

from collections.abc import Sequence

from torch import nn

from loamlight_training.networks.layers import Aspp, ResidualBlock


class ReseAp(nn.Sequential):
    """Apply a stem convolution, two SE residual blocks, ASPP, max pooling and a linear output layer.

    Args:
        widths: Output channels of the stem and of each residual block. The paper does not state them.
        dropout: Dropout probability before the output layer.
        as_printed: Order the activations as in the paper's equations 4 and 9–11 instead of the standard order.
        squeeze_excite: If false, omit SE from the residual blocks (an ablation).
        aspp: If false, omit ASPP (an ablation).
        adaptive: Weight the ASPP branches separately for each spectrum.
    """

    def __init__(
        self,
        channel_count: int,
        band_count: int,
        output_count: int,
        *,
        widths: Sequence[int] = (16, 32, 32),
        dropout: float = 0.2,
        as_printed: bool = False,
        squeeze_excite: bool = True,
        aspp: bool = True,
        adaptive: bool = False,
    ) -> None:
        stem_width, first_block_width, second_block_width = widths
        super().__init__(
            nn.Conv1d(channel_count, stem_width, kernel_size=3, padding=1),
            nn.ReLU(),
            ResidualBlock(stem_width, first_block_width, as_printed=as_printed, squeeze_excite=squeeze_excite),
            ResidualBlock(first_block_width, second_block_width, as_printed=as_printed, squeeze_excite=squeeze_excite),
            Aspp(second_block_width, adaptive=adaptive) if aspp else nn.Identity(),
            nn.MaxPool1d(2),
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(second_block_width * (band_count // 2), output_count),
        )
