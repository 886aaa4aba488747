"""Reading the files of one upload or command: extracting zips, skipping system files and enforcing limits."""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import IO

from loamlight.core.errors import LimitExceededError, LoamlightError
from loamlight.core.limits import Limits
from loamlight.core.messages import create_message
from loamlight.core.streams import get_size_bytes, read_head, to_rewound_stream
from loamlight.formats import read_file
from loamlight.formats.instruments import envi
from loamlight.formats.tabular.options import DEFAULT_TABLE_OPTIONS, TableOptions
from loamlight.spectra.scan import Quantity, Scan, create_rejected_scan
from loamlight.tables.rows import CellBudget
from loamlight.tables.workbooks import ZIP_ERRORS, ZIP_MAGIC

_SYSTEM_FILE_PATTERN = re.compile(
    r"(^|/)(__MACOSX/|\._|~\$|\.~lock|(\.DS_Store|Thumbs\.db|desktop\.ini)$)", re.IGNORECASE
)
# A zip with one of these members is an Excel or OpenDocument workbook.
_WORKBOOK_MEMBER_NAMES = {"[Content_Types].xml", "META-INF/manifest.xml"}
_SUPPORTED_COMPRESSION_TYPES = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_MAX_ZIP_DEPTH = 2
# A member's size is limited to `_COMPRESSION_RATIO_EXEMPT_BYTES` plus this multiple of its compressed size.
_MAX_COMPRESSION_RATIO = 500
_COMPRESSION_RATIO_EXEMPT_BYTES = 2**24
# Larger files are streamed.
_MAX_IN_MEMORY_BYTES = 2**24


@dataclass(frozen=True, slots=True)
class InputFile:
    """A named file that is opened on demand."""

    name: str
    open: Callable[[], IO[bytes]]
    envi_header: "InputFile | None" = None
    """The .hdr file, if this file is an ENVI library."""


def attach_envi_headers(files: Sequence[InputFile]) -> list[InputFile]:
    """Set `envi_header` on each ENVI library, and omit the attached headers from the returned list."""
    header_names = envi.match_library_headers(file.name for file in files)
    files_by_name = {file.name: file for file in files} if header_names else {}
    attached_names = set(header_names.values())
    return [
        replace(file, envi_header=files_by_name[header_names[file.name]]) if file.name in header_names else file
        for file in files
        if file.name not in attached_names
    ]


class ScanFileReader:
    """Reads the files of one upload sequentially, to bound memory use.

    Paths inside an archive are used only as scan names, and never as file system paths.
    """

    def __init__(
        self, limits: Limits, quantity: Quantity | None = None, options: TableOptions = DEFAULT_TABLE_OPTIONS
    ) -> None:
        self._limits = limits
        self._quantity = quantity
        self._options = options
        self._uncompressed_bytes = 0
        self._member_count = 0
        self._scan_count = 0
        self._file_names: set[str] = set()
        self._budget = CellBudget(limits)

    def iter_scans(
        self, files: Sequence[InputFile], track_progress: Callable[[Sequence[InputFile]], Iterable[InputFile]] = iter
    ) -> Iterator[Scan]:
        """Yield the scans in `files`, including a rejected scan for each unreadable file.

        Raises `LimitExceededError` if the upload exceeds a limit, and `LoamlightError` if it has no files to read.
        """
        for file in track_progress(attach_envi_headers(files)):
            for scan in self._iter_file_scans(file, depth=0):
                self._scan_count += 1
                band_count = len(scan.grid or ())
                self._limits.enforce("max_spectra", self._scan_count)
                self._limits.enforce("max_bands", band_count)
                self._budget.reserve_values(band_count)
                self._budget.reserve_cells([scan.name, *chain.from_iterable((scan.metadata or {}).items())])
                scan.apply_defaults(self._quantity)
                yield scan
        if not self._scan_count:
            raise LoamlightError("There is nothing to read: no files, or only system files such as Thumbs.db.")

    def _iter_file_scans(self, file: InputFile, depth: int) -> Iterator[Scan]:
        """Yield the scans in a file or zip. `depth` is the number of enclosing zips."""
        file_name = file.name.replace("\\", "/").replace("\0", "")
        if _SYSTEM_FILE_PATTERN.search(file_name):
            return
        with ExitStack() as stack:
            try:
                stream = stack.enter_context(file.open())
                if stream.read(4) in ZIP_MAGIC:
                    archive = self._open_archive(stream)
                    if _WORKBOOK_MEMBER_NAMES.isdisjoint(archive.namelist()):
                        yield from self._iter_archive_scans(file_name, archive, depth)
                        return
                size_bytes = get_size_bytes(stream)
                content = read_head(stream, size_bytes) if size_bytes <= _MAX_IN_MEMORY_BYTES else stream
                envi_header = None
                if file.envi_header:
                    envi_header = stack.enter_context(file.envi_header.open()).read(_MAX_IN_MEMORY_BYTES)
            except ZIP_ERRORS as error:
                reason = "it has a password" if "encrypted" in str(error) else str(error) or "it is truncated"
                text = f"The file cannot be opened or unpacked: {reason[:200]}. Save it again."
                yield create_rejected_scan(file_name, "unreadable", text)
                return
            scans = read_file(file_name, content, self._options, envi_header, CellBudget(self._limits))
        if file_name in self._file_names:
            text = "An earlier file has the same name. Both are processed."
            for scan in scans:
                scan.notes.append(create_message("duplicate_name", text))
        self._file_names.add(file_name)
        yield from scans

    def _open_archive(self, stream: IO[bytes]) -> zipfile.ZipFile:
        """Open a zip and enforce the limits on its declared sizes, which `zipfile` never reads beyond."""
        archive = zipfile.ZipFile(stream)
        self._uncompressed_bytes += sum(member.file_size for member in archive.infolist())
        self._limits.enforce("max_upload_bytes", self._uncompressed_bytes)
        for member in archive.infolist():
            if member.file_size > _COMPRESSION_RATIO_EXEMPT_BYTES + _MAX_COMPRESSION_RATIO * member.compress_size:
                raise LimitExceededError(
                    f"A file in the zip unpacks to over {_MAX_COMPRESSION_RATIO} times its size, from "
                    f"{member.compress_size:,} to {member.file_size:,} bytes. Remove it from the zip."
                )
        return archive

    def _iter_archive_scans(self, archive_name: str, archive: zipfile.ZipFile, depth: int) -> Iterator[Scan]:
        members = [
            member
            for member in archive.infolist()
            if not member.filename.endswith(("/", "\\")) and not _SYSTEM_FILE_PATTERN.search(member.filename)
        ]
        self._member_count += len(members)
        self._limits.enforce("max_spectra", self._member_count)
        if not members:
            yield create_rejected_scan(archive_name, "unreadable", "The zip contains no files. Create it again.")
            return
        if depth >= _MAX_ZIP_DEPTH:
            text = f"Zips are nested more than {_MAX_ZIP_DEPTH} levels deep. Unpack this one."
            yield create_rejected_scan(archive_name, "unreadable", text)
            return
        unsupported_names = {
            member.filename for member in members if member.compress_type not in _SUPPORTED_COMPRESSION_TYPES
        }
        files = [InputFile(member.filename, partial(_open_member, archive, member)) for member in members]
        if not unsupported_names:
            files = attach_envi_headers(files)
        for file in sorted(files, key=lambda file: make_natural_sort_key(file.name)):
            if file.name in unsupported_names:
                text = "The zip uses an unsupported compression method. Create it again with Deflate compression."
                yield create_rejected_scan(file.name, "unreadable", text)
            else:
                yield from self._iter_file_scans(file, depth + 1)


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Extract `member` to memory, or to a temporary file if it exceeds `_MAX_IN_MEMORY_BYTES`."""
    with archive.open(member) as stream:
        if member.file_size <= _MAX_IN_MEMORY_BYTES:
            # An unbounded read would decompress the entire member before truncating it to the declared size.
            return io.BytesIO(stream.read(member.file_size + 1))
        temporary_file = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(stream, temporary_file)
        return to_rewound_stream(temporary_file)


def make_natural_sort_key(name: str) -> list[tuple[str, int]]:
    """Return a case-insensitive key that sorts 'scan2' before 'scan10'."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,18})", name.lower())]
