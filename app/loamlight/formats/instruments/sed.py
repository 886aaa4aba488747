"""Reader for Spectral Evolution `.sed` files."""

import re
from collections.abc import Iterator
from datetime import datetime

from loamlight.core.errors import LoamlightError
from loamlight.core.messages import create_message
from loamlight.formats.instruments.numeric_block import parse_spectrum_columns
from loamlight.spectra.grid import get_band_order
from loamlight.spectra.scan import Scan

_DATA_SECTION_PATTERN = re.compile(r"^Data:\s*^\s*(Chan\S*\s+)?Wvl", re.MULTILINE)
_MAX_HEADER_CHARACTERS = 8192
_REFLECTANCE_COLUMN_PREFIXES = ("Reflect", "Tgt./Ref")
# The Date and Time fields each list the white reference's value, then the target's.
_REFERENCE_INDEX = 0
_TARGET_INDEX = 1


def matches_format(head: str) -> bool:
    """Return whether `head` has a 'Data:' line followed by a wavelength column header."""
    return bool(_DATA_SECTION_PATTERN.search(head[:_MAX_HEADER_CHARACTERS]))


def read_scans(file_name: str, text_lines: Iterator[str]) -> list[Scan]:
    """Read the file's single scan, which is rejected as `not_reflectance` if it has no reflectance column."""
    lines = list(map(str.strip, text_lines))
    header_end = next((index for index, line in enumerate(lines) if re.match(r"(Chan\S*\s+)?Wvl", line)), None)
    if header_end is None:
        raise LoamlightError("The .sed file has no column headers. Copy it from the instrument again.")
    header = {key: value.strip() for key, _, value in (line.partition(":") for line in lines[:header_end])}
    serial_match = re.search(r"SN(\w+)", header.get("Instrument", ""))
    scan = Scan(file_name, instrument_serial=serial_match[1] if serial_match else None)
    scan.white_reference_at = _parse_timestamp(header, _REFERENCE_INDEX)
    scan.scanned_at = _parse_timestamp(header, _TARGET_INDEX)
    column_names = re.split(r"\s*\t\s*|\s{2,}", lines[header_end])
    data_lines = lines[header_end + 1 :]
    if not column_names[0].startswith("Wvl"):
        # Drop the leading column of channel numbers.
        column_names = column_names[1:]
        data_lines = [line.split(maxsplit=1)[-1] if line else "" for line in data_lines]
    value_column = next(
        (column for column, name in enumerate(column_names) if name.startswith(_REFLECTANCE_COLUMN_PREFIXES)), None
    )
    if value_column is None:
        text = f"The file holds no reflectance, only {', '.join(column_names[1:])[:200]}. Scan in reflectance mode."
        scan.error = create_message("not_reflectance", text)
        return [scan]
    wavelengths_nm, values = parse_spectrum_columns(
        data_lines, first_line_number=header_end + 2, column_count=len(column_names), value_column=value_column
    )
    band_order = get_band_order(wavelengths_nm)
    scan.grid = band_order.grid
    scan.values = band_order.reorder_values(values)
    scan.quantity = "percent" if "%" in column_names[value_column] else "reflectance"
    scan.is_quantity_certain = True
    # The instrument blends the overlaps of its detectors, so there are no splices.
    scan.splices_nm = ()
    return [scan]


def _parse_timestamp(header: dict[str, str], index: int) -> str | None:
    """Return entry `index` of the Date and Time fields in ISO 8601, or None if it is missing or invalid."""
    try:
        date, time = (header[key].split(",")[index].strip() for key in ("Date", "Time"))
        return datetime.strptime(f"{date} {time[:8]}", "%m/%d/%Y %H:%M:%S").isoformat()
    except (KeyError, IndexError, ValueError):
        return None
