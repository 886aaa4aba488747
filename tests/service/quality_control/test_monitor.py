"""White reference checks: which panel scans fail, and where a failed check is reported."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.formats.synthetic import build_asd_file
from loamlight.service.prediction.batches import WRITE_CHUNK_SIZE
from tests.support.api_requests import assert_ok_json, get_message_codes, predict_via_api, read_workbook, upload_files
from tests.support.synthetic_spectra import SOIL_ASD_FILE, SOIL_SPECTRUM, WAVELENGTHS_NM, WHITE_REFERENCE_ASD_FILE

DIRTY_PANEL_SPECTRUM = 1 - 0.12 * np.exp((400 - WAVELENGTHS_NM) / 300)


def make_flat_spectrum(reflectance):
    return np.full(len(WAVELENGTHS_NM), reflectance)


def get_quality_report(client, batch):
    return assert_ok_json(client.get(f"/v1/batches/{batch['batch_id']}/quality"))


def read_failed_checks_counter(client):
    return float(re.search(r"^loamlight_failed_checks_total (\S+)", client.get("/metrics").text, re.MULTILINE)[1])


@pytest.mark.parametrize(
    ("file_name", "panel_spectrum"),
    [
        *(
            pytest.param("x.asd", make_flat_spectrum(reflectance), id=f"flat_at_{reflectance}")
            for reflectance in (1.06, 0.93, 0.88, 0.7, 0.45)
        ),
        pytest.param("x.asd", 0.9 * DIRTY_PANEL_SPECTRUM, id="dirty"),
        pytest.param("white_2.asd", 0.2 + 0.1 * np.sin(WAVELENGTHS_NM / 50), id="identified_by_file_name"),
    ],
)
def test_deviating_panel_fails_check(client, file_name, panel_spectrum):
    files = {"good.asd": WHITE_REFERENCE_ASD_FILE, file_name: build_asd_file(panel_spectrum), "soil.asd": SOIL_ASD_FILE}
    batch = upload_files(client, files)

    assert get_quality_report(client, batch)["passed"] is False
    soil_result = batch["results"][2]
    assert soil_result["status"] == "unfamiliar"
    assert get_message_codes(soil_result)[0] == "check_failed"


@pytest.fixture(scope="module")
def passed_check(shared_client_factory):
    """A batch of one valid panel scan and one soil, and its quality report."""
    client = shared_client_factory()
    batch = predict_via_api(client, make_flat_spectrum(0.99), SOIL_SPECTRUM)
    return SimpleNamespace(batch=batch, quality_report=get_quality_report(client, batch))


def test_single_panel_scan_reports_no_drift(passed_check):
    assert passed_check.quality_report["drift"] is None


def test_valid_panel_passes_check(passed_check):
    assert passed_check.quality_report["passed"] is True
    assert passed_check.batch["failed_checks"] == []
    assert passed_check.batch["results"][1]["status"] == "ok"


@pytest.fixture(scope="module", params=[2, WRITE_CHUNK_SIZE + 12], ids=["one_chunk", "two_chunks"])
def failed_check(request, shared_client_per_database):
    """The database's only batch, in which a panel scan that is 12% too dark follows the soils."""
    client, soil_count = shared_client_per_database, request.param
    initial_counter = read_failed_checks_counter(client)
    soil = {"values": SOIL_SPECTRUM, "metadata": {"lat": 52, "lon": 5}}
    batch = predict_via_api(client, *[soil] * soil_count, make_flat_spectrum(0.88))
    path = f"/v1/batches/{batch['batch_id']}"
    counter_increase = read_failed_checks_counter(client) - initial_counter
    yield SimpleNamespace(
        client=client, batch=batch, path=path, soil_count=soil_count, counter_increase=counter_increase
    )
    client.delete(path)


def test_failed_check_flags_every_soil_result(failed_check):
    soil_results = failed_check.batch["results"][:-1]
    assert {result["status"] for result in soil_results} == {"unfamiliar"}
    assert {get_message_codes(result)[0] for result in soil_results} == {"check_failed"}


def test_logged_batch_with_failed_check_equals_response(failed_check):
    assert assert_ok_json(failed_check.client.get(failed_check.path)) == failed_check.batch


def test_failed_check_increments_counter_once(failed_check):
    assert failed_check.counter_increase == 1


def test_reading_batch_does_not_increment_counter(failed_check):
    initial_counter = read_failed_checks_counter(failed_check.client)
    assert_ok_json(failed_check.client.get(failed_check.path))
    assert read_failed_checks_counter(failed_check.client) == initial_counter


def test_batch_list_reports_failed_check(failed_check):
    (summary,) = assert_ok_json(failed_check.client.get("/v1/batches"))["batches"]
    assert summary["failed_checks"] == failed_check.batch["failed_checks"]
    assert summary["counts"]["ok"] == 0
    assert summary["counts"]["unfamiliar"] == failed_check.soil_count


@pytest.mark.parametrize("export_format", ["csv", "geojson"])
def test_text_export_reports_failed_check_for_every_result(failed_check, export_format):
    text = failed_check.client.get(f"{failed_check.path}/export?format={export_format}").text
    assert text.count("FAILED: The white reference panel deviated by 12.0%") == failed_check.soil_count + 1


def test_workbook_reports_failed_check(failed_check):
    workbook = read_workbook(failed_check.client.get(f"{failed_check.path}/export?format=xlsx").content)
    first_result_row = workbook["Results"][1]
    assert first_result_row[-2].startswith("FAILED")


def test_batch_means_report_failed_check(failed_check):
    means = assert_ok_json(failed_check.client.post(f"{failed_check.path}/means"))
    assert means["failed_checks"] == failed_check.batch["failed_checks"]
