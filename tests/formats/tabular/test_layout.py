"""Detecting the layout of a table, and which of its cells are sample ids, metadata and spectra."""

import io

import numpy as np
import pytest
import xlsxwriter

from loamlight.formats import read_file
from loamlight.formats.tabular.options import TableOptions
from tests.support.api_requests import upload_files
from tests.support.files import (
    COLUMN_MAJOR_TABLE,
    ROW_MAJOR_TABLE,
    TABLE_ENCODERS,
    TABLE_SAMPLE_IDS,
    TABLE_SPECTRA,
    TABLE_WAVELENGTHS_NM,
    format_delimited,
)

FILE_NAME = "a.csv"
WAVELENGTHS_NM = TABLE_WAVELENGTHS_NM.tolist()
SPECTRA = TABLE_SPECTRA.tolist()
SINGLE_SPECTRUM_ROWS = list(zip(WAVELENGTHS_NM, SPECTRA[0], strict=True))
LONG_FORMAT_HEADER = ["Sample", "Wavelength", "Reflectance"]
LONG_FORMAT_ROWS = [
    [sample_id, wavelength_nm, value]
    for sample_id, spectrum in zip(TABLE_SAMPLE_IDS, SPECTRA, strict=True)
    for wavelength_nm, value in zip(WAVELENGTHS_NM, spectrum, strict=True)
]
TABLE_WITH_CLASS_COLUMN = [
    ["soil", "label", *WAVELENGTHS_NM],
    ["loam", "P0", *SPECTRA[0]],
    ["loam", "P1", *SPECTRA[1]],
    ["clay", "P2", *SPECTRA[2]],
]


def read_rows(rows, **options):
    return read_file(FILE_NAME, format_delimited(rows).encode(), TableOptions(**options))


def assert_scans_match(scans, expected_ids=TABLE_SAMPLE_IDS, expected_spectra=TABLE_SPECTRA):
    assert [scan.name for scan in scans] == expected_ids
    for scan, expected_values in zip(scans, expected_spectra, strict=True):
        assert scan.error is None
        np.testing.assert_allclose(scan.grid.wavelengths_nm, WAVELENGTHS_NM)
        np.testing.assert_allclose(scan.values, expected_values, rtol=1e-6)


@pytest.mark.parametrize("rows", [ROW_MAJOR_TABLE, COLUMN_MAJOR_TABLE], ids=["row-major", "column-major"])
@pytest.mark.parametrize("encoder_name", TABLE_ENCODERS)
def test_reads_table_in_every_file_format(rows, encoder_name):
    assert_scans_match(read_file("table", TABLE_ENCODERS[encoder_name](rows)))


class TestRowMajorLayout:
    @pytest.fixture
    def indexed_scans(self):
        """The scans of a table with an unnamed row index before the ids, and a column after the bands."""
        header = ["", "plot", *WAVELENGTHS_NM, "depth"]
        return read_rows([header, *([str(index), *row, 20] for index, row in enumerate(ROW_MAJOR_TABLE[1:], 1))])

    def test_does_not_use_row_index_as_id(self, indexed_scans):
        assert_scans_match(indexed_scans)

    def test_reads_extra_column_as_metadata(self, indexed_scans):
        assert indexed_scans[0].metadata == {"depth": "20"}

    @pytest.mark.parametrize("sample_ids", [TABLE_SAMPLE_IDS, ["1", "2", "3"]], ids=["text", "numbers"])
    def test_reads_r_row_names_without_header_cell(self, sample_ids):
        rows = [[sample_id, *spectrum] for sample_id, spectrum in zip(sample_ids, SPECTRA, strict=True)]
        assert_scans_match(read_rows([WAVELENGTHS_NM, *rows]), sample_ids)

    def test_prefers_column_of_unique_values_as_id(self):
        assert_scans_match(read_rows(TABLE_WITH_CLASS_COLUMN), ["P0", "P1", "P2"])

    def test_id_heading_selects_id_column(self):
        assert_scans_match(read_rows(TABLE_WITH_CLASS_COLUMN, id_heading="soil"), ["loam", "loam", "clay"])

    def test_unknown_id_heading_error_lists_columns(self):
        scans = read_rows(TABLE_WITH_CLASS_COLUMN, id_heading="plot")
        assert "It has soil, label" in scans[0].error["text"]

    def test_skips_average_row(self):
        assert_scans_match(read_rows([*ROW_MAJOR_TABLE, ["Average", *TABLE_SPECTRA.mean(axis=0).tolist()]]))

    def test_reads_soil_spectrum_with_id_sd(self):
        assert_scans_match(read_rows([*ROW_MAJOR_TABLE[:3], ["SD", *SPECTRA[2]]]), [*TABLE_SAMPLE_IDS[:2], "SD"])

    def test_applies_excel_number_format_to_ids(self):
        buffer = io.BytesIO()
        with xlsxwriter.Workbook(buffer) as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_column("A1", ["sample_id", 7, 8, 9], workbook.add_format({"num_format": "000"}))
            for row_index, cells in enumerate([WAVELENGTHS_NM, *SPECTRA]):
                sheet.write_row(row_index, 1, cells)

        assert_scans_match(read_file("a", buffer.getvalue()), ["007", "008", "009"])


class TestColumnMajorLayout:
    @pytest.fixture
    def multirow_header_scans(self):
        header_rows = [["File Name", *TABLE_SAMPLE_IDS], ["Probe", *["contact"] * 3], ["Averaged", 25, 25, 10]]
        return read_rows([*header_rows, *COLUMN_MAJOR_TABLE[1:]])

    @pytest.fixture
    def auxiliary_column_scans(self):
        rows = [[wavelength_nm, 900, value, 0.001] for wavelength_nm, value in SINGLE_SPECTRUM_ROWS]
        return read_rows([["nm", "Dark", "Reflectance", "SD"], *rows])

    def test_reads_ids_from_file_name_row(self, multirow_header_scans):
        assert_scans_match(multirow_header_scans)

    def test_reads_other_header_rows_as_metadata(self, multirow_header_scans):
        assert multirow_header_scans[2].metadata == {"Probe": "contact", "Averaged": "10"}

    @pytest.mark.parametrize("quantity_label", ["%R", "Reflectance", "Abs", "value"])
    def test_does_not_use_quantity_label_as_id(self, quantity_label):
        assert_scans_match(read_rows([["nm", quantity_label], *SINGLE_SPECTRUM_ROWS]), [FILE_NAME], SPECTRA[:1])

    def test_skips_auxiliary_columns(self, auxiliary_column_scans):
        assert_scans_match(auxiliary_column_scans, [FILE_NAME], SPECTRA[:1])

    def test_lists_skipped_columns_in_note(self, auxiliary_column_scans):
        assert "Dark, SD" in auxiliary_column_scans[0].notes[0]["text"]

    @pytest.mark.parametrize("footer_rows", [[], [[], ["Collection time", "10:15"]]], ids=["no footer", "footer"])
    def test_reads_one_wavelength_column_per_sample(self, footer_rows):
        # Sample B is shifted by 5 nm and has 20 fewer bands.
        shifted_rows = np.column_stack([TABLE_WAVELENGTHS_NM + 5, SPECTRA[1]])[:-20].tolist() + [["", ""]] * 20
        rows = [[*left, *right] for left, right in zip(SINGLE_SPECTRUM_ROWS, shifted_rows, strict=True)]

        first_scan, second_scan = read_rows([["A", "", "B", ""], ["Wavelength (nm)", "%R"] * 2, *rows, *footer_rows])

        assert_scans_match([first_scan], ["A"], SPECTRA[:1])
        assert second_scan.name == "B"
        assert str(second_scan.grid) == "355–2305"
        assert second_scan.values[0] == pytest.approx(SPECTRA[1][0])

    def test_does_not_use_title_row_as_ids(self):
        header_rows = [["Report", "", "", ""], ["A", "", "B", ""], ["nm", "R"] * 2]
        rows = zip(WAVELENGTHS_NM, SPECTRA[0], WAVELENGTHS_NM, SPECTRA[1], strict=True)
        assert_scans_match(read_rows([*header_rows, *rows]), ["A", "B"], SPECTRA[:2])


class TestLongFormat:
    @pytest.fixture(scope="class")
    @classmethod
    def preview(cls, shared_client):
        files = {FILE_NAME: format_delimited([LONG_FORMAT_HEADER, *LONG_FORMAT_ROWS]).encode()}
        return upload_files(shared_client, files, path="/v1/batches/preview")

    @pytest.mark.parametrize(
        "encoder_name", ["csv", "semicolons and decimal commas", "Unicode text", "Excel", "Parquet"]
    )
    @pytest.mark.parametrize(
        "rows",
        [LONG_FORMAT_ROWS, sorted(LONG_FORMAT_ROWS, key=lambda row: row[1])],
        ids=["ordered by sample", "ordered by wavelength"],
    )
    def test_reads_one_scan_per_sample(self, encoder_name, rows):
        assert_scans_match(read_file("a", TABLE_ENCODERS[encoder_name]([LONG_FORMAT_HEADER, *rows])))

    def test_reads_repeated_id_as_separate_scans(self):
        rows = [["A", wavelength_nm, value] for _, wavelength_nm, value in LONG_FORMAT_ROWS]
        assert_scans_match(read_rows([LONG_FORMAT_HEADER, *rows]), ["A", "A", "A"])

    def test_skips_unit_and_total_rows(self):
        assert_scans_match(read_rows([LONG_FORMAT_HEADER, ["", "nm", "-"], *LONG_FORMAT_ROWS, ["Total", 9000, 99]]))

    def test_preview_includes_table_mapping(self, preview):
        (mapping,) = preview["tables"]
        assert mapping["layout"] == "row-a-value"
        assert mapping["id"] == "Sample"
        assert mapping["ids"] == TABLE_SAMPLE_IDS
        assert mapping["quantity"] == "reflectance"

    def test_preview_includes_spectra(self, preview):
        np.testing.assert_allclose(preview["spectra"][1]["reflectance"], SPECTRA[1], atol=1e-4)
