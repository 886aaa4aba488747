"""Formatting and classifying table cells."""

import re
from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

Cell = Any
"""A string from a text file. Excel and Parquet also produce numbers, dates and None."""

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")

# In order of precedence.
_ID_HEADER_PATTERNS = (
    r"sample[\W_]*(id|name|code|no|nr|number)",
    r"id|sample|name|probe|muestra|amostra|[ée]chantillon",
    r"(lab|point|scan|file|spectrum)[\W_]*(id|name|code|no|nr|number)?",
)


def get_cell_text(cell: Cell) -> str:
    """Format `cell` as a spreadsheet displays it: integers without '.0', and dates without a time of 00:00."""
    if isinstance(cell, str):
        return cell.replace("\0", "").strip()
    if cell is None or cell != cell:  # NaN is not equal to itself.
        return ""
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_summary_label(label: Cell) -> bool:
    """Return whether `label` names an aggregate of other rows, such as 'Total' or 'Mean'."""
    text = get_cell_text(label).lower()
    return bool(re.fullmatch(r"(grand )?(totals?|sum|mean|average|median|std?\.? ?dev):?", text))


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_PREFIXES) else text


def format_column_letters(index: int) -> str:
    """Convert a zero-based column index to spreadsheet letters: 0 is 'A' and 26 is 'AA'."""
    prefix = format_column_letters(index // 26 - 1) if index >= 26 else ""
    return prefix + chr(ord("A") + index % 26)


def find_id_column(column_names: Sequence[str]) -> int | None:
    """Return the index of the column name that best matches a sample id header, or None."""
    for pattern in _ID_HEADER_PATTERNS:
        for index, column_name in enumerate(column_names):
            if re.fullmatch(pattern, column_name, re.IGNORECASE):
                return index
    return None
