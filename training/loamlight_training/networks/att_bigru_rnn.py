"""Att-BiGRU-RNN: a bidirectional GRU encoder, additive attention and a two-layer RNN decoder.

Source: Agronomy 2023, 13, 2724 (doi:10.3390/agronomy13112724), section 3.3 and Table 2. The output layer is linear,
because the paper's softmax cannot regress concentrations.
"""

import math

import torch
from torch import Tensor, nn

# Layer sizes from Table 2. The encoder's is per direction.
_ENCODER_HIDDEN_SIZE = 128
_DECODER_HIDDEN_SIZE = 64
_DENSE_SIZE = 64

_DEFAULT_ENCODER_STEP_COUNT = 6


class AdditiveAttention(nn.Module):
    """Compute the context vector of equation 4 from the encoder states hᵢ and the previous decoder state s.

    The scores are eᵢ = vᵀ tanh(U₁hᵢ + U₂s + b), the attention weights a = softmax(e), and the context vector Σᵢ aᵢhᵢ.
    """

    def __init__(self) -> None:
        super().__init__()
        self.keys = nn.Linear(2 * _ENCODER_HIDDEN_SIZE, _DECODER_HIDDEN_SIZE)  # U₁ and b
        self.query = nn.Linear(_DECODER_HIDDEN_SIZE, _DECODER_HIDDEN_SIZE, bias=False)  # U₂
        self.score = nn.Linear(_DECODER_HIDDEN_SIZE, 1, bias=False)  # v

    def forward(self, encoder_states: Tensor, keys: Tensor, decoder_state: Tensor) -> Tensor:
        """Return the context vector. `keys` is `self.keys(encoder_states)`, computed once for all decoder steps."""
        scores: Tensor = self.score(torch.tanh(keys + self.query(decoder_state)[:, None]))
        attention_weights = scores.softmax(dim=1)
        return (attention_weights * encoder_states).sum(dim=1)


class AttBiGruRnn(nn.Module):
    """Encode the spectrum as a sequence of patches of adjacent bands, then decode it with attention.

    Args:
        patch: Bands per encoder step, taken from every channel. The default divides the spectrum into six steps.
        decoder_steps: Number of decoder steps when `attention` is true.
        dropout: Dropout probability for the encoder's inputs and outputs.
        attention: If false, build the paper's BiGRU-RNN baseline, whose decoder reads the encoder states in order.
    """

    def __init__(
        self,
        channel_count: int,
        band_count: int,
        output_count: int,
        *,
        patch: int | None = None,
        decoder_steps: int = 2,
        dropout: float = 0.1,
        attention: bool = True,
    ) -> None:
        super().__init__()
        patch_size = patch or math.ceil(band_count / _DEFAULT_ENCODER_STEP_COUNT)
        self.padding_band_count = -band_count % patch_size
        self.encoder_input_size = channel_count * patch_size
        self.encoder_step_count = math.ceil(band_count / patch_size)
        self.decoder_step_count = decoder_steps if attention else self.encoder_step_count

        self.dropout = nn.Dropout(dropout)
        self.encoder = nn.GRU(self.encoder_input_size, _ENCODER_HIDDEN_SIZE, batch_first=True, bidirectional=True)
        self.attention = AdditiveAttention() if attention else None
        # The decoder's first and second tanh RNN layers.
        self.lower = nn.RNNCell(2 * _ENCODER_HIDDEN_SIZE, _DECODER_HIDDEN_SIZE)
        self.upper = nn.RNNCell(_DECODER_HIDDEN_SIZE, _DECODER_HIDDEN_SIZE)
        self.head = nn.Sequential(
            nn.Linear(_DECODER_HIDDEN_SIZE, _DENSE_SIZE), nn.ReLU(), nn.Linear(_DENSE_SIZE, output_count)
        )

    def forward(self, channels: Tensor) -> Tensor:
        padded_channels = nn.functional.pad(channels, (0, self.padding_band_count))
        patches = padded_channels.transpose(1, 2).reshape(-1, self.encoder_step_count, self.encoder_input_size)
        # Derive the initial states from the input, because torch.zeros would hard-code a device in the traced graph.
        zero_column = patches[:, :1, 0] * 0

        # Encoder (equation 3). Each state concatenates the forward and backward GRU states.
        encoder_states, _ = self.encoder(self.dropout(patches), zero_column.repeat(2, 1, _ENCODER_HIDDEN_SIZE))
        encoder_states = self.dropout(encoder_states)

        # Decoder (equation 4).
        keys = self.attention.keys(encoder_states) if self.attention else None
        lower_state = upper_state = zero_column.repeat(1, _DECODER_HIDDEN_SIZE)
        for step in range(self.decoder_step_count):
            context = self.attention(encoder_states, keys, upper_state) if self.attention else encoder_states[:, step]
            lower_state = self.lower(context, lower_state)
            upper_state = self.upper(lower_state, upper_state)
        return self.head(upper_state)
