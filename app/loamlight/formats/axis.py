"""Detecting a spectral axis and its unit, and converting it to wavelengths in nm."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import numpy as np

from loamlight.core.arrays import Float32Array
from loamlight.core.errors import LoamlightError
from loamlight.spectra.grid import GRID_BY_BAND_COUNT, Grid, get_band_order
from loamlight.spectra.scan import AxisUnit
from loamlight.tables.cells import Cell, get_cell_text
from loamlight.tables.numbers import MIN_WAVELENGTH_NM, parse_wavelength_cells

MIN_BAND_COUNT = 16
MIN_AXIS_RANGE_NM = 300
"""Sample numbers can be evenly spaced like wavelengths, but rarely cover this range."""
MAX_WAVELENGTH_UM = 30
"""Axis values below this are in micrometres."""
MAX_AXIS_VALUE = 100_000

AXIS_HEADER_PATTERN = re.compile(
    r"\W*(wave(\W?len|\W?num|\b)|wvl|wl\b|nm\b|cm-1|lambda|λ|wellen[lz]|longueur|longitud de|band\b)", re.I
)

_WAVENUMBER_LABEL_PATTERN = re.compile(r"wave\W?number|wellenzahl|cm\W{0,2}[-−⁻][1¹]|1/cm", re.I)
_WAVELENGTH_LABEL_PATTERN = re.compile(r"wave\W?len|wellenl|\bnm\b|nanomet", re.I)
_PREFIXED_NUMBER_PATTERN = re.compile(r"(?P<prefix>\D{1,30})(?P<number>\d{3,5}(?:[.,]\d+)?)\D{0,10}")

_MIN_WAVELENGTH_UM = 0.3
# A step is regular if it differs from the median step by at most this fraction.
_NM_STEP_TOLERANCE = 0.8
_UM_STEP_TOLERANCE = 0.02
# An unlabelled axis whose minimum and maximum exceed these values is in cm⁻¹.
_WAVENUMBER_START_THRESHOLD = 3000
_WAVENUMBER_END_THRESHOLD = 5000
# An axis that starts below `_MAX_NIR_START_NM` and extends beyond `_MID_INFRARED_START_NM` is cropped at `_NIR_END_NM`.
_MAX_NIR_START_NM = 2000
_NIR_END_NM = 2600
_MID_INFRARED_START_NM = 3000


def is_spectral_axis(numbers: Sequence[float]) -> bool:
    """Return whether `numbers` are regularly spaced wavelengths in nm or micrometres, rather than band values."""
    if len(numbers) < MIN_BAND_COUNT:
        return False
    steps = [next_number - number for number, next_number in pairwise(numbers)]
    median_number = median(numbers)
    median_step = median(steps)
    is_nm_range = median_number >= MIN_WAVELENGTH_NM
    is_um_range = _MIN_WAVELENGTH_UM <= median_number < MAX_WAVELENGTH_UM
    tolerance = (_NM_STEP_TOLERANCE if is_nm_range else _UM_STEP_TOLERANCE) * abs(median_step)
    is_regular = sum(abs(step - median_step) <= tolerance for step in steps) > len(steps) / 2
    is_counter = max(numbers) < MIN_WAVELENGTH_NM and all(number.is_integer() for number in numbers)
    return median_step != 0 and (is_nm_range or is_um_range) and is_regular and not is_counter


def find_band_columns(header: list[Cell]) -> dict[int, float]:
    """Return the axis value of each band column by column index, or an empty dict if `header` has no spectral axis."""
    if len(header) < MIN_BAND_COUNT:
        return {}
    band_columns = {column: number for column, number in enumerate(parse_wavelength_cells(header)) if number}
    if len(band_columns) < MIN_BAND_COUNT:
        return _find_prefixed_band_columns(header)
    sorted_values = sorted(band_columns.values())
    # Arbitrary numbers look regular once sorted, so unordered columns are accepted only in nm, above any band value.
    is_axis_when_sorted = sorted_values[0] >= MIN_WAVELENGTH_NM and is_spectral_axis(sorted(set(sorted_values)))
    if not (is_axis_when_sorted or is_spectral_axis(list(band_columns.values()))):
        return {}
    return _resolve_band_numbers(header, band_columns) if sorted_values[0] == MIN_WAVELENGTH_NM else band_columns


def _find_prefixed_band_columns(header: list[Cell]) -> dict[int, float]:
    """Find band columns whose names share an arbitrary prefix, such as 'B350' or 'lambda=350'."""
    matches = {
        column: match
        for column, cell in enumerate(header)
        if type(cell) is str and (match := _PREFIXED_NUMBER_PATTERN.fullmatch(cell))
    }
    prefix_counts = Counter(match["prefix"] for match in matches.values())
    most_common_prefix = max(prefix_counts, key=prefix_counts.__getitem__, default="")
    band_columns = {
        column: float(match["number"].replace(",", "."))
        for column, match in matches.items()
        if match["prefix"] == most_common_prefix
    }
    numbers = list(band_columns.values())
    # The minimum excludes counters such as V1, V2, ..., of which the pattern matches only V100 and above.
    if is_spectral_axis(numbers) and min(numbers) > MIN_WAVELENGTH_NM and np.ptp(numbers) >= MIN_AXIS_RANGE_NM:
        return band_columns
    return {}


def _resolve_band_numbers(header: list[Cell], band_columns: dict[int, float]) -> dict[int, float]:
    """Infer the wavelengths if `header` numbers its bands from 0 or 1. Otherwise return `band_columns` unchanged.

    Band numbers of 150 and above parse as wavelengths, so the preceding cells distinguish the two cases.
    """
    first_band_column = min(band_columns)
    preceding_cells = header[max(first_band_column - MIN_WAVELENGTH_NM, 0) : first_band_column]
    preceding_numbers = [re.sub(r"\D", "", get_cell_text(cell)) for cell in preceding_cells]
    if preceding_numbers[-3:] != ["147", "148", "149"]:
        return band_columns
    first_band_number = 0 if preceding_numbers[0] == "0" else 1
    columns = range(first_band_column - MIN_WAVELENGTH_NM + first_band_number, max(band_columns) + 1)
    wavelengths_nm = infer_wavelengths_from_band_count(len(columns), "The column headers are band numbers")
    return dict(zip(columns, wavelengths_nm, strict=True))


def infer_wavelengths_from_band_count(band_count: int, error_prefix: str) -> list[float]:
    """Return the wavelengths in nm of the standard grid with `band_count` bands, or raise `LoamlightError`."""
    if band_count not in GRID_BY_BAND_COUNT:
        raise LoamlightError(
            f"{error_prefix}, and wavelengths can be inferred only for 2151 or 4200 values, not {band_count}. "
            "Add the wavelengths."
        )
    wavelengths_nm: list[float] = GRID_BY_BAND_COUNT[band_count].wavelengths_nm.tolist()
    return wavelengths_nm


def infer_axis_unit(axis_values: Sequence[float], header_text: str) -> AxisUnit | None:
    """Infer the unit from `header_text` or from the range of `axis_values`.

    Return None if it is ambiguous: mid-infrared wavenumbers have the same range as wavelengths in nm.
    """
    if max(axis_values) < MAX_WAVELENGTH_UM:
        return "um"
    # A header may give the resolution in cm⁻¹ above a column in nm.
    if _WAVENUMBER_LABEL_PATTERN.search(header_text) and not _WAVELENGTH_LABEL_PATTERN.search(header_text):
        return "cm-1"
    if min(axis_values) > _WAVENUMBER_START_THRESHOLD and max(axis_values) > _WAVENUMBER_END_THRESHOLD:
        return "cm-1"
    return "nm" if _WAVELENGTH_LABEL_PATTERN.search(header_text) else None


def convert_to_wavelength_grid(
    axis_values: Sequence[float], values: Float32Array, axis_unit: AxisUnit | None
) -> tuple[Grid, Float32Array]:
    """Convert `axis_values` to an ascending grid in nm, and reorder the last axis of `values` to match.

    If `axis_unit` is known, a near-infrared spectrum that extends into the mid-infrared is cropped.
    """
    wavelengths_nm = np.asarray(axis_values, np.float64)
    if axis_unit == "um":
        wavelengths_nm = np.round(wavelengths_nm * 1000, 6)
    elif axis_unit == "cm-1":
        wavelengths_nm = np.round(1e7 / wavelengths_nm, 6)
    is_vis_nir = wavelengths_nm <= _NIR_END_NM
    if (
        axis_unit
        and wavelengths_nm.max() > _MID_INFRARED_START_NM
        and wavelengths_nm.min() < _MAX_NIR_START_NM
        and is_vis_nir.sum() >= MIN_BAND_COUNT
    ):
        wavelengths_nm = wavelengths_nm[is_vis_nir]
        values = values[..., is_vis_nir]
    band_order = get_band_order(wavelengths_nm)
    return band_order.grid, band_order.reorder_values(values)
