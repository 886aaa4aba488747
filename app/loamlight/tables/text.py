"""Decoding bytes to text. All text formats use this module, and none decodes its own input."""

import io

from charset_normalizer import from_bytes

from loamlight.core.errors import LoamlightError
from loamlight.core.streams import FileContent, read_non_ascii_sample, to_rewound_stream

# The encodings that Windows and spreadsheets write, in order of precedence. Other encodings are rarely valid UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def open_text(content: FileContent, encoding: str | None = None) -> io.TextIOWrapper:
    """Open `content` as a text stream in `encoding`, or else in the encoding that charset-normalizer detects."""
    candidates = [encoding] if encoding else _ENCODINGS
    sample = read_non_ascii_sample(content)
    matches = from_bytes(
        sample, steps=1, chunk_size=64, threshold=10, cp_isolation=candidates, preemptive_behaviour=False
    )
    if not (match := min(matches, key=lambda match: match.encoding != "utf_8", default=None)):
        raise LoamlightError(
            f"The file is neither {encoding or 'UTF or Western'} text nor a format that Loamlight reads."
        )
    return io.TextIOWrapper(to_rewound_stream(content), match.encoding)
