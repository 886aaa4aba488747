"""Reading scans from files.

A format is a module with `matches_format` and `read_scans`, registered in `BINARY_FORMATS` or `TEXT_FORMATS`. A file
that matches no format is parsed as a table.
"""

from collections.abc import Iterator
from typing import Protocol

from loamlight.core.errors import LimitExceededError, LoamlightError
from loamlight.core.streams import FileContent, read_head
from loamlight.formats.instruments import asd, envi, galactic, jcamp_dx, opus, sed, sig
from loamlight.formats.tabular import delimited_text, spreadsheet
from loamlight.formats.tabular.options import DEFAULT_TABLE_OPTIONS, TableOptions
from loamlight.spectra.scan import Scan, create_rejected_scan
from loamlight.tables.lines import read_text_lines
from loamlight.tables.rows import CellBudget


class BinaryFormat(Protocol):
    """A format module that reads bytes. `read_scans` raises `LoamlightError` for an unreadable file."""

    def matches_format(self, data: bytes, /) -> bool: ...

    def read_scans(self, file_name: str, data: bytes, /) -> list[Scan]: ...


class TextFormat(Protocol):
    """A format module that reads decoded text. `read_scans` raises `LoamlightError` for an unreadable file."""

    def matches_format(self, head: str, /) -> bool: ...

    def read_scans(self, file_name: str, lines: Iterator[str], /) -> list[Scan]: ...


BINARY_FORMATS: tuple[BinaryFormat, ...] = (asd, opus, galactic)
TEXT_FORMATS: tuple[TextFormat, ...] = (sed, sig, jcamp_dx, envi)

# Both limits are far above the size of any instrument's single-scan file.
_MAX_BINARY_FILE_BYTES = 2**26
_MAX_TEXT_FILE_BYTES = 2**23


def read_file(
    file_name: str,
    content: FileContent,
    options: TableOptions = DEFAULT_TABLE_OPTIONS,
    envi_header: bytes | None = None,
    budget: CellBudget | None = None,
) -> list[Scan]:
    """Read the scans in a file, detecting its format from `content` and not from the extension.

    An unreadable file produces one rejected scan. Raises `LimitExceededError` if the file exceeds a size limit.
    """
    budget = budget or CellBudget()
    try:
        if envi_header is None:
            scans = _detect_format_and_read(file_name, content, options, budget)
        else:
            scans = envi.read_library(content, envi_header, budget.limits)
    except LimitExceededError:
        raise
    except LoamlightError as error:
        scans = [create_rejected_scan(file_name, "unreadable", str(error))]
    for scan in scans:
        scan.file_name = file_name
    return scans


def _detect_format_and_read(
    file_name: str, content: FileContent, options: TableOptions, budget: CellBudget
) -> list[Scan]:
    data = read_head(content, _MAX_BINARY_FILE_BYTES)
    if not data:
        raise LoamlightError("The file is empty. Copy it from the instrument again.")
    for binary_format in BINARY_FORMATS:
        if binary_format.matches_format(data):
            return binary_format.read_scans(file_name, data)
    if spreadsheet.matches_format(data):
        return spreadsheet.read_scans(file_name, content, options, budget)
    if file_name.lower().endswith(".sli"):
        raise LoamlightError("This is an ENVI library. Give its .hdr file with it.")
    text = read_text_lines(content, options.encoding)
    for text_format in TEXT_FORMATS:
        if text_format.matches_format(text.head):
            if text.size_bytes > _MAX_TEXT_FILE_BYTES:
                raise LoamlightError(
                    f"The file has {text.size_bytes:,} bytes, over the limit of {_MAX_TEXT_FILE_BYTES:,} for an "
                    "instrument's text file. Split it."
                )
            return text_format.read_scans(file_name, text.lines)
    return delimited_text.read_scans(file_name, text, options, budget)
