"""Reader for ENVI spectral libraries, using Spectral Python. A library is NAME.sli, with NAME.hdr or NAME.sli.hdr."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from loamlight.core.errors import LoamlightError
from loamlight.core.limits import Limits
from loamlight.core.sandbox import run_in_sandbox
from loamlight.core.streams import FileContent
from loamlight.formats.instruments.third_party import build_scan, parse_axis_unit, translate_parser_errors
from loamlight.spectra.scan import Scan


def matches_format(head: str) -> bool:
    """Return whether `head` is the start of an ENVI header file."""
    return bool(re.match(r"ENVI\s*\n", head))


def read_scans(_file_name: str, _lines: Iterator[str]) -> list[Scan]:
    """Reject a header that has no matching library. `read_library` reads the pair."""
    raise LoamlightError("This is the header of an ENVI library. Give its .sli file with it.")


def match_library_headers(file_names: Iterable[str]) -> dict[str, str]:
    """Map each library's file name to its header's file name, matching case-insensitively."""
    names_by_lowercase = {file_name.lower(): file_name for file_name in file_names}
    return {
        file_name: names_by_lowercase[header_name]
        for lowercase_name, file_name in names_by_lowercase.items()
        if lowercase_name.endswith(".sli")
        for header_name in (f"{lowercase_name.removesuffix('.sli')}.hdr", f"{lowercase_name}.hdr")
        if header_name in names_by_lowercase
    }


def read_library(content: FileContent, header_data: bytes, limits: Limits) -> list[Scan]:
    """Read one scan per spectrum from the .sli `content` and the .hdr `header_data`, in the sandbox."""
    return list(run_in_sandbox(_parse_library, content, header_data, limits))


def _parse_library(data: bytes, header_data: bytes, limits: Limits) -> list[Scan]:
    from spectral.io import envi

    with tempfile.TemporaryDirectory() as directory, translate_parser_errors("ENVI"):
        header_path = Path(directory, "a.hdr")
        library_path = Path(directory, "a.sli")
        header_path.write_bytes(header_data)
        library_path.write_bytes(data)
        header = envi.read_envi_header(str(header_path))
        if "library" not in header.get("file type", "").lower():
            raise LoamlightError("The ENVI file is not a spectral library. Export the image's spectra as a library.")
        spectrum_count = int(header["lines"])
        limits.enforce("max_spectra", spectrum_count)
        limits.enforce("max_cells", spectrum_count * int(header["samples"]))
        if data_offset := int(header.get("header offset", 0)):
            library_path.write_bytes(data[data_offset:])
        library = envi.open(str(header_path), str(library_path))
        missing_value = float(header.get("data ignore value", "nan"))
        spectra = np.where(library.spectra == missing_value, np.nan, library.spectra)
        # `bbl` is the bad band list, in which 0 marks an invalid band.
        is_valid_band = np.array(header.get("bbl", 1), float) > 0
        scale_factor = float(header.get("reflectance scale factor", 1))
        spectra = np.where(is_valid_band, spectra, np.nan) / scale_factor
        axis_unit = parse_axis_unit(header.get("wavelength units", ""))
        return [
            build_scan(name, library.bands.centers, values, axis_unit, None)
            for name, values in zip(library.names, spectra, strict=True)
        ]
