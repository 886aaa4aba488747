"""Error translation and scan construction for the formats that third-party libraries parse."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from loamlight.core.arrays import to_float32_array
from loamlight.core.errors import LoamlightError
from loamlight.formats.axis import MIN_BAND_COUNT, convert_to_wavelength_grid
from loamlight.spectra.scan import AxisUnit, Quantity, Scan

_PREFIXES_BY_AXIS_UNIT: dict[AxisUnit, tuple[str, ...]] = {
    "nm": ("nano", "nm"),
    "um": ("micro", "um"),
    "cm-1": ("1/cm", "cm-1", "wavenumber"),
}


@contextmanager
def translate_parser_errors(format_name: str) -> Iterator[None]:
    """Convert the arbitrary exceptions that a third-party parser raises on corrupt input to `LoamlightError`."""
    try:
        yield
    except (LoamlightError, MemoryError):
        raise
    except Exception as error:
        raise LoamlightError(f"The {format_name} file is damaged ({str(error)[:100]}). Export it again.") from error


def build_scan(
    name: str, axis_values: ArrayLike, values: ArrayLike, axis_unit: AxisUnit, quantity: Quantity | None
) -> Scan:
    """Build a scan on a grid in nm. Raises ValueError if `axis_values` are invalid or do not match `values`."""
    axis_array = np.asarray(axis_values, np.float64)
    spectrum = to_float32_array(np.asarray(values))
    if axis_array.shape != spectrum.shape:
        raise ValueError(f"its axis has shape {axis_array.shape} and its values have shape {spectrum.shape}")
    if axis_array.size < MIN_BAND_COUNT:
        raise ValueError(f"it has {axis_array.size} bands, and the minimum is {MIN_BAND_COUNT}")
    if not (np.isfinite(axis_array) & (axis_array > 0)).all():
        raise ValueError("its axis values are not all finite and positive")
    grid, spectrum = convert_to_wavelength_grid(axis_array.tolist(), spectrum, axis_unit)
    return Scan(name, grid, spectrum, quantity=quantity)


def parse_axis_unit(unit_name: str) -> AxisUnit:
    """Parse a unit name such as 'NANOMETERS' or '1/CM'. Raises `LoamlightError` for an unsupported unit."""
    normalized_name = unit_name.strip().lower()
    for axis_unit, prefixes in _PREFIXES_BY_AXIS_UNIT.items():
        if normalized_name.startswith(prefixes):
            return axis_unit
    raise LoamlightError(
        f"The file's axis unit is {unit_name[:40] or 'not stated'}. It must be nm, micrometres or 1/cm."
    )
