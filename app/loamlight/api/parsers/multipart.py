"""A streaming multipart parser that spools all parts of an upload into a single temporary file."""

import asyncio
import io
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, TypeVar, get_origin

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from loamlight.api.dependencies import SettingsDep
from loamlight.api.parsers.json_body import to_request_validation_error
from loamlight.api.parsers.streaming import read_stream, stream_body_with_limit
from loamlight.core.errors import LimitExceededError, LoamlightError
from loamlight.core.limits import Limits
from loamlight.formats.batch_reader import InputFile

FormT = TypeVar("FormT", bound=BaseModel)

_MAX_FIELD_BYTES = 64 * 1024
_MAX_PART_HEADER_BYTES = 64 * 1024
_MAX_FIELD_COUNT = 1000
_MAX_FILE_NAME_LENGTH = 200
# Also the upload size above which the spool moves to disk. Idempotency digests depend on this value.
_CHUNK_BYTES = 2**20
_SPOOL_BUFFER_BYTES = 2**18


class _FileSlice(io.RawIOBase):
    """A read-only, seekable view of the byte range [`start`, `end`) of `file`."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file = file
        self._start = start
        self._size = end - start
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = (0, self._position, self._size)  # Indexed by SEEK_SET, SEEK_CUR and SEEK_END.
        self._position = max(0, origins[whence] + offset)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        remaining_bytes = max(0, self._size - self._position)
        self._file.seek(self._start + self._position)
        data = self._file.read(remaining_bytes if size is None or size < 0 else min(size, remaining_bytes))
        self._position += len(data)
        return data


class MultipartUpload:
    """The text fields and files of a multipart body. Each file is a slice of `spool`, valid until it is closed."""

    def __init__(self, spool: IO[bytes], file_field_names: Collection[str], limits: Limits) -> None:
        self.files_by_field: dict[str, list[InputFile]] = defaultdict(list)
        self.is_complete = False
        self.size_bytes = 0
        self._spool = spool
        self._file_field_names = file_field_names
        self._limits = limits
        self._text_fields: list[tuple[str, str]] = []
        self._part_headers = bytearray()
        self._part_offset = 0

    def parse_form(self, schema: type[FormT]) -> FormT:
        """Validate the text fields against `schema`.

        An empty scalar field counts as absent, because browsers and Swagger UI send unset inputs as empty strings.
        """
        values: dict[str, Any] = {}
        for name, value in self._text_fields:
            field = schema.model_fields.get(name)
            if field and get_origin(field.annotation) is list:
                values.setdefault(name, []).append(value)
            elif value:
                values[name] = value
        try:
            return schema.model_validate(values)
        except ValidationError as error:
            raise to_request_validation_error(error, "body") from None

    def get_required_files(self, field_name: str) -> list[InputFile]:
        """Return the files of `field_name`. Raise LoamlightError if there are none."""
        if not self.files_by_field[field_name]:
            raise LoamlightError(f"`{field_name}` is missing. Attach a file, as in curl -F {field_name}=@FILE.")
        return self.files_by_field[field_name]

    def read_required_file(self, field_name: str) -> bytes:
        """Read the file of `field_name`. Raise LoamlightError unless there is exactly one."""
        self.get_required_files(field_name)
        return self.read_optional_file(field_name) or b""

    def read_optional_file(self, field_name: str) -> bytes | None:
        """Read the file of `field_name`, or return None if there is none. Raise LoamlightError if there are several."""
        files = self.files_by_field[field_name]
        if len(files) > 1:
            raise LoamlightError(f"`{field_name}` takes one file.")
        return files[0].open().read() if files else None

    def get_file_name(self, field_name: str) -> str | None:
        """Return the name of the first file of `field_name`, truncated and without NUL characters, or None."""
        files = self.files_by_field[field_name]
        return files[0].name.replace("\0", "")[:_MAX_FILE_NAME_LENGTH] if files else None

    def iter_content_chunks(self) -> Iterator[bytes]:
        """Yield the fields, file names and file contents, without the multipart boundary, which differs on a retry."""
        yield repr(sorted(self._text_fields)).encode()
        for file in chain.from_iterable(self.files_by_field.values()):
            yield file.name.encode()
            yield from iter(partial(file.open().read, _CHUNK_BYTES), b"")

    def create_parser(self, boundary: bytes) -> MultipartParser:
        """Create a parser whose callbacks fill this upload."""
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._append_header_data,
                "on_header_value": self._append_header_data,
                "on_header_end": self._finish_header,
                "on_part_data": self._write_part_data,
                "on_part_end": self._finish_part,
                "on_end": self._mark_complete,
            },
        )

    def _append_header_data(self, data: bytes, start: int, end: int) -> None:
        self._part_headers += data[start:end]
        if len(self._part_headers) > _MAX_PART_HEADER_BYTES:
            raise LimitExceededError(f"A part's headers are over {_MAX_PART_HEADER_BYTES:,} bytes.")

    def _finish_header(self) -> None:
        self._part_headers.extend(b"\n")

    def _write_part_data(self, data: bytes, start: int, end: int) -> None:
        self.size_bytes += self._spool.write(memoryview(data)[start:end])

    def _finish_part(self) -> None:
        field_name, file_name = _parse_content_disposition(bytes(self._part_headers))
        start, end = self._part_offset, self.size_bytes
        self._part_headers = bytearray()
        self._part_offset = end
        if field_name in self._file_field_names:
            # Browsers send an unset file input as a part with no file name and no content.
            if file_name or end > start:
                files = self.files_by_field[field_name]
                open_file = partial(_FileSlice, self._spool, start, end)
                files.append(InputFile(file_name or f"file {len(files) + 1}", open_file))  # type: ignore[arg-type]
                self._limits.enforce("max_spectra", len(files))
        elif file_name:
            raise LoamlightError(
                f"A file was sent as `{field_name[:40]}`. Files go in {' or '.join(self._file_field_names)}."
            )
        elif end - start > _MAX_FIELD_BYTES or len(self._text_fields) >= _MAX_FIELD_COUNT:
            raise LimitExceededError(f"A form takes up to {_MAX_FIELD_COUNT:,} fields of {_MAX_FIELD_BYTES:,} bytes.")
        else:
            self._text_fields.append((field_name, _FileSlice(self._spool, start, end).read().decode(errors="replace")))

    def _mark_complete(self) -> None:
        self.is_complete = True


def _parse_content_disposition(part_headers: bytes) -> tuple[str, str]:
    """Return a part's field name and file name, each empty if absent.

    Each line of `part_headers` is a header's name directly followed by its value.
    """
    header_name = b"content-disposition"
    header_values = (
        line[len(header_name) :] for line in part_headers.split(b"\n") if line.lower().startswith(header_name)
    )
    _, options = parse_options_header(next(header_values, b""))
    return options.get(b"name", b"").decode(errors="replace"), options.get(b"filename", b"").decode(errors="replace")


def create_multipart_dependency(*file_field_names: str) -> Any:
    """Create a dependency that yields a `MultipartUpload` and closes its spool when the route function returns.

    The spool is an anonymous temporary file, so the operating system removes it even if the process is killed.
    """

    async def receive_upload(request: Request, limits: SettingsDep) -> AsyncIterator[MultipartUpload]:
        media_type, options = parse_options_header(request.headers.get("content-type"))
        if media_type.lower() != b"multipart/form-data" or not options.get(b"boundary"):
            field_name = file_field_names[0]
            raise LoamlightError(f"Send multipart/form-data with `{field_name}`, as in curl -F {field_name}=@FILE.")
        spool = tempfile.SpooledTemporaryFile(_CHUNK_BYTES, buffering=_SPOOL_BUFFER_BYTES)  # noqa: SIM115
        upload = MultipartUpload(spool, file_field_names, limits)
        try:
            try:
                parser = upload.create_parser(options[b"boundary"])
                await _feed_parser(parser, stream_body_with_limit(request, limits, "max_upload_bytes"))
            except FormParserError as error:
                raise LoamlightError(f"The multipart body is malformed: {error}") from None
            if not upload.is_complete:
                raise LoamlightError("The multipart body ends before its closing boundary. Send it again.")
            yield upload
        finally:
            if upload.size_bytes < _CHUNK_BYTES:
                spool.close()
            else:
                # Deleting a large file takes tenths of a second, so close it without delaying the response.
                asyncio.get_running_loop().run_in_executor(None, spool.close)

    return Depends(receive_upload, scope="function")


async def _feed_parser(parser: MultipartParser, stream: AsyncIterator[bytes]) -> None:
    """Write `stream` to `parser`. Each full chunk is parsed in a worker thread while the next one is received."""
    chunk = await read_stream(stream, _CHUNK_BYTES)
    while len(chunk) >= _CHUNK_BYTES:
        parse_future = asyncio.get_running_loop().run_in_executor(None, parser.write, chunk)
        try:
            chunk = await read_stream(stream, _CHUNK_BYTES)
        finally:
            await parse_future
    parser.write(chunk)
