"""Output heads that predict the width of the prediction intervals."""

import torch
from torch import Tensor, nn

from loamlight_training.preprocessing.channels import build_ppa_layer

# In standard deviations of the labels. It exceeds the half-width that predicting the mean would need.
_MAX_HALF_WIDTH = 4.0
_ZONE_COUNT = 12
_HIDDEN_UNIT_COUNT = 8


class QuantileHead(nn.Module):
    """Predicts the 5% and 95% quantiles of the error, as half-widths below and above each predicted value."""

    def __init__(self, property_count: int) -> None:
        super().__init__()
        self.intercept = nn.Parameter(torch.full((2, property_count), -1.5))
        self.polynomial_coefficients = nn.Parameter(torch.zeros(3, 2, property_count))
        self.cross_terms = nn.Parameter(torch.zeros(property_count, 2 * property_count))
        self.moisture_coefficients = nn.Parameter(torch.zeros(property_count))

    def forward(self, standardized_values: Tensor, moist_probability: Tensor) -> Tensor:
        """Return half-widths of shape (spectra, 2, properties), in standard deviations of the labels."""
        bounded_values = torch.tanh(standardized_values / 2)
        polynomial_input = bounded_values[:, None]
        linear, quadratic, cubic = (self.polynomial_coefficients[index] for index in range(3))
        logits = self.intercept + polynomial_input * (
            linear + polynomial_input * (quadratic + polynomial_input * cubic)
        )
        logits = logits + (bounded_values @ self.cross_terms).unflatten(1, (2, -1))
        # Softplus keeps the coefficients positive, so moisture never narrows an interval.
        moisture_logits = moist_probability[:, None, None] * (0.3 * nn.functional.softplus(self.moisture_coefficients))
        # Unlike a clamp, the sigmoid keeps a nonzero gradient near `_MAX_HALF_WIDTH`.
        return _MAX_HALF_WIDTH * torch.sigmoid(logits + moisture_logits)

    def compute_penalty(self) -> Tensor:
        """Return the L2 penalty, in units of one row's loss.

        With few rows, it shrinks all properties and both sides of the interval towards one constant half-width.
        """
        intercept_asymmetry = self.intercept[0] - self.intercept[1]
        intercept_deviations = self.intercept - self.intercept.mean()
        weighted_terms = (
            (0.4, self.polynomial_coefficients),
            (30, self.cross_terms),
            (0.1, self.moisture_coefficients),
            (4, intercept_asymmetry),
            (1.2, intercept_deviations),
        )
        return torch.stack([weight * term.square().sum() for weight, term in weighted_terms]).sum()


class RangeFactorHead(nn.Module):
    """Predicts, per property, the ratio of the RMSE on a scan's observed bands to the RMSE on all bands.

    Its input is the fraction of missing bands in each of `_ZONE_COUNT` wavelength zones. The weights are positive and
    there are no biases, so the factor is 1 for a complete scan and never decreases as more bands are missing.
    """

    def __init__(self, band_count: int, property_count: int) -> None:
        super().__init__()
        zone_count = min(band_count, _ZONE_COUNT)
        self.zone_pooling = build_ppa_layer(band_count, _ZONE_COUNT)
        self.hidden_weights = nn.Parameter(torch.randn(zone_count, _HIDDEN_UNIT_COUNT) - 2)
        self.output_weights = nn.Parameter(torch.full((zone_count + _HIDDEN_UNIT_COUNT, property_count), -3.0))

    def forward(self, observed_mask: Tensor) -> Tensor:
        """Map a float mask of shape (spectra, bands) to factors of shape (spectra, properties)."""
        missing_fractions = self.zone_pooling(1 - observed_mask)
        # Zones carry redundant information, so the error grows superadditively with the number of missing zones.
        interactions = torch.tanh((missing_fractions @ nn.functional.softplus(self.hidden_weights)).square().square())
        return (1 + torch.cat([missing_fractions, interactions], dim=1) @ self.output_weights.exp()).sqrt()
