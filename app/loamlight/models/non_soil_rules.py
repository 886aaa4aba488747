"""Band-ratio rules that detect non-soil materials. No training soil of the `default` model matches any of them."""

from collections.abc import Callable

import numpy as np

from loamlight.core.arrays import BoolArray, Float32Array
from loamlight.spectra.grid import Grid

MaterialDetector = Callable[[Float32Array, Grid], list[str | None]]
"""Returns, for each spectrum, the description of the first non-soil material that it resembles, or None."""

_RED_EDGE_TEXT = "Reflectance rises steeply from 670 to 750 nm, as that of green plants does. Scan bare, sieved soil."
_BRIGHT_BLUE_TEXT = (
    "The spectrum is as bright at 470 nm as in the near infrared, which does not occur in soil. Check what was scanned."
)
_REVERSED_ORDER_TEXT = (
    "The spectrum is bright at 470 nm and dark at 2380 nm, which does not occur in soil. "
    "Check whether its values are in reverse order."
)
_CHLOROPHYLL_TEXT = "Reflectance dips at 680 nm, as that of lichen, moss and algae does. Scan bare, sieved soil."
_HYDROCARBON_TEXT = (
    "Reflectance dips sharply at 1725 nm, as that of plastic, wax and oil does. Scan soil, with no bag or film."
)
_PLANT_TISSUE_TEXT = (
    "Reflectance falls steeply from 1100 to 1570 nm, as that of grain, straw and gypsum does. Scan soil."
)

_RULE_WAVELENGTHS_NM = (470, 630, 680, 730, 750, 1100, 1570, 1660, 1725, 1790, 2380)


def has_red_edge(reflectance: Float32Array, grid: Grid) -> BoolArray:
    """Return which rows have chlorophyll's red edge.

    From 670 to 750 nm, a leaf's reflectance increases about tenfold, and that of the darkest soils less than twofold.
    """
    red_reflectance, infrared_reflectance = _select_bands(reflectance, grid, (670, 750))
    return infrared_reflectance > 2 * red_reflectance + 0.03


def detect_green_plants(reflectance: Float32Array, grid: Grid) -> list[str | None]:
    """Apply only the red-edge rule. This is a `MaterialDetector`."""
    return _select_first_match({_RED_EDGE_TEXT: has_red_edge(reflectance, grid)})


def detect_non_soil_materials(reflectance: Float32Array, grid: Grid) -> list[str | None]:
    """Apply every rule. This is a `MaterialDetector`. A rule that needs a missing band does not match."""
    band_by_nm = dict(zip(_RULE_WAVELENGTHS_NM, _select_bands(reflectance, grid, _RULE_WAVELENGTHS_NM), strict=True))
    blue_band = band_by_nm[470]
    return _select_first_match(
        {
            _RED_EDGE_TEXT: has_red_edge(reflectance, grid),
            _BRIGHT_BLUE_TEXT: (blue_band > band_by_nm[750]) | (blue_band > 0.95 * band_by_nm[1100]),
            _REVERSED_ORDER_TEXT: (blue_band > 1.4 * band_by_nm[2380]) & (blue_band > 0.7 * band_by_nm[750]),
            _CHLOROPHYLL_TEXT: band_by_nm[680] < 0.85 * (band_by_nm[630] + band_by_nm[730]) / 2 - 0.005,
            _HYDROCARBON_TEXT: band_by_nm[1725] < 0.88 * np.minimum(band_by_nm[1660], band_by_nm[1790]) - 0.005,
            # A soil with such a steep decrease is wet, and therefore darker than 0.5 at 1100 nm.
            _PLANT_TISSUE_TEXT: (band_by_nm[1100] > 0.5) & (band_by_nm[1570] < 0.68 * band_by_nm[1100]),
        }
    )


def _select_first_match(masks_by_text: dict[str, BoolArray]) -> list[str | None]:
    """Return, per spectrum, the first text whose mask is true for it, or None."""
    texts = list(masks_by_text)
    masks = np.array(list(masks_by_text.values()))
    first_matches = zip(masks.argmax(axis=0).tolist(), masks.max(axis=0).tolist(), strict=True)
    return [texts[rule_index] if has_match else None for rule_index, has_match in first_matches]


def _select_bands(reflectance: Float32Array, grid: Grid, wavelengths_nm: tuple[int, ...]) -> Float32Array:
    """Return the first band at or above each wavelength, as (wavelengths, spectra), with NaN outside `grid`."""
    band_indices = grid.wavelengths_nm.searchsorted(wavelengths_nm).clip(max=len(grid) - 1)
    bands = reflectance[:, band_indices].T
    bands[[not grid.first_nm <= wavelength_nm <= grid.last_nm for wavelength_nm in wavelengths_nm]] = np.nan
    return bands
