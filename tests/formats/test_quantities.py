"""Detecting and converting the quantity of uploaded files: reflectance, percent, per-10000 and Kubelka-Munk."""

import numpy as np
import pytest

from tests.support.api_requests import assert_ok_json, get_message_codes, get_predicted_values, upload_files
from tests.support.files import ROW_MAJOR_TABLE, TABLE_SPECTRA, TABLE_WAVELENGTHS_NM, format_delimited, make_sed_file

REFLECTANCE = TABLE_SPECTRA[0]
REFLECTANCE_AT_1000_NM = REFLECTANCE[TABLE_WAVELENGTHS_NM == 1000].item()


def make_csv_file(sample_id, values):
    return format_delimited([ROW_MAJOR_TABLE[0], [sample_id, *values.tolist()]]).encode()


def fetch_reflectance_at_1000_nm(client, result):
    spectrum = assert_ok_json(client.get(f"/v1/results/{result['result_id']}/spectrum"))
    return np.interp(1000, spectrum["wavelengths"], spectrum["reflectance"])


PER_10000_FILES = {"a": make_csv_file("a", (REFLECTANCE * 10_000).round())}


@pytest.fixture(scope="module")
def results_by_file_name(shared_client):
    """The results of one upload that has the same spectrum as several quantities."""
    files = {
        "percent.sed": make_sed_file("Reflect. %", 100),
        "fraction.sed": make_sed_file("Reflect. [1.0]", 1),
        "percent.csv": make_csv_file("p", 100 * REFLECTANCE),
        "fraction.csv": make_csv_file("007", REFLECTANCE),
        "counts.sed": make_sed_file("Norm. DN (Target)", 1),
    }
    return dict(zip(files, upload_files(shared_client, files)["results"], strict=True))


def test_detects_quantity_per_file(results_by_file_name):
    assert {file_name: result["quantity"] for file_name, result in results_by_file_name.items()} == {
        "percent.sed": "percent",
        "fraction.sed": "reflectance",
        "percent.csv": "percent",
        "fraction.csv": "reflectance",
        "counts.sed": None,
    }


@pytest.mark.parametrize("extension", ["sed", "csv"])
def test_percent_file_has_same_predictions_as_fraction_file(results_by_file_name, extension):
    actual = get_predicted_values(results_by_file_name[f"percent.{extension}"])
    expected = get_predicted_values(results_by_file_name[f"fraction.{extension}"])
    assert actual == pytest.approx(expected, rel=2e-3, abs=0.11)


def test_rejects_sed_file_of_raw_counts(results_by_file_name):
    assert get_message_codes(results_by_file_name["counts.sed"]) == ["not_reflectance"]


def test_suggests_per_10000_quantity_for_scaled_values(shared_client):
    (result,) = upload_files(shared_client, PER_10000_FILES)["results"]
    assert "per-10000" in result["messages"][0]["text"]


def test_converts_declared_per_10000_values_to_reflectance(shared_client):
    (result,) = upload_files(shared_client, PER_10000_FILES, quantity="per-10000")["results"]
    assert fetch_reflectance_at_1000_nm(shared_client, result) == pytest.approx(REFLECTANCE_AT_1000_NM, abs=1e-4)


def test_converts_kubelka_munk_column_to_reflectance(shared_client):
    remission = (1 - REFLECTANCE) ** 2 / (2 * REFLECTANCE)
    rows = [["nm", "F(R)"], *zip(TABLE_WAVELENGTHS_NM.tolist(), remission.tolist(), strict=True)]

    (result,) = upload_files(shared_client, {"a": format_delimited(rows).encode()})["results"]

    assert fetch_reflectance_at_1000_nm(shared_client, result) == pytest.approx(REFLECTANCE_AT_1000_NM, abs=1e-4)
