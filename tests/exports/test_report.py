"""The HTML report of a batch."""

import re
from types import SimpleNamespace

import pytest

from loamlight.formats.synthetic import build_asd_file
from tests.support.api_requests import assert_ok_json, get_error_detail, read_workbook, upload_files
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    make_lab_sheet_lines,
    post_lab_sheet,
    predict_site_batch,
)
from tests.support.files import TABLE_SPECTRA, TABLE_WAVELENGTHS_NM, format_delimited
from tests.support.synthetic_spectra import WHITE_REFERENCE_ASD_FILE

# Three soils, an empty file with HTML in its name, and a white reference.
SCAN_FILES = {f"s{index}.asd": build_asd_file(SITE_SPECTRA[index], serial=7) for index in range(3)} | {
    "<i>.asd": b"",
    "w.asd": WHITE_REFERENCE_ASD_FILE,
}
# A value followed by the grade letter A.
APPROXIMATE_VALUE_PATTERN = re.compile(r"\d A ")


def extract_text(response):
    """Return the report without its tags and stylesheet, and with whitespace collapsed. Entities stay escaped."""
    assert response.status_code == 200, response.text
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", response.text, flags=re.DOTALL).split())


@pytest.fixture(scope="module")
def report_path(shared_client):
    return f"/v1/batches/{upload_files(shared_client, SCAN_FILES)['batch_id']}/report"


@pytest.fixture(scope="module")
def report_text(shared_client, report_path):
    return extract_text(shared_client.get(report_path, params={"client": "<script>A & B", "laboratory": "Our lab"}))


@pytest.fixture(scope="module")
def filtered_report_text(shared_client, report_path):
    options = {"samples": ["s1.asd"], "properties": ["cec"], "per_sample": True}
    return extract_text(shared_client.post(report_path, json=options))


@pytest.fixture(scope="module")
def calibrated_exports(shared_client_per_database):
    """The exports of a calibrated batch with a check soil, before and after a validation lowers the grade of clay."""
    client = shared_client_per_database
    uncalibrated_batch = predict_site_batch(client, range(60))
    calibration_lines = make_lab_sheet_lines(range(25), **{"Clay %": SITE_LAB_VALUES["clay"]})
    calibration_id = assert_ok_json(post_lab_sheet(client, uncalibrated_batch, calibration_lines, name="Spring"))["id"]
    assert_ok_json(client.post("/v1/check-soils", json={"sample_id": "s1"}))
    calibrated_batch = assert_ok_json(
        client.post(f"/v1/batches/{uncalibrated_batch['batch_id']}/answers", json={"calibration": calibration_id})
    )
    batch_path = f"/v1/batches/{calibrated_batch['batch_id']}"
    text_before_validation = extract_text(client.get(f"{batch_path}/report"))

    biased_lines = make_lab_sheet_lines(range(25, 55), **{"Clay %": SITE_LAB_VALUES["clay"] + 14})
    assert_ok_json(
        post_lab_sheet(client, uncalibrated_batch, biased_lines, f"calibrations/{calibration_id}/validations")
    )
    return SimpleNamespace(
        text_before_validation=text_before_validation,
        text_after_validation=extract_text(client.get(f"{batch_path}/report")),
        worksheets=read_workbook(client.get(f"{batch_path}/export?format=xlsx").content),
    )


def test_escapes_html_in_client_name(report_text):
    assert "Client &lt;script&gt;A &amp; B" in report_text


def test_counts_rejected_sample_but_not_white_reference(report_text):
    assert "Samples 4, of which 1 could not be predicted" in report_text


@pytest.mark.parametrize(
    "expected",
    [
        pytest.param("They are not laboratory analyses", id="predicted"),
        pytest.param("was not fitted to this instrument", id="uncalibrated"),
        pytest.param(
            "Not validated against independent laboratory results: Clay, pH in water, Organic carbon", id="unvalidated"
        ),
    ],
)
def test_includes_disclaimer(report_text, expected):
    assert expected in report_text


def test_includes_white_reference_check(report_text):
    assert "The white reference stayed within 2%" in report_text


def test_lists_rejected_sample_with_reason(report_text):
    assert "&lt;i&gt;.asd No values. The file is empty" in report_text


def test_removes_backticks_from_messages(shared_client):
    # Reflectance × 10,000 is rejected with a message that names `quantity`.
    table = [["sample_id", *TABLE_WAVELENGTHS_NM.tolist()], ["scaled", *(TABLE_SPECTRA[0] * 10_000).tolist()]]
    batch = upload_files(shared_client, SCAN_FILES | {"scaled.csv": format_delimited(table).encode()})
    assert any("`" in message["text"] for result in batch["results"] for message in result["messages"])
    response = shared_client.get(f"/v1/batches/{batch['batch_id']}/report")
    assert "value type" in extract_text(response)
    assert "`" not in response.text


def test_states_size_of_sample_selection(filtered_report_text):
    assert "1, chosen from a batch of 4" in filtered_report_text


def test_includes_only_selected_samples(filtered_report_text):
    assert re.findall(r"Sample (s\d)", filtered_report_text) == ["s1"]


def test_omits_unselected_property(filtered_report_text):
    assert "Clay" not in filtered_report_text


def test_rejects_unknown_sample(shared_client, report_path):
    assert "no sample 'x'" in get_error_detail(shared_client.get(f"{report_path}?samples=x"))


def test_rejects_unknown_property(shared_client, report_path):
    assert "no property 'p'" in get_error_detail(shared_client.get(f"{report_path}?properties=p"))


@pytest.mark.parametrize("expected", ["“Spring”", "25 local samples"], ids=["name", "sample count"])
def test_describes_calibration(calibrated_exports, expected):
    assert expected in calibrated_exports.text_after_validation


def test_includes_check_soil_scanned_on_same_day(calibrated_exports):
    assert "check soil s1 was scanned" in calibrated_exports.text_after_validation


def test_adds_regrade_notice_after_validation_lowers_grade(calibrated_exports):
    assert "regraded" not in calibrated_exports.text_before_validation
    assert "Clay has been regraded as screening only" in calibrated_exports.text_after_validation


def test_replaces_stored_grade_letters_after_validation_lowers_grade(calibrated_exports):
    assert APPROXIMATE_VALUE_PATTERN.search(calibrated_exports.text_before_validation)
    assert not APPROXIMATE_VALUE_PATTERN.search(calibrated_exports.text_after_validation)


def test_workbook_names_same_calibration_as_report(calibrated_exports):
    assert "Spring" in dict(calibrated_exports.worksheets["About"])["Calibration"]
