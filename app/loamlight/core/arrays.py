"""Type aliases for NumPy arrays, and conversion to them."""

import struct
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike, NDArray

Float32Array = NDArray[np.float32]
"""For spectra, the shape is (spectrum_count, band_count) or (band_count,), and NaN marks a missing band."""

Float64Array = NDArray[np.float64]

BoolArray = NDArray[np.bool_]

IndexArray = NDArray[np.intp]
"""Zero-based indices, such as the group index of each sample."""


def to_float32_array(values: ArrayLike | list[float | None]) -> Float32Array:
    """Copy `values` to a float32 array, with NaN for None, infinities and values that overflow."""
    if isinstance(values, list):
        # For a flat list of numbers, `struct.pack` is twice as fast as NumPy's conversion.
        with suppress(struct.error):
            values = np.frombuffer(struct.pack(f"{len(values)}d", *values))
    with np.errstate(over="ignore", invalid="ignore"):
        array = np.array(values, dtype=np.float32)
    array[~np.isfinite(array)] = np.nan
    return array
