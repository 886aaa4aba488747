"""Export a batch as an Excel workbook with the sheets Values (a summary), Results, Methods and About."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from loamlight.exports.display_text import format_message_for_display
from loamlight.exports.number_formatting import format_number
from loamlight.exports.results_table import ExportCell, ExportTable, build_results_table
from loamlight.exports.view_models import PropertyView, build_property_views
from loamlight.storage.records import Batch, MeasuredValue

PREDICTION_DISCLAIMER = (
    "The values are predicted from visible and near-infrared spectra. They are not laboratory analyses."
)

# Excel's limit on the number of characters in a cell.
_MAX_CELL_LENGTH = 32_767
_MAX_HEADER_LENGTH = 1000
# Widths are in characters. Each list covers the first columns of its sheet, and the other columns get the default.
_DEFAULT_COLUMN_WIDTH = 15
_COLUMN_WIDTHS_BY_SHEET = {
    "Values": [26, 15, 22],
    "Results": [28, 16, 15, 40, 22],
    "Methods": [14, 14, 70, 28],
    "About": [22, 110],
}
# In the results table, each property has the columns value, lower, upper and grade, in that order.
_GRADE_COLUMN_OFFSET = 3


def export_xlsx(batch: Batch, measured_values: Sequence[MeasuredValue], calibration_name: str | None) -> bytes:
    """Return the workbook as the bytes of an .xlsx file."""
    from rustpy_xlsxwriter import Format, write_worksheets

    properties = build_property_views(batch["results"], batch["methods"])
    results_table = build_results_table(batch, measured_values, include_methods=False)
    tables = {
        "Values": _build_values_table(batch, properties, results_table),
        "Results": results_table,
        "Methods": _build_methods_table(properties),
        "About": _build_about_table(batch, calibration_name),
    }
    # A conditional format displays a value below the limit as "< limit", while the cell still holds the number.
    below_limit_formats: dict[str, Any] = {
        _format_property_header(view): {
            "type": "cell",
            "criteria": "between",
            "min": 0,
            "max": limit * (1 - 1e-9),  # "between" includes its bounds, so exclude the limit itself.
            "format": Format().set_num_format(f'"< {format_number(limit)}"'),
        }
        for view in properties
        if (limit := view["limit"])
    }
    buffer = io.BytesIO()
    write_worksheets(
        [(sheet_name, _iter_records(table)) for sheet_name, table in tables.items()],
        buffer,
        freeze_panes={"general": {"row": 1, "col": 1}},
        column_width=dict.fromkeys(tables, _DEFAULT_COLUMN_WIDTH),
        column_widths={sheet_name: [*map(float, widths)] for sheet_name, widths in _COLUMN_WIDTHS_BY_SHEET.items()},
        header_format=dict.fromkeys(tables, Format().set_bold().set_text_wrap().set_align("top")),
        autofilter={"Values": True, "Results": True},
        conditional_formats={"Values": below_limit_formats},
    )
    return buffer.getvalue()


def _iter_records(table: ExportTable) -> Iterator[dict[str, ExportCell]]:
    """Yield each row as a dict by header. Duplicate headers get trailing spaces, so that no column is lost."""
    header_counts = Counter[str]()
    unique_headers = []
    for header in table.headers:
        truncated_header = header[:_MAX_HEADER_LENGTH]
        unique_headers.append(truncated_header + " " * header_counts[truncated_header])
        header_counts[truncated_header] += 1
    # The writer takes the headers from the first record, so an empty table needs one blank row.
    for row in table.rows or [[None] * len(unique_headers)]:
        cells = [(cell[:_MAX_CELL_LENGTH] or None) if type(cell) is str else cell for cell in row]
        yield dict(zip(unique_headers, cells, strict=True))


def _format_property_header(view: PropertyView) -> str:
    unit_suffix = f" ({view['unit']})" if view["unit"] not in ("", "pH") else ""
    grade_suffix = ", screening only" if view["grade"] == "screening only" else ""
    return f"{view['label']}{unit_suffix}{grade_suffix}"


def _build_values_table(batch: Batch, properties: list[PropertyView], results_table: ExportTable) -> ExportTable:
    """Return the summary sheet: one row per sample, with predicted values but without intervals."""
    headers = results_table.headers
    value_indices = [headers.index(f"{view['name']} grade") - _GRADE_COLUMN_OFFSET for view in properties]
    status_index = headers.index("status")
    texture_index = headers.index("texture class")
    rows = [
        [
            result["id"],
            row[status_index],
            row[texture_index],
            *(row[index] for index in value_indices),
            " ".join(map(format_message_for_display, result["messages"])),
        ]
        for result, row in zip(batch["results"], results_table.rows, strict=True)
        if row[status_index] != "white reference"
    ]
    return ExportTable(["Sample", "Status", "Texture", *map(_format_property_header, properties), "Warnings"], rows)


def _build_methods_table(properties: list[PropertyView]) -> ExportTable:
    return ExportTable(
        ["property", "unit", "lab method", "name", "grade of most results"],
        [[view["name"], view["unit"], view["method"], view["label"], view["grade"]] for view in properties],
    )


def _build_about_table(batch: Batch, calibration_name: str | None) -> ExportTable:
    text_by_label = {
        "What the values are": PREDICTION_DISCLAIMER,
        "Intervals and grades": "The Results sheet has the 90% interval and the grade of each value.",
        "Scans": batch["source"],
        "Answered at": batch["created_at"],
        "Calibration": calibration_name or "None",
        "Calibration id": batch["calibration"],
        "Model": f"{batch['model']['name']}@{batch['model']['version']}",
        "Instrument": batch["instrument"],
        "Failed checks": " ".join(map(format_message_for_display, batch["failed_checks"])),
        "Batch id": batch["batch_id"],
    }
    return ExportTable(["About", "This workbook"], [[label, text] for label, text in text_by_label.items() if text])
