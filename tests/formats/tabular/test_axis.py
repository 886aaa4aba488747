"""Reading the spectral axis of a table: header formats, units and band order."""

import numpy as np
import pytest

from loamlight.formats import read_file
from loamlight.formats.synthetic import simulate_soil_reflectance
from tests.support.api_requests import get_message_codes, upload_files
from tests.support.files import (
    COLUMN_MAJOR_TABLE,
    ROW_MAJOR_TABLE,
    TABLE_SAMPLE_IDS,
    TABLE_SPECTRA,
    TABLE_WAVELENGTHS_NM,
    format_delimited,
)

SAMPLE_ROWS = ROW_MAJOR_TABLE[1:]
BAND_ROWS = COLUMN_MAJOR_TABLE[1:]
MICROMETER_BAND_ROWS = [[wavelength_nm / 1000, *values] for wavelength_nm, *values in BAND_ROWS]
ASD_VALUES = simulate_soil_reflectance(np.arange(350, 2501)).tolist()


def read_rows(rows, separator=","):
    return read_file("a.csv", format_delimited(rows, separator).encode())


def assert_scans_match_table(scans):
    assert [scan.name for scan in scans] == TABLE_SAMPLE_IDS
    for scan, expected_values in zip(scans, TABLE_SPECTRA, strict=True):
        assert scan.error is None
        np.testing.assert_allclose(scan.grid.wavelengths_nm, TABLE_WAVELENGTHS_NM)
        np.testing.assert_allclose(scan.values, expected_values, rtol=1e-6)


@pytest.mark.parametrize(
    "header_format",
    ["X{}", "{} nm", "spc.{}", "{}.0", "scan_visnir.{}_ref", "{}nm", "wl_{}", "{:.3e}", "{:,}", "{:,.1f}"],
)
def test_parses_wavelength_header_format(header_format):
    header = ["id", *map(header_format.format, TABLE_WAVELENGTHS_NM)]
    assert_scans_match_table(read_rows([header, *SAMPLE_ROWS], ";"))


@pytest.mark.parametrize("header_format", ["B{}", "R_{}", "Band {} nm", "lambda={}"])
def test_parses_wavelength_headers_with_arbitrary_prefix(header_format):
    header = ["id", *map(header_format.format, TABLE_WAVELENGTHS_NM)]
    assert_scans_match_table(read_rows([header, *SAMPLE_ROWS]))


def test_parses_fractional_wavelengths_in_lucas_headers():
    header = ["id", *(f"spc.{400 + index / 2:g}" for index in range(40))]
    (scan,) = read_rows([header, ["a", *[0.5] * 40]])
    assert scan.grid.wavelengths_nm[:3].tolist() == [400, 400.5, 401]


# A footer disables the fast path that parses all rows as one numeric matrix.
@pytest.mark.parametrize("footer_rows", [[], [["Checked"]]], ids=["no footer", "footer"])
@pytest.mark.parametrize(
    "rows",
    [
        COLUMN_MAJOR_TABLE,
        [["nm", *TABLE_SAMPLE_IDS], *([f"{wavelength_nm:,}", *values] for wavelength_nm, *values in BAND_ROWS)],
    ],
    ids=["plain integers", "thousands separators"],
)
def test_parses_wavelength_column(rows, footer_rows):
    assert_scans_match_table(read_rows(rows + footer_rows, ";"))


@pytest.mark.parametrize(
    "rows",
    [
        [
            ["id", *(TABLE_WAVELENGTHS_NM[::-1] / 1000).tolist()],
            *([sample_id, *reversed(values)] for sample_id, *values in SAMPLE_ROWS),
        ],
        [COLUMN_MAJOR_TABLE[0], *reversed(MICROMETER_BAND_ROWS)],
    ],
    ids=["row-major", "column-major"],
)
def test_converts_descending_micrometers_to_ascending_nanometers(rows):
    assert_scans_match_table(read_rows(rows))


def test_converts_labeled_wavenumbers_to_nanometers():
    wavenumber_rows = [[1e7 / wavelength_nm, *values] for wavelength_nm, *values in BAND_ROWS]
    assert_scans_match_table(read_rows([["Wavenumber (cm-1)", *TABLE_SAMPLE_IDS], *wavenumber_rows]))


def test_rejects_unlabeled_mid_infrared_wavenumbers(client):
    table = format_delimited([["id", *range(4000, 599, -2)], ["a", *np.linspace(0.3, 1.5, 1701).tolist()]])
    (result,) = upload_files(client, {"mir.csv": table.encode()})["results"]
    assert get_message_codes(result) == ["not_vis_nir"]


def test_drops_thermal_infrared_bands():
    thermal_rows = [[wavelength_nm / 1000, 0.1, 0.1, 0.1] for wavelength_nm in range(2700, 14000, 100)]
    assert_scans_match_table(read_rows([COLUMN_MAJOR_TABLE[0], *MICROMETER_BAND_ROWS, *thermal_rows]))


@pytest.mark.parametrize(
    "rows",
    [[[value] for value in ASD_VALUES], [["id", *range(1, 2152)], ["a", *ASD_VALUES]]],
    ids=["single column", "band numbers"],
)
def test_assumes_asd_grid_for_2151_values_without_wavelengths(rows):
    assert str(read_rows(rows)[0].grid) == "350–2500"


def test_rejects_band_numbers_of_unknown_grid():
    scans = read_rows([["id", *range(1, 217)], *SAMPLE_ROWS])
    assert "band numbers" in scans[0].error["text"]


def test_does_not_parse_numeric_sample_ids_as_wavelengths():
    rows = [
        ["Wavelength", *range(1001, 1031)],
        *([wavelength_nm, *[value] * 30] for wavelength_nm, value, *_ in BAND_ROWS),
    ]

    scans = read_rows(rows)

    assert len(scans) == 30
    assert scans[0].name == "1001"
    assert len(scans[0].grid) == len(TABLE_WAVELENGTHS_NM)
