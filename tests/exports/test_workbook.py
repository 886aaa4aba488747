"""Exporting a batch as an Excel workbook."""

import io

import pytest
from openpyxl import load_workbook

from loamlight.exports.workbook import export_xlsx
from tests.support.api_requests import predict_via_api, read_workbook
from tests.support.synthetic_spectra import SOIL_SPECTRUM

# A formula, a leading zero, characters that CSV must quote, and a leading minus sign.
METADATA = {"lat": "-33,5", "lon": -70, "height": "-12.5", "plot": "1.10", "sum": "-1+2", "long": "x" * 40_000}


def download_worksheets(client, batch):
    return read_workbook(client.get(f"/v1/batches/{batch['batch_id']}/export?format=xlsx").content)


@pytest.fixture(scope="module")
def worksheets(shared_client, batch):
    return download_worksheets(shared_client, batch)


@pytest.fixture(scope="module")
def metadata_row(shared_client):
    """The "long" value exceeds Excel's limit of 32,767 characters per cell, which must not fail the export."""
    batch = predict_via_api(shared_client, {"values": SOIL_SPECTRUM, "metadata": METADATA})
    headers, row = download_worksheets(shared_client, batch)["Results"]
    return dict(zip(headers, row, strict=True))


def test_writes_ids_as_unescaped_text(worksheets):
    _, *rows = worksheets["Results"]
    assert [row[0] for row in rows] == ["=1+1", "007", 'Ñ, "b"\nc', "-5", "5"]


def test_writes_predictions_as_numbers(worksheets):
    headers, first_row, *_ = worksheets["Results"]
    assert isinstance(first_row[headers.index("clay (%)")], float)


def test_methods_worksheet_lists_unit_and_lab_method(batch, worksheets):
    assert ["oc", "g/kg", batch["methods"]["oc"]] in [row[:3] for row in worksheets["Methods"]]


def test_values_worksheet_is_first(worksheets):
    assert next(iter(worksheets)) == "Values"


def test_values_worksheet_headers_use_display_labels(worksheets):
    assert worksheets["Values"][0][:4] == ["Sample", "Status", "Texture", "Clay (%), screening only"]


def test_writes_below_limit_value_as_number_formatted_as_limit(below_limit_batch):
    worksheet = load_workbook(io.BytesIO(export_xlsx(below_limit_batch, [], None)))["Values"]
    header_cell = next(cell for cell in worksheet[1] if cell.value.startswith("Exchangeable potassium"))
    (rule,) = worksheet.conditional_formatting[f"{header_cell.column_letter}2:{header_cell.column_letter}6"]
    assert worksheet.cell(2, header_cell.column).value == 12
    assert rule.dxf.numFmt.formatCode == '"< 39"'


@pytest.mark.parametrize(("key", "expected"), [("lat", -33.5), ("lon", -70), ("height", -12.5)])
def test_writes_numeric_metadata_as_number(metadata_row, key, expected):
    assert metadata_row[f"metadata: {key}"] == expected


@pytest.mark.parametrize(("key", "expected"), [("plot", "1.10"), ("sum", "-1+2")])
def test_writes_number_like_metadata_as_text(metadata_row, key, expected):
    assert metadata_row[f"metadata: {key}"] == expected
