"""Reader for Bruker OPUS files, using the brukeropus package."""

import tempfile
from pathlib import Path

from loamlight.core.errors import LoamlightError
from loamlight.core.sandbox import run_in_sandbox
from loamlight.formats.instruments.third_party import build_scan, translate_parser_errors
from loamlight.spectra.scan import AxisUnit, Quantity, Scan

_OPUS_MAGIC = b"\x0a\x0a\xfe\xfe"
# In order of precedence.
_QUANTITY_BY_BLOCK_KEY: dict[str, Quantity] = {
    "a": "absorbance",
    "r": "reflectance",
    "logr": "absorbance",
    "km": "kubelka-munk",
}
_AXIS_UNIT_BY_CODE: dict[str, AxisUnit] = {"WN": "cm-1", "MI": "um"}


def matches_format(data: bytes) -> bool:
    """Return whether `data` starts with the OPUS magic number."""
    return data.startswith(_OPUS_MAGIC)


def read_scans(file_name: str, data: bytes) -> list[Scan]:
    """Read the file's absorbance, reflectance or Kubelka-Munk spectrum as one scan, in the sandbox."""
    return list(run_in_sandbox(_parse_scans, data, file_name))


def _parse_scans(data: bytes, file_name: str) -> list[Scan]:
    from brukeropus import read_opus

    with tempfile.TemporaryDirectory() as directory, translate_parser_errors("Bruker OPUS"):
        path = Path(directory, "scan.0")
        path.write_bytes(data)
        file = read_opus(path)
        block_key = next((key for key in _QUANTITY_BY_BLOCK_KEY if key in file.data_keys), None)
        if not block_key or (block := getattr(file, block_key)).params.dxu not in _AXIS_UNIT_BY_CODE:
            raise LoamlightError(
                "The Bruker OPUS file has no absorbance or reflectance spectrum. Measure a background first."
            )
        axis_unit = _AXIS_UNIT_BY_CODE[block.params.dxu]
        scan = build_scan(file_name, block.x, block.y, axis_unit, _QUANTITY_BY_BLOCK_KEY[block_key])
        # These instruments have one detector, so there are no splices.
        scan.splices_nm = ()
        scan.is_quantity_certain = True
        scan.instrument_serial = str(file.params.srn) if "srn" in file.params.keys() else None  # noqa: SIM118
        scan.scanned_at = block.datetime.isoformat(timespec="seconds") if block.datetime else None
    return [scan]
