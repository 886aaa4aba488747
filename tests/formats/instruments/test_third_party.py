"""Reading JCAMP-DX and ENVI files, and the errors for unreadable JCAMP-DX, ENVI, OPUS and SPC files."""

import numpy as np
import pytest

from loamlight.formats import read_file
from loamlight.formats.synthetic import build_zip_archive
from tests.support.api_requests import assert_ok_json, upload_files
from tests.support.files import TABLE_SPECTRA, TABLE_WAVELENGTHS_NM, make_envi_files, make_jcamp_file, make_spc_file

# Each case is a file's content and a substring of its error text.
REJECTED_FILE_CASES = {
    "JCAMP-DX transmittance": (make_jcamp_file(unit="TRANSMITTANCE"), "transmittance"),
    "JCAMP-DX with wrong point count": (make_jcamp_file(point_count=300), "JCAMP-DX"),
    "truncated JCAMP-DX": (make_jcamp_file()[:900], "JCAMP-DX"),
    "corrupt OPUS": (b"\x0a\x0a\xfe\xfe" + bytes(600), "OPUS"),
    "Galactic SPC": (make_spc_file(), "Galactic SPC"),
    "ENVI header without library": (make_envi_files()["lib.hdr"], "Give its .sli"),
}


def test_reads_jcamp_dx_with_y_factor():
    (scan,) = read_file("a.jdx", make_jcamp_file())
    np.testing.assert_allclose(scan.grid.wavelengths_nm, TABLE_WAVELENGTHS_NM)
    np.testing.assert_allclose(scan.values, TABLE_SPECTRA[0], atol=1e-5)


@pytest.mark.parametrize("case_name", REJECTED_FILE_CASES)
def test_rejection_names_format_or_cause(case_name):
    content, expected_text = REJECTED_FILE_CASES[case_name]
    assert expected_text in read_file("a", content)[0].error["text"]


@pytest.mark.parametrize("case_name", REJECTED_FILE_CASES)
def test_rejection_writes_nothing_to_stdout(case_name, capfd):
    content, _ = REJECTED_FILE_CASES[case_name]
    read_file("a", content)
    assert capfd.readouterr().out == ""


@pytest.fixture(
    scope="module",
    params=[make_envi_files(), {"a.zip": build_zip_archive(make_envi_files())}],
    ids=["separate files", "zip"],
)
def envi_results(request, shared_client):
    return upload_files(shared_client, request.param)["results"]


def test_reads_envi_sample_ids_from_header(envi_results):
    assert [result["id"] for result in envi_results] == ["a", "b", "c"]


def test_scales_envi_spectrum_with_header_units(shared_client, envi_results):
    spectrum = assert_ok_json(shared_client.get(f"/v1/results/{envi_results[2]['result_id']}/spectrum"))
    np.testing.assert_allclose(spectrum["wavelengths"], TABLE_WAVELENGTHS_NM)
    np.testing.assert_allclose(spectrum["reflectance"], TABLE_SPECTRA[2], atol=1e-4)
