"""Piecewise pooling averaging (PPA), which reduces a spectrum to the means of equal-width bins of adjacent bands.

Source: Appl. Sci. 2025, 15, 7457, section 2.1.2, equations 1 and 2.
"""

import torch
from torch import Tensor

_MAX_DROPPED_BAND_FRACTION = 0.03


def build_ppa_matrix(band_count: int, bin_count: int) -> Tensor:
    """Return the (bands, bins) matrix for which `spectra @ matrix` is the mean of each bin.

    Equation 1 sets bin_size = floor(band_count / bin_count), so 128 bins drop the last 104 of 4200 bands. If that rule
    would drop more than 3% of the bands, as on a 10 nm grid, the bin size is fractional instead: the bins cover the
    whole range, and a band on a bin edge is divided between the two bins in proportion to its overlap with each.
    """
    dropped_band_count = band_count % bin_count
    has_integer_bin_size = dropped_band_count <= _MAX_DROPPED_BAND_FRACTION * band_count
    bin_size = band_count // bin_count if has_integer_bin_size else band_count / bin_count
    bin_edges = torch.arange(bin_count + 1, dtype=torch.float64) * bin_size
    # Band i covers the interval [i, i + 1).
    band_starts = torch.arange(band_count, dtype=torch.float64)[:, None]
    overlaps = torch.minimum(band_starts + 1, bin_edges[1:]) - torch.maximum(band_starts, bin_edges[:-1])
    return overlaps.clamp(min=0) / bin_size
