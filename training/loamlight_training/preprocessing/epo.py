"""External parameter orthogonalisation (EPO), which removes the effect of soil moisture from spectra.

Source: Agronomy 2023, 13, 2724, section 3.1. Equation 1 decomposes the spectra as X = XP + XQ + R, where

    D = X_moist − X_dry   are the difference spectra of soils scanned in both states,
    V                     holds the leading right singular vectors of D,
    Q = VVᵀ               projects onto the moisture subspace,
    P = I − Q             projects onto its orthogonal complement, and
    R                     is the residual.

The corrected spectra are XP.
"""

import torch
from torch import Tensor, nn

_MAX_COMPONENT_COUNT = 8
_FOLD_COUNT = 5
# The fraction of the difference spectra's sum of squares that may remain after the projection.
_MAX_RESIDUAL_FRACTION = 0.01


class EpoProjection(nn.Module):
    """Project spectra onto the orthogonal complement of the moisture subspace."""

    directions: Tensor
    """Vᵀ, of shape (components, bands)."""

    def __init__(self, dry_spectra: Tensor, moist_spectra: Tensor, component_count: int) -> None:
        """Fit V to paired spectra of shape (pairs, bands), in which matching rows are scans of the same soil."""
        super().__init__()
        right_singular_vectors = torch.linalg.svd(moist_spectra - dry_spectra, full_matrices=False).Vh
        self.register_buffer("directions", right_singular_vectors[:component_count].clone())

    def forward(self, spectra: Tensor, observed_mask: Tensor | None = None) -> Tensor:
        """Return XP = X − XVVᵀ for `spectra` of shape (spectra, bands).

        `observed_mask` has the same shape, with 0 for a missing band and 1 otherwise. If it is given, each spectrum
        is projected on its observed bands only, and its missing bands are 0 in the result.
        """
        if observed_mask is None:
            return spectra - spectra @ self.directions.T @ self.directions
        # Restricted to a subset of the bands, the columns of V are no longer orthogonal. Modified Gram–Schmidt on the
        # vectors [v₁, …, vₖ, x] orthogonalises them and leaves the projection of the spectrum x as the last vector.
        batch_directions = self.directions.expand(spectra.shape[0], -1, -1)
        vectors = torch.cat([batch_directions, spectra[:, None]], dim=1) * observed_mask[:, None]
        for _ in range(len(self.directions)):
            direction, vectors = vectors[:, :1], vectors[:, 1:]
            squared_norm = (direction * direction).sum(dim=2, keepdim=True) + 1e-8
            coefficients = (vectors * direction).sum(dim=2, keepdim=True) / squared_norm
            vectors = vectors - direction * coefficients
        return vectors[:, 0]


def select_epo_component_count(dry_spectra: Tensor, moist_spectra: Tensor, soil_indices: Tensor) -> int:
    """Return the smallest component count that removes 99% of the moisture effect in cross-validation.

    The effect is the sum of squares of the held-out difference spectra. `soil_indices` gives each pair's soil, so that
    all pairs of a soil share a fold. Fewer components are preferred because each also removes soil information.
    """
    max_component_count = min(_MAX_COMPONENT_COUNT, len(dry_spectra) // 2)
    difference_spectra = moist_spectra - dry_spectra
    held_out_masks = [soil_indices % _FOLD_COUNT == fold for fold in range(_FOLD_COUNT)]
    for component_count in range(1, max_component_count):
        residuals = []
        for is_held_out in held_out_masks:
            projection = EpoProjection(dry_spectra[~is_held_out], moist_spectra[~is_held_out], component_count)
            residuals.append(projection(difference_spectra[is_held_out]))
        if torch.cat(residuals).square().sum() <= _MAX_RESIDUAL_FRACTION * difference_spectra.square().sum():
            return component_count
    return max_component_count
