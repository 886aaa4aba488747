"""Exporting a batch as CSV."""

import codecs
import csv
import io

import pytest

from loamlight.exports.csv_file import export_csv
from tests.support.api_requests import assert_ok_json, predict_via_api
from tests.support.calibration_requests import SITE_LAB_VALUES, make_lab_sheet_lines, post_lab_sheet, predict_site_batch
from tests.support.synthetic_spectra import SOIL_SPECTRUM

# A formula, a leading zero, characters that CSV must quote, and a leading minus sign.
METADATA = {"lat": "-33,5", "lon": -70, "height": "-12.5", "plot": "1.10", "sum": "-1+2", "long": "x" * 40_000}


def download_export(client, batch, **query):
    return client.get(f"/v1/batches/{batch['batch_id']}/export", params=query).content


def parse_csv_rows(content, delimiter=","):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=delimiter))


@pytest.fixture(scope="module")
def csv_content(shared_client, batch):
    return download_export(shared_client, batch, format="csv")


@pytest.fixture(scope="module")
def rows(csv_content):
    return parse_csv_rows(csv_content)


@pytest.fixture(scope="module")
def metadata_row(shared_client):
    batch = predict_via_api(shared_client, {"values": SOIL_SPECTRUM, "metadata": METADATA})
    return parse_csv_rows(download_export(shared_client, batch))[0]


@pytest.fixture(scope="module")
def measured_batch(shared_client):
    """s0 has a lab value, s3 has a lab result above the method's range, and s1 reuses an id for a different scan."""
    lines = [*make_lab_sheet_lines(range(3), **{"SOC %": SITE_LAB_VALUES["oc"] / 10}), "s3,>6"]
    analyzed_batch = predict_site_batch(shared_client, range(4))
    assert_ok_json(post_lab_sheet(shared_client, analyzed_batch, lines, "lab-results", methods={"oc": "Dumas"}))
    return predict_site_batch(shared_client, [0, 50, 3], ["s0", "s1", "s3"])


@pytest.fixture(scope="module")
def measured_rows_by_id(shared_client, measured_batch):
    rows = parse_csv_rows(download_export(shared_client, measured_batch))
    return dict(zip(["s0", "s1", "s3"], rows, strict=True))


def test_starts_with_utf8_byte_order_mark(csv_content):
    assert csv_content.startswith(codecs.BOM_UTF8)


def test_preserves_ids_and_escapes_formula_prefixes(rows):
    assert [row["id"] for row in rows] == ["'=1+1", "007", 'Ñ, "b"\nc', "'-5", "5"]


def test_escapes_formula_prefix_in_metadata(rows):
    assert rows[0]["metadata: plot"] == "'@A1"


@pytest.mark.parametrize(
    ("header", "key"), [("oc (g/kg)", "value"), ("oc lower 90% (g/kg)", "lower"), ("oc upper 90% (g/kg)", "upper")]
)
def test_writes_rounded_prediction_and_interval(batch, rows, header, key):
    expected = batch["results"][0]["predictions"]["oc"][key]
    assert float(rows[0][header]) == pytest.approx(expected, rel=6e-3, abs=6e-3)


def test_writes_lab_method(batch, rows):
    assert rows[0]["oc method"] == batch["methods"]["oc"]


def test_writes_grade(batch, rows):
    assert rows[0]["oc grade"] == batch["results"][0]["predictions"]["oc"]["grade"]


def test_rejected_row_has_reason_instead_of_prediction(rows):
    assert rows[4]["status"] == "rejected"
    assert "1 values" in rows[4]["reason"]
    assert rows[4]["oc (g/kg)"] == ""


def test_rejected_row_has_model_version(batch, rows):
    assert rows[4]["model version"] == batch["model"]["version"]


def test_decimal_comma_option_writes_commas_with_semicolon_delimiter(shared_client, batch, rows):
    decimal_comma_rows = parse_csv_rows(download_export(shared_client, batch, decimal="comma"), delimiter=";")
    assert decimal_comma_rows[0]["oc (g/kg)"] == rows[0]["oc (g/kg)"].replace(".", ",")


def test_writes_below_limit_value_as_number_with_separate_note(below_limit_batch):
    row = parse_csv_rows(export_csv(below_limit_batch))[0]
    assert row["k (mg/kg)"] == "12"
    assert "k < 39" in row["below the limit"]


@pytest.mark.parametrize(("key", "expected"), [("lat", "-33.5"), ("lon", "-70"), ("height", "-12.5")])
def test_writes_numeric_metadata_unescaped(metadata_row, key, expected):
    assert metadata_row[f"metadata: {key}"] == expected


@pytest.mark.parametrize(("key", "expected"), [("plot", "1.10"), ("sum", "'-1+2")])
def test_writes_number_like_metadata_as_text(metadata_row, key, expected):
    assert metadata_row[f"metadata: {key}"] == expected


def test_writes_measured_value_with_its_method(measured_rows_by_id):
    row = measured_rows_by_id["s0"]
    assert float(row["oc measured (g/kg)"]) == pytest.approx(SITE_LAB_VALUES["oc"][0], rel=1e-3)
    assert row["oc measured by"] == "Dumas"


def test_measured_value_does_not_replace_prediction(measured_batch, measured_rows_by_id):
    predicted_value = measured_batch["results"][0]["predictions"]["oc"]["value"]
    assert measured_rows_by_id["s0"]["oc (g/kg)"] == str(round(predicted_value, 2))


def test_omits_measured_value_for_different_scan_with_same_id(measured_rows_by_id):
    assert measured_rows_by_id["s1"]["oc measured (g/kg)"] == ""


def test_writes_above_range_lab_result_verbatim(measured_rows_by_id):
    assert measured_rows_by_id["s3"]["oc as the lab reported"] == ">6"
