"""Parsing numbers and wavelengths from cells, with decimal commas, digit separators and units."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from loamlight.core.arrays import Float32Array, Float64Array, to_float32_array
from loamlight.tables.cells import Cell, get_cell_text

MISSING_VALUE_TOKENS = frozenset(
    ["", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—", ".", "#div/0!"]
)

MIN_WAVELENGTH_NM = 150
# Bounds the memory of the cache of `_parse_wavelength`.
_MAX_WAVELENGTH_TEXT_LENGTH = 59

_THOUSANDS_PATTERN = re.compile(r"(?<!\d)[1-9][.,]\d{3}(?!\d)")
# An empty or 'NA' field in a semicolon-separated line.
_MISSING_FIELD_PATTERN = re.compile(r"(?<![^;])(NA)?(?![^;])")
_NUMBER_TRANSLATION = str.maketrans({"−": "-", "\xa0": None, "\u202f": None, " ": None, "'": None, "’": None})
_WAVELENGTH_PATTERN = re.compile(
    r"(?:(?:x|r|a|w|wl|wvl|nm|spc|spec|spectra|abs|ref|refl|band|wavelength|reflectance|absorbance|scan_visnir)"
    r"[._ ]*)?(\d{1,5}(?:[.,_]\d+)?(?:e[-+]?0?\d)?)[._ ]*[(\[]?(?:nm|[µμu]m|ref|abs)?[)\]]?",
    re.IGNORECASE,
)


def normalize_number_text(cell: Cell) -> str:
    """Return the text of `cell` with an ASCII minus sign, and without spaces and apostrophes that group digits."""
    return get_cell_text(cell).translate(_NUMBER_TRANSLATION)


def _parse_band_value(cell: Cell) -> float:
    """Parse one band value, or raise ValueError. Band values are below 1000, so a comma is a decimal separator."""
    text = normalize_number_text(cell)
    return math.nan if text.lower() in MISSING_VALUE_TOKENS else float(text.replace(",", ".").removesuffix("%"))


def parse_band_values(cells: list[Cell]) -> tuple[Float32Array, list[int]]:
    """Return the values of `cells` and the indices of non-numeric cells. Missing and non-numeric cells are NaN."""
    # Fast path for string cells: parse them as one line.
    with suppress(ValueError, TypeError):
        line = ";".join(cells).replace(",", ".")
        if "NA" in line or not all(cells):
            line = _MISSING_FIELD_PATTERN.sub("nan", line)
        if line.strip():
            numbers = np.loadtxt([line], delimiter=";", comments=None, ndmin=1)
            if len(numbers) == len(cells):
                return to_float32_array(numbers), []
    # Fast path for numeric cells.
    with suppress(ValueError, TypeError):
        return to_float32_array(cells), []
    values = []
    invalid_indices = []
    for index, cell in enumerate(cells):
        try:
            values.append(_parse_band_value(cell))
        except ValueError:
            values.append(math.nan)
            invalid_indices.append(index)
    return to_float32_array(values), invalid_indices


def parse_numeric_block(lines: list[str], delimiter: str) -> Float64Array | None:
    """Parse `lines` as a matrix, five times faster than by cell. Return None if they are ragged or not all numeric."""
    if delimiter != "," and any("," in line for line in lines[:3]):
        lines = [line.replace(",", ".") for line in lines]
    with suppress(ValueError):
        if any(map(str.strip, lines)):
            return np.loadtxt(lines, delimiter=delimiter.strip(" ") or None, comments=None, ndmin=2)
    return None


def parse_wavelength_cells(cells: Sequence[Cell]) -> list[float | None]:
    """Return the number in each cell such as '350', 'X350', '350 nm' or 'spc.400.5', and None for other cells."""
    texts = [cell if type(cell) is str else get_cell_text(cell) for cell in cells]
    if max(map(len, texts), default=0) > _MAX_WAVELENGTH_TEXT_LENGTH:
        texts = [text if len(text) <= _MAX_WAVELENGTH_TEXT_LENGTH else "" for text in texts]
    wavelengths = list(map(_parse_wavelength, texts))
    numbers = list(filter(None, wavelengths))
    if not (numbers and min(numbers) < MIN_WAVELENGTH_NM <= max(numbers)):
        return wavelengths
    # Among wavelengths in nm such as 990, '1,000' and '1.000' mean 1000. Other small numbers are not wavelengths.
    for index, wavelength in enumerate(wavelengths):
        if wavelength and wavelength < MIN_WAVELENGTH_NM:
            has_thousands_separator = _THOUSANDS_PATTERN.search(normalize_number_text(cells[index]))
            wavelengths[index] = round(wavelength * 1000, 6) if has_thousands_separator else None
    return wavelengths


# The files of one directory repeat the same few thousand short headers.
@lru_cache(maxsize=2**14)
def _parse_wavelength(text: str) -> float | None:
    ungrouped_text = re.sub(r"(?<=\d)[.,](?=\d{3}[.,]\d)", "", normalize_number_text(text))
    match = _WAVELENGTH_PATTERN.fullmatch(ungrouped_text)
    return float(match[1].replace(",", ".").replace("_", ".")) if match else None
