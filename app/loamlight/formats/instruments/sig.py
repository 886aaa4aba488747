"""Reader for Spectra Vista (SVC) `.sig` files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import pairwise

import numpy as np

from loamlight.core.arrays import BoolArray, Float64Array
from loamlight.core.errors import LoamlightError
from loamlight.core.messages import create_message
from loamlight.formats.instruments.numeric_block import parse_spectrum_columns
from loamlight.spectra.grid import get_band_order
from loamlight.spectra.scan import Scan

# The columns are the wavelength, the reference signal, the target signal and the reflectance in percent.
_COLUMN_COUNT = 4
_REFLECTANCE_COLUMN = 3
_MAX_SPLICE_COUNT = 2
# The format depends on the computer's locale. With slashes and a 24-hour clock, the day and month are ambiguous.
_TIME_FORMATS = (
    "%m/%d/%Y %I:%M:%S%p",
    "%d.%m.%Y %H:%M:%S",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %H:%M:%S",
    "%Y/%m/%d %H:%M:%S",
    "%Y-%m-%d %H:%M:%S",
)


def matches_format(head: str) -> bool:
    """Return whether `head` starts with the Spectra Vista signature line."""
    return "Spectra Vista SIG Data" in head[:256]


def read_scans(file_name: str, text_lines: Iterator[str]) -> list[Scan]:
    """Read the file's single scan, and remove the overlaps between its detectors."""
    lines = list(map(str.strip, text_lines))
    header_end = next((index for index, line in enumerate(lines) if re.fullmatch(r"data\s*=", line)), None)
    if header_end is None:
        raise LoamlightError("The .sig file is truncated: it has no data. Copy it from the instrument again.")
    header = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines[:header_end])}
    wavelengths_nm, values = parse_spectrum_columns(
        lines[header_end + 1 :],
        first_line_number=header_end + 2,
        column_count=_COLUMN_COUNT,
        value_column=_REFLECTANCE_COLUMN,
    )
    band_mask, splices_nm = _resolve_detector_overlaps(wavelengths_nm)
    if not splices_nm and (splice_match := re.search(r"Remove @ (\d+),\s*(\d+)", header.get("factors", ""))):
        splices_nm = tuple(map(float, splice_match.groups()))
    band_order = get_band_order(wavelengths_nm[band_mask])
    scan = Scan(
        file_name,
        band_order.grid,
        band_order.reorder_values(values[band_mask]),
        quantity="percent",
        is_quantity_certain=True,
        splices_nm=splices_nm,
    )
    serial_match = re.search(r":\s*(\w+)", header.get("instrument", ""))
    scan.instrument_serial = serial_match[1] if serial_match else None
    reference_text, _, target_text = header.get("time", "").partition(",")
    reference_times = _parse_candidate_timestamps(reference_text)
    target_times = _parse_candidate_timestamps(target_text)
    scan.white_reference_at = reference_times[0] if len(reference_times) == 1 else None
    scan.scanned_at = target_times[0] if len(target_times) == 1 else None
    if len(target_times) > 1:
        dates = " or ".join(timestamp[:10] for timestamp in target_times)
        scan.notes.append(create_message("time_unclear", f"The file's date could be {dates}, so it is not used."))
    return [scan]


def _resolve_detector_overlaps(wavelengths_nm: Float64Array) -> tuple[BoolArray, tuple[float, ...]]:
    """Return the mask of the bands to retain, and the splice wavelengths.

    A decrease in wavelength marks the start of the next detector. The splice is the midpoint of the overlap.
    """
    detector_starts = (np.flatnonzero(np.diff(wavelengths_nm) < 0) + 1).tolist()
    splices_nm = [float(wavelengths_nm[start - 1 : start + 1].mean()) for start in detector_starts]
    if len(splices_nm) > _MAX_SPLICE_COUNT or splices_nm != sorted(splices_nm):
        raise LoamlightError("The .sig file's wavelengths are out of order. Copy it from the instrument again.")
    band_mask = np.ones(len(wavelengths_nm), dtype=bool)
    index_ranges = pairwise([0, *detector_starts, None])
    wavelength_ranges = pairwise([0, *splices_nm, np.inf])
    for (start, end), (lower_nm, upper_nm) in zip(index_ranges, wavelength_ranges, strict=True):
        band_mask[start:end] = (wavelengths_nm[start:end] > lower_nm) & (wavelengths_nm[start:end] <= upper_nm)
    return band_mask, tuple(splices_nm)


def _parse_candidate_timestamps(text: str) -> list[str]:
    """Return the distinct interpretations of `text` under `_TIME_FORMATS`, sorted, in ISO 8601."""
    normalized_text = re.sub(r"\s+(?=[AP]M$)", "", text.strip().upper())
    timestamps = set()
    for time_format in _TIME_FORMATS:
        with suppress(ValueError):
            timestamps.add(datetime.strptime(normalized_text, time_format).isoformat())
    return sorted(timestamps)
