"""Detection of Galactic SPC files, which are rejected: the only maintained reader would add a dependency on pandas."""

import math
import struct

from loamlight.core.errors import LoamlightError
from loamlight.spectra.scan import Scan

_MIN_HEADER_BYTES = 256
_TECHNIQUE_CODE_OFFSET = 2
_MAX_TECHNIQUE_CODE = 14
_MAX_AXIS_VALUE = 1e9
# The layout of the header's point count, first x and last x, by version byte. "M" is the old DOS format.
_AXIS_FIELDS = {b"K": struct.Struct("<4xIdd"), b"L": struct.Struct(">4xIdd"), b"M": struct.Struct("<4xfff")}
_MULTIFILE_FLAG = 0x04
# These flags describe the z values of subfiles, so they are valid only with `_MULTIFILE_FLAG`.
_Z_ORDER_FLAGS = 0x18


def matches_format(data: bytes) -> bool:
    """Return whether `data` starts with a consistent SPC header.

    The format has no magic number, and its version byte alone also matches a zip ("PK"), a bitmap or a TIFF.
    """
    version = data[1:2]
    if len(data) <= _MIN_HEADER_BYTES or version not in _AXIS_FIELDS or b"\0\0\0\0" not in data[:_MIN_HEADER_BYTES]:
        return False
    flags = data[0]
    if flags & _Z_ORDER_FLAGS and not flags & _MULTIFILE_FLAG:
        return False
    point_count, first_x, last_x = _AXIS_FIELDS[version].unpack_from(data)
    has_valid_axis = all(math.isfinite(value) and abs(value) < _MAX_AXIS_VALUE for value in (first_x, last_x))
    if version == b"M":
        return has_valid_axis and 1 <= point_count <= len(data) and point_count.is_integer()
    return has_valid_axis and point_count <= len(data) and data[_TECHNIQUE_CODE_OFFSET] <= _MAX_TECHNIQUE_CODE


def read_scans(_file_name: str, _data: bytes) -> list[Scan]:
    """Reject the file with an error that names its format."""
    raise LoamlightError("This is a Galactic SPC file, which Loamlight does not read. Export it as JCAMP-DX or CSV.")
