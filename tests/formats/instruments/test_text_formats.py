"""Reading the text files of instruments: ViewSpec exports, Spectral Evolution .sed and Spectra Vista .sig."""

import numpy as np
import pytest

from loamlight.formats import read_file
from loamlight.formats.synthetic import simulate_soil_reflectance
from tests.support.files import COLUMN_MAJOR_TABLE, format_delimited, make_sed_file, make_sig_file


def read_viewspec_scan(white_reference_line):
    header = "\nHeader\0\0\nThe instrument number was  18875/1\nJoin between VNIR and SWIR1 was 1000 nm\n"
    body = format_delimited([["Wavelength", "a.asd"], *(row[:2] for row in COLUMN_MAJOR_TABLE[1:])], "\t")
    (scan,) = read_file("a.txt", f"{header}{white_reference_line}\n\n{body}".encode())
    return scan


def read_sig_scan_with_time(time_text):
    (scan,) = read_file("a.sig", make_sig_file().replace(b"data=", f"time= {time_text}, {time_text}\ndata=".encode()))
    return scan


def test_reads_viewspec_header_metadata():
    scan = read_viewspec_scan("Data is compared to a white reference:")
    assert scan.error is None
    assert scan.name == "a.asd"
    assert scan.splices_nm == (1000,)
    assert scan.instrument_serial == "18875"


def test_rejects_viewspec_export_without_white_reference():
    scan = read_viewspec_scan("Data is not compared to a white reference")
    assert scan.error["code"] == "not_reflectance"


@pytest.mark.parametrize("decimal_separator", [".", ","], ids=["decimal point", "decimal comma"])
class TestSigFile:
    @pytest.fixture
    def scan(self, decimal_separator):
        (scan,) = read_file("a.sig", make_sig_file(decimal_separator))
        return scan

    def test_splits_detector_overlaps_at_midpoints(self, scan):
        wavelengths_nm = scan.grid.wavelengths_nm
        # `make_sig_file` gives each detector its own gain, which identifies the source of each band.
        detector_gains = np.select([wavelengths_nm <= 990, wavelengths_nm > 1904], [0.9, 1.1], 1)
        expected_percent = 100 * simulate_soil_reflectance(wavelengths_nm) * detector_gains

        assert scan.splices_nm == (990, 1904)
        np.testing.assert_allclose(scan.values, expected_percent, atol=1e-3)

    def test_reads_instrument_serial(self, scan):
        assert scan.instrument_serial == "A23"


@pytest.mark.parametrize(
    ("time_text", "expected_time"),
    [
        pytest.param("5/27/2025 10:15:02PM", "2025-05-27T22:15:02", id="12-hour clock without space"),
        pytest.param("5/6/2025 10:15:02 AM", "2025-05-06T10:15:02", id="12-hour clock implies month first"),
        pytest.param("27/05/2025 14:15:02", "2025-05-27T14:15:02", id="day first"),
        pytest.param("05/27/2025 14:15:02", "2025-05-27T14:15:02", id="month first"),
        pytest.param("05/05/2025 14:15:02", "2025-05-05T14:15:02", id="day equals month"),
    ],
)
def test_parses_unambiguous_sig_time(time_text, expected_time):
    scan = read_sig_scan_with_time(time_text)
    assert scan.scanned_at == expected_time
    assert scan.notes == []


def test_omits_ambiguous_sig_time_with_warning():
    scan = read_sig_scan_with_time("05/06/2025 14:15:02")
    assert scan.scanned_at is None
    assert [note["code"] for note in scan.notes] == ["time_unclear"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_terminator", ["\r\n", "\r"], ids=["CRLF", "CR"])
@pytest.mark.parametrize(
    ("ascii_content", "expected_serial"),
    [(make_sed_file("Reflect. %", 100), "15B"), (make_sig_file(), "A23")],
    ids=["sed", "sig"],
)
def test_scan_is_independent_of_text_encoding(ascii_content, expected_serial, line_terminator, encoding):
    non_ascii_text = ascii_content.decode().replace("\n", "\nOperator: Müller\n", 1)
    (expected,) = read_file("a", ascii_content)

    (actual,) = read_file("a", non_ascii_text.replace("\n", line_terminator).encode(encoding))

    assert actual.error is None
    assert actual.grid == expected.grid
    assert actual.instrument_serial == expected.instrument_serial == expected_serial
    np.testing.assert_array_equal(actual.values, expected.values)
