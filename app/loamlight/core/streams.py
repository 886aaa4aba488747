"""Access to file content as bytes or as a stream. Large files are streamed to bound memory use."""

import io
from functools import partial
from itertools import chain, filterfalse
from typing import IO

FileContent = bytes | IO[bytes]

_COUNT_CHUNK_BYTES = 2**18
_SAMPLE_BLOCK_BYTES = 2**22


def to_rewound_stream(content: FileContent) -> IO[bytes]:
    """Return `content` as a stream positioned at offset 0."""
    if isinstance(content, bytes):
        return io.BytesIO(content)
    content.seek(0)
    return content


def read_head(content: FileContent, size_bytes: int) -> bytes:
    """Return at most `size_bytes` bytes from the start of `content`."""
    return content[:size_bytes] if isinstance(content, bytes) else to_rewound_stream(content).read(size_bytes)


def get_size_bytes(content: FileContent) -> int:
    """Return the size of `content`. A stream is left positioned at its end."""
    return len(content) if isinstance(content, bytes) else content.seek(0, io.SEEK_END)


def read_non_ascii_sample(content: FileContent) -> bytes:
    """Return at most 8 MiB that include the first non-ASCII byte, or the start of an ASCII file.

    An upload can be 1 GiB, and an encoding detector holds several copies of its input.
    """
    read_block = partial(to_rewound_stream(content).read, _SAMPLE_BLOCK_BYTES)
    first_block = read_block()
    non_ascii_blocks = filterfalse(bytes.isascii, chain([first_block], iter(read_block, b"")))
    sample = next(non_ascii_blocks, first_block) + read_block()
    if len(sample) < 2 * _SAMPLE_BLOCK_BYTES:
        return sample
    # Truncate at a line end to avoid splitting a character, and at an even offset for UTF-16.
    end_offset = (sample.rfind(b"\n") + 1) // 2 * 2
    return sample[:end_offset] if end_offset else sample


def count_matching_bytes(data: bytes, byte_values: bytes) -> int:
    """Count the bytes of `data` that equal any of `byte_values`.

    This uses NumPy because `bytes.count` takes longer on a large JSON body than parsing its numbers does.
    """
    # Imported lazily, so that the sandbox worker that parses a workbook starts without NumPy.
    import numpy as np

    array = np.frombuffer(data, np.uint8)
    chunks = (array[start : start + _COUNT_CHUNK_BYTES] for start in range(0, len(array), _COUNT_CHUNK_BYTES))
    return sum(int(np.count_nonzero(chunk == byte_value)) for chunk in chunks for byte_value in byte_values)
