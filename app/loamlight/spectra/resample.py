"""Resampling of spectra onto another grid, which also trims them to its range."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from loamlight.core.arrays import Float32Array
from loamlight.spectra.grid import Grid

# Bounds the size of the temporary (spectra, target bands, taps) array.
_MAX_TEMPORARY_ELEMENT_COUNT = 2**22


def resample_spectra(values: Float32Array, source_grid: Grid, target_grid: Grid) -> Float32Array:
    """Resample `values`, of shape (spectra, source bands), by averaging their linear interpolant over windows.

    Each window is centred on a target band, and its width is the target spacing minus the source spacing. Finer input
    is therefore averaged, coarser input is interpolated, and input that is already on `target_grid` is unchanged.
    """
    band_indices, weights = _build_resampling_kernel(source_grid, target_grid)
    if len(values) > 1 and len(values) * weights.size > _MAX_TEMPORARY_ELEMENT_COUNT:
        chunks = np.array_split(values, 2)
        return np.concatenate([resample_spectra(chunk, source_grid, target_grid) for chunk in chunks])
    resampled_values: Float32Array = np.einsum("stk,tk->st", values.take(band_indices, axis=1), weights)
    return resampled_values


@lru_cache(maxsize=32)
def _build_resampling_kernel(source_grid: Grid, target_grid: Grid) -> tuple[NDArray[np.intp], Float32Array]:
    """Return the source band indices of each target band and their weights, both as (target bands, taps)."""
    source_nm = source_grid.wavelengths_nm
    centers_nm = target_grid.wavelengths_nm.clip(source_nm[0], source_nm[-1])
    source_spacings_nm = np.interp(centers_nm, source_nm, np.gradient(source_nm))
    half_widths_nm = (np.gradient(target_grid.wavelengths_nm) - source_spacings_nm) / 2
    # A window that would extend past an end of the source grid shrinks on both sides, so that it stays centred.
    edge_distances_nm = np.minimum(centers_nm - source_nm[0], source_nm[-1] - centers_nm)
    half_widths_nm = np.minimum(half_widths_nm, edge_distances_nm).clip(min=1e-7)
    window_starts_nm = (centers_nm - half_widths_nm)[:, None]
    window_ends_nm = (centers_nm + half_widths_nm)[:, None]

    first_indices = (source_nm.searchsorted(window_starts_nm, "right") - 1).clip(min=0)
    tap_count = int((source_nm.searchsorted(window_ends_nm) - first_indices).max()) + 1
    band_indices = (first_indices + np.arange(tap_count)).clip(max=len(source_nm) - 1)

    # The integral of a linear segment over its overlap with the window is the overlap's width times its midpoint value.
    left_nm, right_nm = source_nm[band_indices[:, :-1]], source_nm[band_indices[:, 1:]]
    overlap_starts_nm = window_starts_nm.clip(left_nm, right_nm)
    overlap_ends_nm = window_ends_nm.clip(left_nm, right_nm)
    overlap_widths_nm = overlap_ends_nm - overlap_starts_nm
    right_fractions = ((overlap_starts_nm + overlap_ends_nm) / 2 - left_nm) / np.maximum(right_nm - left_nm, 1e-12)
    weights = np.zeros(band_indices.shape)
    weights[:, :-1] += overlap_widths_nm * (1 - right_fractions)
    weights[:, 1:] += overlap_widths_nm * right_fractions
    return band_indices, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
