"""Splice correction: removal of the steps at the wavelengths where an instrument's detectors join."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loamlight.core.arrays import Float32Array
from loamlight.core.messages import Message, create_message
from loamlight.spectra.grid import FOSS_GRID, Grid

# The splices that full-range ASD instruments use. At a splice without a step, the correction is negligible.
_ASD_SPLICES_NM = (975.0, 1000.0, 1800.0, 1830.0)
_FOSS_SPLICES_NM = (1099.5,)
_MAX_SILICON_DETECTOR_NM = 1100
# The segment that contains this wavelength is not scaled.
_REFERENCE_WAVELENGTH_NM = 1400
_FIT_WINDOW_NM = 8
_MAX_CORRECTION_FACTOR = 2.0
_STEP_WARNING_FACTOR = 1.25


class _SpliceKernels(NamedTuple):
    """The precomputed arrays that correct a set of splices on one grid."""

    band_indices: NDArray[np.intp]
    """(2, splices, taps): the bands below each splice and the bands above it, nearest first."""
    weights: Float32Array
    """(2, splices, taps): the weights that extrapolate each side's least-squares line to the splice."""
    exponents: Float32Array
    """(segments, splices): 1 where a splice's factor multiplies a segment, −1 where it divides it, otherwise 0."""
    segment_lengths: NDArray[np.intp]


def get_default_splices(grid: Grid) -> tuple[float, ...]:
    """Return the splice wavelengths in nm to assume for a scan that declares none."""
    return _FOSS_SPLICES_NM if len(grid) == len(FOSS_GRID) else _ASD_SPLICES_NM


def get_default_splices_in_range(grid: Grid, covered_grid: Grid) -> tuple[float, ...]:
    """Return the default splices of `grid` if `covered_grid` spans 1100 nm, and otherwise an empty tuple.

    An instrument that ends before 1100 nm has a single detector, and so has an FT-NIR, which starts after it.
    """
    has_multiple_detectors = covered_grid.first_nm <= _MAX_SILICON_DETECTOR_NM < covered_grid.last_nm
    return get_default_splices(grid) if has_multiple_detectors else ()


def correct_splices(
    reflectance: Float32Array, grid: Grid, splices_nm: tuple[float, ...], notes_by_row: Sequence[list[Message]] = ()
) -> Float32Array:
    """Scale each detector's segment to meet its neighbour, outwards from the segment that contains 1400 nm.

    `reflectance` is (spectra, bands). Each of `splices_nm` is the lower detector's last wavelength. Lines fitted on
    both sides are compared midway between the detectors, where the spectrum's curvature cancels. The correction is
    multiplicative, because an offset could make a band negative. A large step appends a warning to `notes_by_row`.
    """
    kernels = _build_splice_kernels(grid, splices_nm)
    if not kernels:
        return reflectance
    # Subscripts: s is the spectrum, e the side, j the splice and k the tap.
    edge_values = np.einsum("sejk,ejk->esj", reflectance.take(kernels.band_indices, axis=1), kernels.weights)
    edge_values = np.maximum(edge_values, 1e-3)
    step_ratios = edge_values[1] / edge_values[0]
    factors = np.minimum(np.maximum(step_ratios, 1 / _MAX_CORRECTION_FACTOR), _MAX_CORRECTION_FACTOR)
    if notes_by_row:
        for row, splice_index in np.argwhere(np.maximum(factors, 1 / factors) > _STEP_WARNING_FACTOR).tolist():
            splice_nm = grid.wavelengths_nm[kernels.band_indices[0, splice_index, 0]]
            notes_by_row[row].append(_build_step_warning(abs(step_ratios[row, splice_index] - 1), splice_nm))
    segment_factors = (factors[:, None] ** kernels.exponents).prod(axis=2)
    return reflectance * segment_factors.repeat(kernels.segment_lengths, axis=1)


def _build_step_warning(relative_step: float, splice_nm: float) -> Message:
    return create_message(
        "detector_step",
        f"Reflectance steps by {relative_step:.0%} at {splice_nm:g} nm, where two detectors join: too much to correct "
        "well. Let the instrument warm up, and take a new white reference.",
    )


@lru_cache(maxsize=64)
def _build_splice_kernels(grid: Grid, splices_nm: tuple[float, ...]) -> _SpliceKernels | None:
    """Build the kernels of the splices that have two or more bands on each side. Return None if there are none."""
    wavelengths_nm = grid.wavelengths_nm
    candidate_starts = wavelengths_nm.searchsorted(splices_nm, "right")
    segment_starts = np.array(sorted({index for index in candidate_starts if 2 <= index <= len(grid) - 2}))
    if not len(segment_starts):
        return None

    window_indices, window_weights = [], []
    for start_index in segment_starts:
        offsets_nm = wavelengths_nm - wavelengths_nm[start_index - 1 : start_index + 1].mean()
        for side_indices in (np.arange(start_index)[::-1], np.arange(start_index, len(grid))):
            window_size = max(2, int((np.abs(offsets_nm[side_indices]) < _FIT_WINDOW_NM).sum()))
            indices = side_indices[:window_size]
            _, intercept_weights = np.linalg.pinv(np.vander(offsets_nm[indices], 2))
            window_indices.append(indices)
            window_weights.append(intercept_weights)

    is_below_splice = np.arange(len(segment_starts) + 1)[:, None] <= np.arange(len(segment_starts))
    is_above_reference = wavelengths_nm[segment_starts] > _REFERENCE_WAVELENGTH_NM
    return _SpliceKernels(
        band_indices=_stack_windows(window_indices),
        weights=_stack_windows(window_weights).astype(np.float32),
        exponents=is_below_splice.astype(np.float32) - is_above_reference,
        segment_lengths=np.diff(segment_starts, prepend=0, append=len(grid)),
    )


def _stack_windows(windows: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Zero-pad `windows`, which alternate between the lower and upper side, and stack them as (2, splices, taps)."""
    tap_count = max(map(len, windows))
    padded_windows = np.array([np.pad(window, (0, tap_count - len(window))) for window in windows])
    return padded_windows.reshape(-1, 2, tap_count).swapaxes(0, 1).copy()
