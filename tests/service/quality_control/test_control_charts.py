"""Check soils: detecting a change of instrument response, and the control charts that record it."""

from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.formats.synthetic import build_asd_file
from tests.support.api_requests import assert_ok_json, upload_files
from tests.support.calibration_requests import SITE_SPECTRA, create_site_calibration, simulate_second_instrument

FIELD_SPECTRUM = SITE_SPECTRA[50]
CHECK_SOIL_SPECTRUM = SITE_SPECTRA[40]


@pytest.fixture(scope="module")
def history(shared_client_per_database, shared_client_factory):
    """The responses from a series of scan sessions, during which the lamp of instrument 7 changes."""
    client = shared_client_per_database
    replica = shared_client_factory(database_url=client.service.settings.database_url.get_secret_value())
    calibration_id = create_site_calibration(client)["id"]
    rng = np.random.default_rng(0)

    def upload_session(target_client, session, *, has_new_lamp=False, has_check_soil=True, serial=7, **fields):
        spectra = {"field.asd": FIELD_SPECTRUM}
        if has_check_soil:
            spectra[f"QC_{session:05}.asd"] = CHECK_SOIL_SPECTRUM
        files = {}
        for file_name, spectrum in spectra.items():
            if has_new_lamp:
                spectrum = simulate_second_instrument(spectrum)
            noisy_spectrum = spectrum * rng.normal(1, 0.01) + rng.normal(0, 2e-4, len(spectrum))
            files[file_name] = build_asd_file(noisy_spectrum, serial=serial, minute=10 * session)
        return upload_files(target_client, files, **fields)

    history = SimpleNamespace(calibration_id=calibration_id)

    # Sessions 1 to 3 are uploaded out of order, before the check soil is registered.
    early_batches = [upload_session(client, session) for session in (3, 1, 2)]
    check_soil = assert_ok_json(client.post("/v1/check-soils", json={"sample_id": "qc"}))
    check_soil_path = f"/v1/check-soils/{check_soil['id']}"
    history.duplicate_response = client.post("/v1/check-soils", json={"sample_id": "qc"})

    # The instrument is stable, but a calibration is used from session 7, and session 3 is predicted again with it.
    history.stable_batches = [upload_session(client, session) for session in range(4, 7)]
    history.stable_batches += [upload_session(client, session, calibration=calibration_id) for session in range(7, 13)]
    assert_ok_json(
        client.post(f"/v1/batches/{early_batches[0]['batch_id']}/answers", json={"calibration": calibration_id})
    )

    # The lamp changes.
    history.failing_batch = upload_session(client, 13, has_new_lamp=True, calibration=calibration_id)
    history.batch_after_failure = upload_session(replica, 14, has_new_lamp=True, has_check_soil=False)
    history.batch_scanned_before_failure = upload_session(client, 0, has_check_soil=False)
    history.other_instrument_batch = upload_session(client, 14, has_new_lamp=True, serial=8)

    # The original lamp is restored.
    history.recovered_batch = upload_session(client, 15, calibration=calibration_id)
    history.batch_after_recovery = upload_session(replica, 16, has_check_soil=False)
    history.charts = assert_ok_json(client.get(f"{check_soil_path}/charts"))["charts"]
    history.failing_batch_means = assert_ok_json(client.post(f"/v1/batches/{history.failing_batch['batch_id']}/means"))

    # The check soil is deleted, and the lamp changes again.
    history.deletion_response = client.delete(check_soil_path)
    history.batch_after_deletion = upload_session(replica, 17, has_new_lamp=True)
    return history


def test_rejects_duplicate_check_soil(history):
    assert history.duplicate_response.status_code == 409


def test_change_of_calibration_does_not_fail_check(history):
    assert [batch["failed_checks"] for batch in history.stable_batches] == [[]] * 9


def test_change_of_lamp_fails_check(history):
    message = history.failing_batch["results"][0]["messages"][0]
    assert "In this batch, the check soil qc failed on instrument 7" in message["text"]


def test_failure_applies_to_later_batch_without_check_soil_on_replica(history):
    assert "At its last scan" in history.batch_after_failure["failed_checks"][0]["text"]


def test_failure_does_not_apply_to_earlier_scans(history):
    assert history.batch_scanned_before_failure["failed_checks"] == []


def test_failure_does_not_apply_to_other_instrument(history):
    assert history.other_instrument_batch["failed_checks"] == []


def test_passing_scan_clears_failure(history):
    assert history.recovered_batch["failed_checks"] == []
    assert history.batch_after_recovery["failed_checks"] == []


def test_each_instrument_has_own_chart(history):
    assert [chart["instrument"] for chart in history.charts] == ["7", "8"]


def test_chart_uses_calibration(history):
    assert history.charts[0]["calibration"] == history.calibration_id


def test_chart_has_limits_for_calibrated_properties(history):
    assert list(history.charts[0]["limits"]) == ["clay", "oc", "iron"]


def test_chart_of_single_scan_has_no_limits(history):
    assert history.charts[1]["limits"] == {}


def test_chart_lists_each_scan_once_in_chronological_order(history):
    scan_times = [point["scanned_at"] for point in history.charts[0]["points"]]
    assert len(scan_times) == 14
    assert scan_times == sorted(scan_times)


def test_chart_marks_only_failing_scan(history):
    assert [bool(point["failure"]) for point in history.charts[0]["points"]] == [False] * 12 + [True, False]


def test_batch_means_exclude_check_soil(history):
    assert history.failing_batch_means["groups"][0]["samples"] == 1


def test_deleted_check_soil_is_not_checked_on_replica(history):
    assert history.deletion_response.status_code == 204
    assert history.batch_after_deletion["failed_checks"] == []
