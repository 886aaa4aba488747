"""Writers for a report's self-contained HTML page and its CSV table."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from loamlight.tables.cells import escape_formula


def write_html_report(path: Path, template_name: str, **context: object) -> None:
    """Render `templates/<template_name>` to `path`, HTML-escaping every value in `context`."""
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["format_number"] = _format_number
    path.write_text(environment.get_template(template_name).render(context), "utf-8")


def write_csv(path: Path, rows: Sequence[dict[str, str | float]]) -> None:
    """Write `rows` as UTF-8 CSV with a byte order mark. The first row's keys are the header."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0].keys())
        writer.writerows([_format_csv_cell(value) for value in row.values()] for row in rows)


def _format_number(number: float) -> str:
    """Format `number` to three significant digits, or as an integer from 1000 upwards. NaN becomes a dash."""
    if math.isnan(number):
        return "–"
    return f"{number:.0f}" if abs(number) >= 1000 else f"{number:.3g}"


def _format_csv_cell(value: str | float) -> str:
    if isinstance(value, str):
        return escape_formula(value)
    return "" if math.isnan(value) else f"{value:.6g}"
