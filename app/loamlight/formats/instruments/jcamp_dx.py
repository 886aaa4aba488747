"""Reader for JCAMP-DX files, using the jcamp package."""

import io
import re
from collections.abc import Iterator

from loamlight.core.errors import LoamlightError
from loamlight.core.sandbox import run_in_sandbox
from loamlight.formats.instruments.third_party import build_scan, parse_axis_unit, translate_parser_errors
from loamlight.spectra.scan import Quantity, Scan, create_rejected_scan

# Keys are substrings of ##YUNITS. Reflectance may be a fraction or a percentage, which is inferred from the values.
_QUANTITY_BY_UNIT_KEYWORD: dict[str, Quantity | None] = {
    "absorbance": "absorbance",
    "log": "absorbance",
    "kubelka": "kubelka-munk",
    "refl": None,
}


def matches_format(head: str) -> bool:
    """Return whether `head` starts with ##TITLE and contains a ##JCAMP label."""
    return head.lstrip().upper().startswith("##TITLE") and bool(re.search(r"##JCAMP", head, re.IGNORECASE))


def read_scans(file_name: str, lines: Iterator[str]) -> list[Scan]:
    """Read one scan per data block, in the sandbox."""
    return list(run_in_sandbox(_parse_scans, "".join(lines).encode(), file_name))


def _parse_scans(utf8_data: bytes, file_name: str) -> list[Scan]:
    import jcamp

    scans = []
    with translate_parser_errors("JCAMP-DX"):
        document = jcamp.read(io.BytesIO(utf8_data))
        blocks = document.get("children") or [document]
        for block_number, block in enumerate(blocks, 1):
            name = file_name if len(blocks) == 1 else str(block.get("title") or f"{file_name} {block_number}")
            unit = str(block.get("yunits", "")).lower()
            value_count = len(block["y"])
            declared_count = block.get("npoints", value_count)
            if value_count != declared_count:
                raise LoamlightError(
                    f"The JCAMP-DX file has {value_count} values, but its NPOINTS is {str(declared_count)[:40]}. "
                    "Export it again."
                )
            keyword = next((keyword for keyword in _QUANTITY_BY_UNIT_KEYWORD if keyword in unit), None)
            if keyword is None:
                text = f"The JCAMP-DX values are {unit[:40] or 'in no stated unit'}. Export reflectance or absorbance."
                scans.append(create_rejected_scan(name, "not_reflectance", text))
            else:
                axis_values = block["x"]
                axis_unit = parse_axis_unit(str(block.get("xunits", "")))
                scans.append(build_scan(name, axis_values, block["y"], axis_unit, _QUANTITY_BY_UNIT_KEYWORD[keyword]))
    return scans
