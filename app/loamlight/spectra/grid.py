"""Wavelength grids, and the reordering of input bands onto an ascending grid."""

import hashlib
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from loamlight.core.arrays import Float32Array, Float64Array
from loamlight.core.errors import LoamlightError

MAX_BANDS_PER_10_NM = 1000

# Wavelengths that are all below this value are in micrometres.
_MAX_WAVELENGTH_UM = 30
_MAX_DUPLICATE_FRACTION = 0.02


@dataclass(frozen=True)
class Grid:
    """Strictly ascending wavelengths. Equality and hashing use `key`, a digest of the wavelengths."""

    key: str
    wavelengths_nm: Float64Array = field(compare=False, repr=False)

    @classmethod
    def from_wavelengths(cls, wavelengths_nm: ArrayLike) -> "Grid":
        """Create a grid from a read-only copy of `wavelengths_nm`, which must already be ascending."""
        wavelengths = np.array(wavelengths_nm, dtype="<f8")
        wavelengths.flags.writeable = False
        return cls(hashlib.sha256(wavelengths.tobytes()).hexdigest()[:32], wavelengths)

    def __len__(self) -> int:
        return len(self.wavelengths_nm)

    def __str__(self) -> str:
        return f"{self.first_nm:g}–{self.last_nm:g}"

    @cached_property
    def first_nm(self) -> float:
        return float(self.wavelengths_nm[0])

    @cached_property
    def last_nm(self) -> float:
        return float(self.wavelengths_nm[-1])

    @cached_property
    def is_too_dense(self) -> bool:
        """Whether any 10 nm has more than `MAX_BANDS_PER_10_NM` bands, which exceeds every instrument's resolution."""
        window_widths_nm = self.wavelengths_nm[MAX_BANDS_PER_10_NM:] - self.wavelengths_nm[:-MAX_BANDS_PER_10_NM]
        return bool((window_widths_nm < 10).any())

    def get_band_slice(self, low_nm: float, high_nm: float) -> slice:
        """Return the slice of the bands from `low_nm` to `high_nm`, inclusive."""
        return slice(bisect_left(self._wavelength_list_nm, low_nm), bisect_right(self._wavelength_list_nm, high_nm))

    @cached_property
    def _wavelength_list_nm(self) -> list[float]:
        return self.wavelengths_nm.tolist()


@lru_cache(maxsize=32)
def create_uniform_grid(first_nm: float, step_nm: float, band_count: int) -> Grid:
    """Create a grid of `band_count` evenly spaced bands. Results are cached."""
    return Grid.from_wavelengths(first_nm + step_nm * np.arange(band_count))


ASD_GRID = create_uniform_grid(350, 1, 2151)
FOSS_GRID = create_uniform_grid(400, 0.5, 4200)
GRID_BY_BAND_COUNT = {len(grid): grid for grid in (ASD_GRID, FOSS_GRID)}


class BandOrder:
    """A mapping from input wavelengths, in any order and in nm or µm, to an ascending `grid` in nm.

    Values at duplicate wavelengths, as where two detectors overlap, are averaged. The constructor raises
    `LoamlightError` if more than 2% of the wavelengths are duplicates.
    """

    def __init__(self, wavelengths: ArrayLike) -> None:
        input_nm = np.asarray(wavelengths, dtype=np.float64)
        if input_nm.max() < _MAX_WAVELENGTH_UM:
            input_nm = np.round(input_nm * 1000, 6)
        self._sort_indices = np.argsort(input_nm, kind="stable")
        unique_nm, self._group_starts, self._group_sizes = np.unique(
            input_nm[self._sort_indices], return_index=True, return_counts=True
        )
        duplicate_count = len(input_nm) - len(unique_nm)
        if duplicate_count > _MAX_DUPLICATE_FRACTION * len(input_nm):
            raise LoamlightError(
                f"{duplicate_count} of the {len(input_nm)} wavelengths are repeats, the first being "
                f"{unique_nm[self._group_sizes > 1][0]:g} nm. Give each wavelength once."
            )
        self.grid = Grid.from_wavelengths(unique_nm)

    def __len__(self) -> int:
        return len(self._sort_indices)

    def reorder_values(self, values: Float32Array) -> Float32Array:
        """Map the last axis of `values` from the input order to `grid`, averaging duplicate wavelengths."""
        sorted_values = values.take(self._sort_indices, axis=-1)
        if len(self.grid) == len(self):
            return sorted_values
        weighted_values = sorted_values / np.repeat(self._group_sizes, self._group_sizes)
        return np.add.reduceat(weighted_values, self._group_starts, axis=-1).astype("f4")


def get_band_order(wavelengths: ArrayLike) -> BandOrder:
    """Return the `BandOrder` of `wavelengths`. It is cached, as successive requests and files usually share a grid."""
    return _create_band_order(np.asarray(wavelengths, dtype=np.float64).tobytes())


@lru_cache(maxsize=32)
def _create_band_order(wavelength_bytes: bytes) -> BandOrder:
    return BandOrder(np.frombuffer(wavelength_bytes))
