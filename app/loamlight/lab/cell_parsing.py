"""Parse the cells of a lab sheet: decimal commas, missing values, detection limits and remarks."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from loamlight.core.errors import LoamlightError
from loamlight.tables.cells import Cell, get_cell_text
from loamlight.tables.numbers import MISSING_VALUE_TOKENS, normalize_number_text

CellRemark = Literal["below_limit", "below_unknown_limit", "above_range", "flagged", "text"]

_NOT_MEASURED_TOKENS = MISSING_VALUE_TOKENS | {"nd", "n.d.", "n.d", "n/d", "nm", "n.m.", "missing", "-999", "-9999"}
# Abbreviations of detection, quantification and reporting limits, such as LOD, LOQ, MDL and the German NWG.
_LIMIT_ABBREVIATION = r"(?:lo[dqr]|m?[dqr]l|bg|nwg|l[dq])"
# Matches "1,5", "12%", "<0.5", "<LOQ(0.5)" and "2.4*".
_NUMERIC_CELL_PATTERN = re.compile(
    rf"(?:(?P<sign>[<>]=?|[≤≥])(?:{_LIMIT_ABBREVIATION}[(=:]?)?)?"
    r"(?P<number>[-+]?[\d.,]{1,40}(?<=\d)[.,]?(?:e[-+]?\d+)?)%?\)?"
    r"(?P<flag>[*†‡#]*)",
    re.IGNORECASE,
)
_BELOW_LIMIT_PATTERN = re.compile(
    rf"<=?{_LIMIT_ABBREVIATION}?|b[dq]l|b\.d\.l\.|below(detection|lo[dq]).*|notdetected|trace|tr", re.IGNORECASE
)
# In "1,234" and "1.234", the separator can be either a decimal or a thousands separator.
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NOT_A_NUMBER_MESSAGE = "is not a number; leave it blank, or write a detection limit as <0.5"


class ParsedCell(NamedTuple):
    """The numeric value of a cell, and the kind of remark that it carries."""

    value: float
    """NaN if the cell has no value that can be used for fitting."""
    remark: CellRemark | None = None


def detect_decimal_separator(cells: Iterable[Cell]) -> str | None:
    """Return the decimal separator of the unambiguous numbers in `cells`, or None if they use neither or both."""
    decimal_separators = set()
    for cell in cells:
        match = _NUMERIC_CELL_PATTERN.fullmatch(normalize_number_text(cell)) if isinstance(cell, str) else None
        if match and not _AMBIGUOUS_NUMBER_PATTERN.fullmatch(match["number"]):
            separators = re.findall(r"[.,]", match["number"])
            # A separator that occurs more than once in a number is a thousands separator.
            if separators and separators.count(separators[-1]) == 1:
                decimal_separators.add(separators[-1])
    return decimal_separators.pop() if len(decimal_separators) == 1 else None


def is_numeric_cell(cell: Cell) -> bool:
    """Return whether `cell` is a number, optionally with a < or > sign, a percent sign or a flag."""
    return bool(_NUMERIC_CELL_PATTERN.fullmatch(normalize_number_text(cell)))


def is_missing_value(cell: Cell) -> bool:
    """Return whether `cell` is blank or a missing-value token such as "NA", "n.d." or "-999"."""
    return normalize_number_text(cell).lower() in _NOT_MEASURED_TOKENS


def parse_qualifier_sign(qualifier: str) -> str:
    """Return "<", ">" or "" for a cell of a qualifier column. "U" (undetected) and "ND" (not detected) mean "<"."""
    if qualifier in ("U", "ND") or qualifier.startswith(("<", "≤")):
        return "<"
    return ">" if qualifier.startswith((">", "≥")) else ""


def parse_lab_cell(cell: Cell, decimal_separator: str | None, detection_limit: float = math.nan) -> ParsedCell:
    """Parse a cell, substituting half the detection limit for a value below that limit.

    `detection_limit` applies to cells that give no limit themselves, such as "<LOD". Raises ValueError if the cell
    contains digits but is not a valid number; the message is a predicate, to be appended to the cell's text.
    """
    if is_missing_value(cell):
        return ParsedCell(math.nan)
    text = normalize_number_text(cell)
    if _BELOW_LIMIT_PATTERN.fullmatch(text):
        return ParsedCell(detection_limit / 2, "below_unknown_limit" if math.isnan(detection_limit) else "below_limit")
    match = _NUMERIC_CELL_PATTERN.fullmatch(text)
    if not match:
        if re.search(r"\d", text):
            raise ValueError(_NOT_A_NUMBER_MESSAGE)
        return ParsedCell(math.nan, "text")
    value = _parse_number(match["number"], decimal_separator) if isinstance(cell, str) else float(match["number"])
    if math.isinf(value):
        raise ValueError("is too large")
    if not match["sign"]:
        return ParsedCell(value, "flagged" if match["flag"] else None)
    if match["sign"].startswith(("<", "≤")):
        return ParsedCell(value / 2, "below_limit")
    return ParsedCell(math.nan, "above_range")


def parse_lab_value(cell: Cell, decimal_separator: str | None) -> float:
    """Return the value of `cell`, or NaN if it is missing.

    This is for callers that cannot report remarks, so a remark without a value, such as ">50", raises ValueError.
    """
    value, remark = parse_lab_cell(cell, decimal_separator)
    if remark and math.isnan(value):
        raise ValueError(_NOT_A_NUMBER_MESSAGE)
    return value


def parse_lab_column(
    heading: str, cells: Sequence[Cell], locations: Sequence[str], decimal_separator: str | None
) -> list[float]:
    """Parse every cell of a column. Raises LoamlightError with the location ("row 7") of the first invalid cell."""
    values = []
    for cell, location in zip(cells, locations, strict=True):
        try:
            values.append(parse_lab_value(cell, decimal_separator))
        except ValueError as error:
            text = get_cell_text(cell)[:40]
            raise LoamlightError(f"In {location} of column {heading!r}, {text!r} {error}.") from None
    return values


def _parse_number(text: str, sheet_separator: str | None) -> float:
    """Parse a number with decimal and thousands separators. `sheet_separator` resolves ambiguous ones like "1,234"."""
    separators = re.findall(r"[.,]", text)
    if not separators:
        return float(text)
    if _AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
        if not sheet_separator and separators[0] == ",":
            raise ValueError("could have a decimal comma or a thousands separator; write it with a decimal point")
        decimal_separator = sheet_separator or "."
    else:
        decimal_separator = separators[-1] if separators.count(separators[-1]) == 1 else ""
        if len(separators) > 1 and not re.fullmatch(r"[-+]?\d{1,3}([.,]\d{3})+([.,]\d+)?", text):
            raise ValueError("is not a number")
    for separator in separators:
        if separator != decimal_separator:
            text = text.replace(separator, "")
    return float(text.replace(",", "."))
