"""Reader for ASD FieldSpec, LabSpec and TerraSpec binary files."""

import math
import struct
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from loamlight.core.arrays import Float32Array, to_float32_array
from loamlight.core.errors import LoamlightError
from loamlight.core.messages import create_message
from loamlight.spectra.grid import create_uniform_grid
from loamlight.spectra.scan import Scan

ASD_HEADER_BYTES = 484
# The header starts with a magic number that identifies the file version.
MAGIC_BYTES = 3

# Byte offsets of the header fields, which are little-endian.
COMMENT_OFFSET = 3  # char[157]
SAVE_TIME_OFFSET = 160  # int16[9], a C `struct tm`
DATA_TYPE_OFFSET = 186  # uint8
WHITE_REFERENCE_TIME_OFFSET = 187  # int32, Unix time in seconds
FIRST_WAVELENGTH_OFFSET = 191  # float32, nm
WAVELENGTH_STEP_OFFSET = 195  # float32, nm
VALUE_FORMAT_OFFSET = 199  # uint8
BAND_COUNT_OFFSET = 204  # uint16
SERIAL_NUMBER_OFFSET = 400  # uint16
ALARM_FLAGS_OFFSET = 422  # uint8, saturation and cooler alarms
SPLICE_WAVELENGTHS_OFFSET = 444  # float32[2], nm

# Follows the spectrum: the white reference flag, two dates, and the length of the description that comes next.
REFERENCE_HEADER = struct.Struct("<H16xH")

VERSION_1_MAGIC = b"ASD"
_SUPPORTED_VERSIONS = (VERSION_1_MAGIC, b"as6", b"as7", b"as8")
# The reader has not been tested on files of these versions.
_UNSUPPORTED_VERSIONS = (b"as2", b"as3", b"as4", b"as5")

RAW_DATA_TYPE = 0
REFLECTANCE_DATA_TYPE = 1
_UNSUPPORTED_DATA_TYPE_NAMES = {
    2: "radiance",
    3: "unitless values",
    4: "irradiance",
    5: "a quality index",
    6: "transmittance",
    8: "absorbance",
}

FLOAT32_VALUE_FORMAT = 0
INTEGER_VALUE_FORMAT = 1
FLOAT64_VALUE_FORMAT = 2
_DTYPE_BY_VALUE_FORMAT: dict[int, np.dtype[np.floating]] = {
    FLOAT32_VALUE_FORMAT: np.dtype("<f4"),
    FLOAT64_VALUE_FORMAT: np.dtype("<f8"),
}

_MIN_STEP_NM = 0.01


def matches_format(data: bytes) -> bool:
    """Return whether `data` is binary and starts with an ASD magic number."""
    # A text table can also start with "ASD". A binary header contains NUL bytes, unless it is truncated before them.
    is_binary = b"\0" in data[:ASD_HEADER_BYTES] or (len(data) < ASD_HEADER_BYTES and b"\n" not in data)
    return data[:MAGIC_BYTES] in _SUPPORTED_VERSIONS + _UNSUPPORTED_VERSIONS and is_binary


def read_scans(file_name: str, data: bytes) -> list[Scan]:
    """Read the file's single scan, which is rejected as `not_reflectance` if it holds another quantity."""
    _require_length(data, ASD_HEADER_BYTES, "header")
    version = data[:MAGIC_BYTES]
    if version in _UNSUPPORTED_VERSIONS:
        raise LoamlightError(
            f"ASD file version {version.decode()} is not supported. Export its reflectance as text with ViewSpec."
        )
    (serial_number,) = struct.unpack_from("<H", data, SERIAL_NUMBER_OFFSET)
    scan = Scan(
        file_name,
        instrument_serial=str(serial_number) if serial_number else None,
        scanned_at=_read_save_time(data),
        white_reference_at=_read_white_reference_time(data),
    )
    data_type = data[DATA_TYPE_OFFSET]
    if data_type not in (RAW_DATA_TYPE, REFLECTANCE_DATA_TYPE):
        type_name = _UNSUPPORTED_DATA_TYPE_NAMES.get(data_type, f"data of unknown type {data_type}")
        scan.error = create_message("not_reflectance", f"The file holds {type_name}. Scan in reflectance mode.")
        return [scan]
    dtype = _read_value_dtype(data)
    first_nm, step_nm, band_count = _read_grid_parameters(data)
    scan.values = _read_reflectance(data, dtype, band_count)
    if scan.values is None:
        text = "The file holds raw counts with no white reference. Take a white reference, then scan again."
        scan.error = create_message("not_reflectance", text)
        return [scan]
    scan.grid = grid = create_uniform_grid(first_nm, step_nm, band_count)
    scan.quantity = "reflectance"
    scan.is_quantity_certain = True
    splices_nm = struct.unpack_from("<ff", data, SPLICE_WAVELENGTHS_OFFSET)
    scan.splices_nm = tuple(splice_nm for splice_nm in splices_nm if first_nm < splice_nm < grid.last_nm) or None
    if alarm_flags := data[ALARM_FLAGS_OFFSET]:
        text = f"The instrument flagged saturation or a cooler alarm (code {alarm_flags}). Optimise it and scan again."
        scan.notes.append(create_message("instrument_alarm", text))
    return [scan]


def _read_value_dtype(data: bytes) -> np.dtype[np.floating]:
    value_format = data[VALUE_FORMAT_OFFSET]
    if value_format in _DTYPE_BY_VALUE_FORMAT:
        return _DTYPE_BY_VALUE_FORMAT[value_format]
    is_integer = value_format == INTEGER_VALUE_FORMAT
    format_name = "integer values" if is_integer else f"values of unknown format {value_format}"
    raise LoamlightError(
        f"ASD files with {format_name} are not supported. Export the reflectance as text with ViewSpec."
    )


def _read_grid_parameters(data: bytes) -> tuple[float, float, int]:
    """Read and validate `(first_nm, step_nm, band_count)`."""
    (first_nm,) = struct.unpack_from("<f", data, FIRST_WAVELENGTH_OFFSET)
    (step_nm,) = struct.unpack_from("<f", data, WAVELENGTH_STEP_OFFSET)
    (band_count,) = struct.unpack_from("<H", data, BAND_COUNT_OFFSET)
    if band_count < 2 or not (0 < first_nm < math.inf and _MIN_STEP_NM < step_nm < math.inf):
        raise LoamlightError(
            f"The header is damaged: it gives {band_count} bands from {first_nm:g} nm in steps of {step_nm:g}. "
            "Copy the file from the instrument again."
        )
    return first_nm, step_nm, band_count


def _read_reflectance(data: bytes, dtype: np.dtype[np.floating], band_count: int) -> Float32Array | None:
    """Return the reflectance, or None if the file has raw counts without a white reference.

    From version 6, a file stores the target's counts and then the white reference's, even if its type is reflectance.
    """
    target_values = _read_values(data, ASD_HEADER_BYTES, dtype, band_count, "spectrum")
    if data[:MAGIC_BYTES] == VERSION_1_MAGIC:
        return to_float32_array(target_values) if data[DATA_TYPE_OFFSET] == REFLECTANCE_DATA_TYPE else None
    reference_header_offset = ASD_HEADER_BYTES + band_count * dtype.itemsize
    description_offset = reference_header_offset + REFERENCE_HEADER.size
    _require_length(data, description_offset, "white reference")
    has_reference, description_bytes = REFERENCE_HEADER.unpack_from(data, reference_header_offset)
    if not has_reference:
        return None
    reference_values = _read_values(data, description_offset + description_bytes, dtype, band_count, "white reference")
    with np.errstate(all="ignore"):
        return to_float32_array(target_values / reference_values)


def _read_values(
    data: bytes, offset: int, dtype: np.dtype[np.floating], band_count: int, section_name: str
) -> NDArray[np.floating]:
    _require_length(data, offset + band_count * dtype.itemsize, section_name)
    return np.frombuffer(data, dtype, band_count, offset)


def _require_length(data: bytes, min_bytes: int, section_name: str) -> None:
    if len(data) < min_bytes:
        raise LoamlightError(
            f"The ASD file is truncated: it has {len(data):,} bytes and its {section_name} ends at {min_bytes:,}. "
            "Copy it from the instrument again."
        )


def _read_save_time(data: bytes) -> str | None:
    second, minute, hour, day, month_index, years_since_1900 = struct.unpack_from("<6h", data, SAVE_TIME_OFFSET)
    try:
        return datetime(years_since_1900 + 1900, month_index + 1, day, hour, minute, second).isoformat()
    except ValueError:
        return None


def _read_white_reference_time(data: bytes) -> str | None:
    (unix_seconds,) = struct.unpack_from("<i", data, WHITE_REFERENCE_TIME_OFFSET)
    return datetime.fromtimestamp(unix_seconds, UTC).isoformat() if unix_seconds > 0 else None
