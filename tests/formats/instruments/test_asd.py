"""Reading ASD binary files."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loamlight.formats import read_file
from loamlight.formats.synthetic import build_asd_file
from loamlight.spectra.grid import ASD_GRID
from tests.support.synthetic_spectra import SOIL_ASD_FILE, SOIL_SPECTRUM

# The file layout is repeated here, and not imported, so that a wrong offset in the reader fails these tests.
HEADER_BYTES = 484
VALUE_BYTES = 8
VERSION_OFFSET = 0
SAVE_TIME_OFFSET = 160
DATA_TYPE_OFFSET = 186
WAVELENGTH_STEP_OFFSET = 195
VALUE_FORMAT_OFFSET = 199
ALARM_FLAGS_OFFSET = 422
REFERENCE_FLAG_OFFSET = HEADER_BYTES + 2151 * VALUE_BYTES
REFERENCE_VALUES_OFFSET = REFERENCE_FLAG_OFFSET + 20
RAW_DATA_TYPE = b"\0"


def replace_bytes(offset, replacement, content=SOIL_ASD_FILE):
    return content[:offset] + replacement + content[offset + len(replacement) :]


def read_scan(content):
    (scan,) = read_file("a.asd", content)
    return scan


@pytest.mark.parametrize("version", [b"ASD", b"as6", b"as7", b"as8"])
@pytest.mark.parametrize("description", [b"", b"Spectralon, 5 inch"], ids=["no description", "description"])
class TestSupportedVersions:
    @pytest.fixture
    def scan(self, version, description):
        content = build_asd_file(
            SOIL_SPECTRUM, version=version, description=description, splices_nm=(1000, 1830), serial=18020, minute=5
        )
        # Neither the file extension nor trailing bytes may affect the result.
        (scan,) = read_file("any.name", content + b"\xff\xfe\xfd")
        return scan

    def test_reads_reflectance(self, scan):
        assert scan.grid == ASD_GRID
        np.testing.assert_allclose(scan.values, SOIL_SPECTRUM, rtol=1e-6)

    def test_reads_header_metadata(self, scan):
        assert scan.splices_nm == (1000, 1830)
        assert scan.instrument_serial == "18020"
        assert scan.scanned_at == "2026-01-01T09:05:00"


def test_converts_raw_counts_with_white_reference_to_reflectance():
    scan = read_scan(replace_bytes(DATA_TYPE_OFFSET, RAW_DATA_TYPE))
    np.testing.assert_allclose(scan.values, SOIL_SPECTRUM, rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        pytest.param(replace_bytes(REFERENCE_FLAG_OFFSET, b"\0\0"), "no white reference", id="reference flag unset"),
        pytest.param(
            replace_bytes(DATA_TYPE_OFFSET, RAW_DATA_TYPE, build_asd_file(SOIL_SPECTRUM, version=b"ASD")),
            "no white reference",
            id="raw counts in version 1",
        ),
        pytest.param(replace_bytes(DATA_TYPE_OFFSET, b"\2"), "holds radiance", id="radiance"),
        pytest.param(replace_bytes(DATA_TYPE_OFFSET, b"\4"), "irradiance", id="irradiance"),
        pytest.param(replace_bytes(DATA_TYPE_OFFSET, b"\6"), "transmittance", id="transmittance"),
    ],
)
def test_rejects_quantity_other_than_reflectance(content, expected_text):
    error = read_scan(content).error
    assert error["code"] == "not_reflectance"
    assert expected_text in error["text"]


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        pytest.param(replace_bytes(VERSION_OFFSET, b"as4"), "version as4", id="unsupported version"),
        pytest.param(replace_bytes(VALUE_FORMAT_OFFSET, b"\1"), "integer", id="integer values"),
        pytest.param(
            replace_bytes(WAVELENGTH_STEP_OFFSET, struct.pack("<f", np.nan)), "header is damaged", id="NaN step"
        ),
        pytest.param(SOIL_ASD_FILE[:100], "truncated", id="truncated header"),
        pytest.param(SOIL_ASD_FILE[:9000], "truncated", id="truncated spectrum"),
        pytest.param(SOIL_ASD_FILE[:-1], "truncated", id="truncated white reference"),
        pytest.param(b"", "empty", id="empty file"),
        pytest.param(b"\x0a\x0a\xfe\xfe" + bytes(900), "Bruker OPUS", id="OPUS magic number"),
    ],
)
def test_rejects_unreadable_file(content, expected_text):
    error = read_scan(content).error
    assert error["code"] == "unreadable"
    assert expected_text in error["text"]


def test_reads_band_with_zero_white_reference_as_nan():
    band_index = 1050
    scan = read_scan(replace_bytes(REFERENCE_VALUES_OFFSET + VALUE_BYTES * band_index, bytes(VALUE_BYTES)))
    assert np.flatnonzero(np.isnan(scan.values)).tolist() == [band_index]


def test_warns_of_saturation_alarm():
    scan = read_scan(replace_bytes(ALARM_FLAGS_OFFSET, b"\4"))
    assert scan.error is None
    assert [note["code"] for note in scan.notes] == ["instrument_alarm"]


def test_ignores_invalid_save_time():
    scan = read_scan(replace_bytes(SAVE_TIME_OFFSET, b"\xff" * 18))
    assert scan.error is None
    assert scan.scanned_at is None
    assert scan.notes == []


@given(offset=st.integers(0, HEADER_BYTES - 1), replacement=st.binary(min_size=1, max_size=8))
def test_corrupt_header_yields_error_or_one_value_per_band(offset, replacement):
    scan = read_scan(replace_bytes(offset, replacement))
    assert scan.error or len(scan.values) == len(scan.grid)
