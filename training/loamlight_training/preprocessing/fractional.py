"""The Grünwald–Letnikov fractional derivative.

Source: Agronomy 2023, 13, 2724, section 3.2. With the band spacing as the unit of x, the derivative of order α is

    dᵅf(x) / dxᵅ ≈ Σₖ wₖ f(x − k),   w₀ = 1,   wₖ = wₖ₋₁ (k − 1 − α) / k.

The paper's equation 2 is misprinted; this is the standard definition.
"""

import torch
from torch import Tensor


def compute_grunwald_letnikov_weights(order: float, weight_count: int) -> Tensor:
    """Return the first `weight_count` weights wₖ for α = `order`, as float64."""
    k = torch.arange(1, weight_count, dtype=torch.float64)
    weight_ratios = (k - 1 - order) / k
    return torch.cat([torch.ones(1, dtype=torch.float64), weight_ratios.cumprod(0)])


def build_derivative_matrix(order: float, band_count: int) -> Tensor:
    """Return the upper triangular (bands, bands) matrix for which `spectra @ matrix` is the derivative.

    As in the paper, the sum stops at the first band. Order 0 gives the identity, and orders 1 and 2 give the first and
    second backward differences.
    """
    weights = compute_grunwald_letnikov_weights(order, band_count)
    band_indices = torch.arange(band_count)
    # lags[i, j] = j − i is the index k of the weight that input band i has in output band j.
    lags = band_indices - band_indices[:, None]
    return weights[lags.clamp(min=0)] * (lags >= 0)
