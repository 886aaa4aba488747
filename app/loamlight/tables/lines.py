"""Reading the lines of a text file in bounded chunks."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from loamlight.core.errors import LoamlightError
from loamlight.core.streams import FileContent, get_size_bytes
from loamlight.tables.text import open_text

_MAX_LINE_CHARACTERS = 2**22
_CHUNK_CHARACTERS = 2**18


class DecodedText(NamedTuple):
    """A text file that is decoded lazily."""

    head: str
    """The first chunk, for format detection."""
    lines: Iterator[str]
    """All lines, including those of `head`."""
    encoding: str
    size_bytes: int

    @property
    def full_text(self) -> str | None:
        """The entire text if it fits in the first chunk, otherwise None."""
        return self.head if self.size_bytes <= _CHUNK_CHARACTERS else None


def read_text_lines(content: FileContent, encoding: str | None = None) -> DecodedText:
    """Decode the first chunk of `content` now, and the other chunks as their lines are consumed."""
    size_bytes = get_size_bytes(content)
    stream = open_text(content, encoding)
    chunks = _iter_line_chunks(stream)
    head = next(chunks, "")
    lines = chain.from_iterable(map(io.StringIO, chain([head], chunks)))
    return DecodedText(head, lines, stream.encoding, size_bytes)


def _iter_line_chunks(stream: io.TextIOWrapper) -> Iterator[str]:
    """Yield chunks of complete lines. Reading by line is slow for files with one line per band."""
    while True:
        try:
            chunk = stream.read(_CHUNK_CHARACTERS)
            line_remainder = stream.readline(_MAX_LINE_CHARACTERS)
        except UnicodeError:
            raise LoamlightError(
                f"The file starts as {stream.encoding} text, but later bytes are invalid in that encoding. "
                "Save it again."
            ) from None
        if not chunk:
            return
        if len(line_remainder) == _MAX_LINE_CHARACTERS:
            raise LoamlightError(
                f"The file has a line of over {_MAX_LINE_CHARACTERS:,} characters, so it is not a table."
            )
        # ViewSpec pads header fields with NULs, and concatenated files contain byte order marks after the start.
        yield (chunk + line_remainder).replace("\0", "").replace("\ufeff", "")
