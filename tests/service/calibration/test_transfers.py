"""Transferring a calibration to a second instrument with rescans of its samples."""

from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.formats.synthetic import build_asd_file
from tests.support.api_requests import (
    assert_ok_json,
    get_error_detail,
    get_message_codes,
    predict_via_api,
    upload_files,
)
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    create_site_calibration,
    get_prediction_array,
    make_lab_sheet_lines,
    post_calibration,
    post_lab_sheet,
    simulate_second_instrument,
)
from tests.support.synthetic_spectra import WAVELENGTHS_NM, WHITE_REFERENCE_ASD_FILE

HELD_OUT_SPECTRA = SITE_SPECTRA[30:70]
HELD_OUT_CLAY = SITE_LAB_VALUES["clay"][30:70]
PRIMARY_SERIAL = 7
SECONDARY_SERIAL = 8


def make_rescans(soil_indices, id_indices=None):
    """Return second-instrument scans of `soil_indices`, with the ids of the soils `id_indices` (default: their own)."""
    return [
        {"id": f"s{id_index}", "values": simulate_second_instrument(SITE_SPECTRA[soil_index]).tolist()}
        for soil_index, id_index in zip(soil_indices, id_indices or soil_indices, strict=True)
    ]


def predict_results(client, calibration, spectra, instrument):
    return predict_via_api(client, *spectra, calibration=calibration["id"], instrument=instrument)["results"]


def compute_clay_rmse(results):
    return np.sqrt(np.mean((get_prediction_array(results, "clay") - HELD_OUT_CLAY) ** 2))


@pytest.fixture(scope="module")
def transfer(shared_client_per_database):
    """A calibration on the instrument "bench", its transfer to "field" with ten rescans, and later versions."""
    client = shared_client_per_database
    original = create_site_calibration(client, instrument="bench")
    transferred = create_site_calibration(
        client, spectra=make_rescans(range(10)), extends=original["id"], instrument="field"
    )
    path = f"/v1/calibrations/{transferred['id']}"
    archive = client.get(f"{path}/export").content
    new_samples = [
        rescan | {"lab": {"clay": clay}}
        for rescan, clay in zip(make_rescans(range(90, 95)), SITE_LAB_VALUES["clay"][90:95], strict=True)
    ]
    extended = create_site_calibration(client, spectra=new_samples, extends=transferred["id"], instrument="field")
    imported = assert_ok_json(client.post("/v1/calibrations/import", files={"file": archive}))
    refitted = assert_ok_json(client.post(f"{path}/refit", json={}))
    return SimpleNamespace(
        client=client,
        original=original,
        transferred=transferred,
        extended=extended,
        imported=imported,
        refitted=refitted,
        primary_results=predict_results(client, original, HELD_OUT_SPECTRA, "bench"),
    )


def test_rescans_do_not_count_as_samples(transfer):
    assert transfer.transferred["samples"] == 25


def test_report_shows_transfer_reduces_rmse(transfer):
    clay_report = transfer.transferred["report"]["transfers"]["field"]["properties"]["clay"]
    assert clay_report["rmse_after"] < 0.3 * clay_report["rmse_before"]


def test_transfer_does_not_change_predictions_on_primary_instrument(transfer):
    results = predict_results(transfer.client, transfer.transferred, HELD_OUT_SPECTRA, "bench")
    expected = get_prediction_array(transfer.primary_results, "clay")
    assert get_prediction_array(results, "clay") == pytest.approx(expected)


def test_transferred_calibration_round_trips_through_archive(transfer):
    assert transfer.imported == transfer.transferred


@pytest.mark.parametrize("version", ["transferred", "extended", "refitted"])
def test_secondary_instrument_is_about_as_accurate_as_primary(transfer, version):
    spectra = simulate_second_instrument(HELD_OUT_SPECTRA)
    results = predict_results(transfer.client, getattr(transfer, version), spectra, "field")
    assert compute_clay_rmse(results) < 1.15 * compute_clay_rmse(transfer.primary_results)
    assert np.mean([result["status"] == "ok" for result in results]) > 0.85


@pytest.mark.parametrize(
    ("version", "instrument"),
    [("original", "field"), ("transferred", "third"), ("transferred", None)],
    ids=["before_transfer", "unknown_instrument", "unnamed_instrument"],
)
def test_flags_instrument_without_transfer(transfer, version, instrument):
    results = predict_results(transfer.client, getattr(transfer, version), HELD_OUT_SPECTRA, instrument)
    assert {get_message_codes(result)[0] for result in results} == {"other_instrument"}


@pytest.fixture(scope="module")
def transfer_poster(shared_client_factory):
    """A function that posts rescans as a transfer of one shared calibration, and returns the response."""
    client = shared_client_factory()
    calibration_id = create_site_calibration(client)["id"]

    def post_transfer(rescans, **fields):
        return post_calibration(client, spectra=rescans, extends=calibration_id, instrument="field", **fields)

    return post_transfer


def test_excludes_mislabeled_rescan(transfer_poster):
    calibration = assert_ok_json(transfer_poster(make_rescans([*range(9), 12], id_indices=range(10))))
    assert [exclusion["sample_id"] for exclusion in calibration["report"]["left_out"]] == ["s9"]


def test_rejects_fewer_than_five_rescans(transfer_poster):
    assert "at least 5" in get_error_detail(transfer_poster(make_rescans(range(4))))


def test_rejects_rescans_of_other_soils(transfer_poster):
    response = transfer_poster(make_rescans(range(40, 50), id_indices=range(10)))
    assert "does not look like" in get_error_detail(response)


def test_rejects_rescans_with_narrower_wavelength_range(transfer_poster):
    rescans = [rescan | {"values": rescan["values"][:1200]} for rescan in make_rescans(range(10))]
    response = transfer_poster(rescans, wavelengths=WAVELENGTHS_NM[:1200].tolist())
    assert "does not cover" in get_error_detail(response)


@pytest.fixture(scope="module")
def file_transfer(shared_client_factory):
    """A calibration from ASD files, transferred to a new serial number and, separately, to a new lamp."""
    client = shared_client_factory()
    files = {f"s{index}.asd": build_asd_file(SITE_SPECTRA[index], serial=PRIMARY_SERIAL) for index in range(25)}
    lines = make_lab_sheet_lines(range(25), **{"Clay %": SITE_LAB_VALUES["clay"]})
    calibration = assert_ok_json(post_lab_sheet(client, upload_files(client, files), lines))

    def upload_rescans(serial):
        # Soil 50 is not in the calibration.
        rescans = {f"s{index}.asd": build_rescan_file(index, serial) for index in [*range(8), 50]}
        return {"batches": [upload_files(client, rescans)["batch_id"]]}

    path = f"/v1/calibrations/{calibration['id']}/transfers"
    new_lamp_body = upload_rescans(PRIMARY_SERIAL)
    return SimpleNamespace(
        client=client,
        unnamed_lamp_response=client.post(path, json=new_lamp_body),
        new_lamp=assert_ok_json(client.post(path, json=new_lamp_body | {"instrument": "lamp 2"})),
        new_serial=assert_ok_json(client.post(path, json=upload_rescans(SECONDARY_SERIAL))),
    )


def build_rescan_file(soil_index, serial):
    return build_asd_file(simulate_second_instrument(SITE_SPECTRA[soil_index]), serial=serial)


def upload_soil_and_panel(client, calibration, serial, **fields):
    files = {"a.asd": build_rescan_file(60, serial), "white.asd": WHITE_REFERENCE_ASD_FILE}
    return upload_files(client, files, calibration=calibration["id"], **fields)["results"]


parametrize_file_transfers = pytest.mark.parametrize(
    ("version", "serial", "fields"),
    [("new_lamp", PRIMARY_SERIAL, {"instrument": "lamp 2"}), ("new_serial", SECONDARY_SERIAL, {})],
    ids=["selected_by_name", "selected_by_serial_number"],
)


@parametrize_file_transfers
def test_applies_transfer_to_uploaded_file(file_transfer, version, serial, fields):
    result, _ = upload_soil_and_panel(file_transfer.client, getattr(file_transfer, version), serial, **fields)
    assert result["status"] == "ok"
    assert result["predictions"]["clay"]["value"] == pytest.approx(SITE_LAB_VALUES["clay"][60], abs=4)


@parametrize_file_transfers
def test_detects_white_reference_after_transfer(file_transfer, version, serial, fields):
    _, panel_result = upload_soil_and_panel(file_transfer.client, getattr(file_transfer, version), serial, **fields)
    assert "white_reference" in get_message_codes(panel_result)


def test_transfer_to_same_serial_number_requires_instrument_name(file_transfer):
    assert "a name of its own" in get_error_detail(file_transfer.unnamed_lamp_response)


def test_prediction_with_ambiguous_serial_number_asks_for_instrument_name(file_transfer):
    result, _ = upload_soil_and_panel(file_transfer.client, file_transfer.new_lamp, PRIMARY_SERIAL)
    assert "Name the instrument" in result["messages"][0]["text"]
