"""Absorbance, the standard normal variate (SNV) and robust per-band scaling."""

import torch
from torch import Tensor, nn

REFLECTANCE_FLOOR = 1e-3

# For a normal distribution, these are the mean minus one standard deviation, the mean, and the mean plus one.
_SCALER_QUANTILES = (0.16, 0.5, 0.84)
# Relative to the median scale of the channel's bands.
_MIN_RELATIVE_SCALE = 0.1


def to_absorbance(reflectance: Tensor) -> Tensor:
    """Return log10(1 / R), with the reflectance R clamped to at least `REFLECTANCE_FLOOR`."""
    return -torch.log10(reflectance.clamp(min=REFLECTANCE_FLOOR))


def compute_absorbance_differences(reflectance: Tensor) -> Tensor:
    """Return the absorbance of each band minus that of the previous band, as log10(Rᵢ₋₁ / Rᵢ).

    Subtracting two float32 logarithms would leave their rounding error, about 1e-7, which differs between runtimes.
    The second derivative of a short, smooth scan is so small that `BandScaler` magnifies that error by about 1e5.
    """
    clamped_reflectance = reflectance.clamp(min=REFLECTANCE_FLOOR)
    return torch.log10(clamped_reflectance[:, :-1] / clamped_reflectance[:, 1:])


def compute_mean_and_std(spectra: Tensor, observed_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return each spectrum's mean and standard deviation (never 0) over the bands where `observed_mask` is 1."""
    weights = torch.ones_like(spectra) if observed_mask is None else observed_mask
    weights = weights / weights.sum(dim=-1, keepdim=True)
    mean = (spectra * weights).sum(dim=-1, keepdim=True)
    deviations = spectra - mean
    variance = (deviations * deviations * weights).sum(dim=-1, keepdim=True)
    return mean, (variance + 1e-8).sqrt()


def apply_snv(spectra: Tensor, observed_mask: Tensor | None = None) -> Tensor:
    """Standardise each spectrum to zero mean and unit variance over the bands where `observed_mask` is 1.

    A constant spectrum becomes all zeros.
    """
    mean, std = compute_mean_and_std(spectra, observed_mask)
    return (spectra - mean) / std


class BandScaler(nn.Module):
    """Standardise each band by its median and a robust standard deviation, then apply asinh.

    asinh compresses the tails, so that an outlying scan cannot give the network extreme inputs.
    """

    center: Tensor
    scale: Tensor

    def __init__(self, training_channels: Tensor) -> None:
        """Fit the scaler to `training_channels`, of shape (spectra, channels, bands) with NaN for a missing band."""
        super().__init__()
        # NaN sorts last, so a band's quantiles are at these fractions of its count of observed values.
        observed_counts = (~training_channels.isnan()).sum(dim=0)
        quantile_indices = (torch.tensor(_SCALER_QUANTILES)[:, None, None] * observed_counts).long()
        sorted_values = training_channels.sort(dim=0).values
        lower_quantile, median, upper_quantile = sorted_values.gather(0, quantile_indices).nan_to_num()
        robust_std = (upper_quantile - lower_quantile) / 2
        # The first bands of a derivative are constant. Without a lower bound, their scale would magnify rounding error.
        min_scale = _MIN_RELATIVE_SCALE * robust_std.median(dim=-1, keepdim=True).values
        self.register_buffer("center", median.clone())
        self.register_buffer("scale", torch.maximum(robust_std, min_scale) + 1e-6)

    def forward(self, channels: Tensor) -> Tensor:
        z_scores = (channels - self.center) / self.scale
        # asinh(z) = sign(z) ln(|z| + √(z² + 1)), written out because ONNX Runtime has no CUDA kernel for Asinh.
        return z_scores.sign() * (z_scores.abs() + (z_scores * z_scores + 1).sqrt()).log()
