"""Parsing CSV, TSV and other delimited text into rows of cells."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from loamlight.core.errors import LoamlightError
from loamlight.tables.cells import Cell

# The space has a low weight, so that it is selected only if no other delimiter fits.
_DELIMITER_WEIGHTS = {"\t": 1, ";": 1, "|": 1, ",": 0.9, " ": 0.3}
# The delimiter is detected from the initial lines, and from extra lines up to a line and a character limit.
_INITIAL_SAMPLE_LINES = 8
_MAX_EXTRA_SAMPLE_LINES = 120
_MAX_EXTRA_SAMPLE_CHARACTERS = 200_000


def parse_delimited_rows(lines: Iterator[str]) -> tuple[str, Iterator[list[Cell]]]:
    """Detect the delimiter from the first `lines`, and return it with an iterator over all rows."""
    sample_lines = list(islice(lines, _INITIAL_SAMPLE_LINES))
    max_line_length = max(map(len, sample_lines), default=1)
    sample_lines += islice(lines, min(_MAX_EXTRA_SAMPLE_LINES, _MAX_EXTRA_SAMPLE_CHARACTERS // max_line_length))
    delimiter = _detect_delimiter(sample_lines)
    return delimiter, _iter_csv_rows(chain(sample_lines, lines), delimiter)


def _detect_delimiter(lines: list[str]) -> str:
    best_delimiter = "\t"
    best_score = 0.0
    for delimiter, weight in _DELIMITER_WEIGHTS.items():
        max_possible_score = weight * len(lines)
        if max_possible_score <= best_score:
            continue
        score = weight * _count_consistent_lines(lines, delimiter)
        if score > best_score:
            best_delimiter = delimiter
            best_score = score
    return best_delimiter


def _iter_csv_rows(lines: Iterator[str], delimiter: str) -> Iterator[list[Cell]]:
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise LoamlightError(
            f"The file is not a readable table ({error}). Look for an unmatched quotation mark."
        ) from error


def _count_consistent_lines(lines: list[str], delimiter: str) -> int:
    """Return the largest number of `lines` that `delimiter` splits into the same cell count, of at least 2."""
    line_counts = Counter(_count_cells(line, delimiter) for line in lines if delimiter in line)
    return max((line_count for cell_count, line_count in line_counts.items() if cell_count > 1), default=0)


def _count_cells(line: str, delimiter: str) -> int:
    if '"' in line or delimiter == " ":
        return len(next(_iter_csv_rows(iter([line]), delimiter)))
    return line.count(delimiter) + 1
