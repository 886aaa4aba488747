"""Errors for tables with invalid cells, incomplete rows or excessive size."""

import numpy as np
import pytest

from loamlight.formats import read_file
from tests.support.api_requests import get_error_detail, get_message_codes, post_files, upload_files
from tests.support.files import COLUMN_MAJOR_TABLE, ROW_MAJOR_TABLE, TABLE_SAMPLE_IDS, format_delimited, make_xlsx_file


def replace_cell(row, column_index, cell):
    return [*row[:column_index], cell, *row[column_index + 1 :]]


@pytest.fixture(scope="module")
def malformed_table_scans():
    """The scans of a row with a non-numeric cell, a short row, and a row with a missing value."""
    header, first_row, second_row, third_row = ROW_MAJOR_TABLE
    rows = [header, replace_cell(first_row, 2, "oops"), second_row[:-5], replace_cell(third_row, 9, "NA")]
    return read_file("a", format_delimited(rows).encode())


def test_rejects_row_with_non_numeric_cell(malformed_table_scans):
    scan, _, _ = malformed_table_scans
    assert "Row 2, column C holds 'oops'" in scan.error["text"]


def test_rejects_row_shorter_than_header(malformed_table_scans):
    _, scan, _ = malformed_table_scans
    assert "Row 3 has 212 cells and the header has 217" in scan.error["text"]


def test_reads_na_as_missing_band_after_rejected_rows(malformed_table_scans):
    _, _, scan = malformed_table_scans
    assert scan.error is None
    assert np.flatnonzero(np.isnan(scan.values)).tolist() == [8]


def test_rejects_row_with_only_an_id():
    rows = [*ROW_MAJOR_TABLE[:2], ["empty"], *ROW_MAJOR_TABLE[2:]]

    scans = read_file("a", format_delimited(rows).encode())

    assert [scan.name for scan in scans] == [TABLE_SAMPLE_IDS[0], "empty", *TABLE_SAMPLE_IDS[1:]]
    assert [scan.name for scan in scans if scan.error] == ["empty"]


def test_error_location_includes_leading_empty_rows_and_columns():
    table = [ROW_MAJOR_TABLE[0], replace_cell(ROW_MAJOR_TABLE[1], 1, "oops")]
    scans = read_file("a", make_xlsx_file([[], [], *(["", "", *row] for row in table)]))
    assert "Row 4, column D holds 'oops'" in scans[0].error["text"]


def test_rejects_line_over_max_length():
    assert "not a table" in read_file("a", b"1," * 3_000_000)[0].error["text"]


def test_rejects_table_over_max_cells(shared_client):
    content = format_delimited(COLUMN_MAJOR_TABLE[:30]).encode() + b"9999,1\n" * 300_000
    response = post_files(shared_client, {"a.csv": content})
    assert "MAX_CELLS" in get_error_detail(response, 413)


def test_rejects_workbook_with_cell_far_outside_table(shared_client):
    # A dense array of this sheet would have over 14 billion cells.
    content = make_xlsx_file([*ROW_MAJOR_TABLE, *[[]] * 900_000, [None] * 16_000 + ["x"]])

    (result,) = upload_files(shared_client, {"a.xlsx": content})["results"]

    assert get_message_codes(result) == ["unreadable"]
    assert "cells far outside the table" in result["messages"][0]["text"]
