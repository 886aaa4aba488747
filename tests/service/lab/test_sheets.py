"""Calibrating from a lab sheet and logged scans: matching ids, the preview and saved column overrides."""

from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.formats.synthetic import build_asd_file, simulate_soil_reflectance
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
    get_prediction_array,
    make_lab_sheet_lines,
    post_lab_sheet,
    predict_site_batch,
)
from tests.support.synthetic_spectra import WAVELENGTHS_NM

CARBON = SITE_LAB_VALUES["oc"]
CLAY = SITE_LAB_VALUES["clay"]
CARBON_COLUMN = {"SOC g/kg": CARBON}


def preview_sheet(client, batch, lines):
    return assert_ok_json(post_lab_sheet(client, batch, lines, "calibrations/sheet/preview"))


def test_workflow_from_instrument_files_to_calibrated_predictions(client_per_database):
    client = client_per_database

    # Upload two replicate scans of each of 50 soils, and select 20 for the lab.
    files = {
        f"{index:03}_{replicate:05}.asd": build_asd_file(SITE_SPECTRA[index], serial=7)
        for index in range(50)
        for replicate in range(2)
    }
    batch = upload_files(client, files, group_by="name")
    batch_path = f"/v1/batches/{batch['batch_id']}"
    suggestions = assert_ok_json(client.get(f"{batch_path}/suggestions?count=20"))["samples"]
    suggested_indices = [int(sample["sample_id"]) for sample in suggestions]
    assert len(set(suggested_indices)) == 20

    # Calibrate from a sheet in percent, with decimal commas, ids without leading zeros, and one unknown id.
    data_lines = [f"{index};{CARBON[index] / 10:.2f}".replace(".", ",") for index in suggested_indices]
    calibration = assert_ok_json(post_lab_sheet(client, batch, ["Sample;SOC %", *data_lines, "999;1,5"]))
    report = calibration["report"]
    assert report["left_out"] == [{"sample_id": "999", "reason": "No scanned sample has this id."}]
    assert report["columns"][1]["property"] == "oc"
    assert report["columns"][1]["factor"] == 10

    # Predict the batch again with the calibration.
    calibrated_batch = assert_ok_json(client.post(f"{batch_path}/answers", json={"calibration": calibration["id"]}))
    np.testing.assert_allclose(get_prediction_array(calibrated_batch["results"], "oc"), CARBON[:50], atol=5)

    # The calibration has its own copy of the scans, so a refit does not need the batches.
    assert client.delete(batch_path).status_code == 204
    assert client.delete(f"/v1/batches/{calibrated_batch['batch_id']}").status_code == 204
    refitted = assert_ok_json(client.post(f"/v1/calibrations/{calibration['id']}/refit", json={}))
    assert refitted["report"]["properties"] == report["properties"]

    # Later scans are flagged if they are from another instrument or of another kind of soil.
    files = {
        "a": build_asd_file(SITE_SPECTRA[60], serial=7),
        "b": build_asd_file(SITE_SPECTRA[60], serial=8),
        "c": build_asd_file(0.6 * simulate_soil_reflectance(WAVELENGTHS_NM, clay=3), serial=7),
    }
    familiar, other_instrument, outlier = upload_files(client, files, calibration=calibration["id"])["results"]
    assert familiar["status"] == "ok"
    assert other_instrument["status"] == "unfamiliar"
    assert get_message_codes(other_instrument)[0] == "other_instrument"
    assert other_instrument["predictions"]["oc"]["upper"] > familiar["predictions"]["oc"]["upper"]
    assert outlier["status"] == "unfamiliar"
    assert get_message_codes(outlier)[0] == "outside_calibration"


def test_excludes_id_that_occurs_in_two_directories(client):
    files = {f"north/{index}.asd": build_asd_file(SITE_SPECTRA[index]) for index in range(12)}
    files["south/3.asd"] = build_asd_file(SITE_SPECTRA[50])
    lines = ["id,Clay %", *(f"{index},{CLAY[index]:.1f}" for index in range(12))]

    calibration = assert_ok_json(post_lab_sheet(client, upload_files(client, files), lines))

    assert calibration["samples"] == 11
    assert [exclusion["sample_id"] for exclusion in calibration["report"]["left_out"]] == ["3"]


def test_rejects_sheet_without_matching_ids(client):
    batch = predict_via_api(client, *SITE_SPECTRA[:12])
    assert "group the scans first" in get_error_detail(post_lab_sheet(client, batch, ["Sample,SOC %", "X,1"]))


def post_sheet_for_two_batches(client, second_batch_spectra):
    """Post a sheet for a batch of soils 0 to 19 and a batch that has `second_batch_spectra` under the same ids."""
    first_batch = predict_site_batch(client, range(20))
    second_batch = predict_via_api(
        client, *({"id": f"s{index}", "values": spectrum} for index, spectrum in enumerate(second_batch_spectra))
    )
    lines = make_lab_sheet_lines(range(20), **CARBON_COLUMN)
    return post_lab_sheet(client, None, lines, batch=[first_batch["batch_id"], second_batch["batch_id"]])


def test_rejects_different_soils_with_same_id_across_batches(client):
    response = post_sheet_for_two_batches(client, SITE_SPECTRA[50:70])
    assert "Scans of different soils have this id" in get_error_detail(response)


def test_merges_rescans_with_same_id_across_batches(client):
    response = post_sheet_for_two_batches(client, 0.95 * SITE_SPECTRA[:20] + 0.004)
    assert assert_ok_json(response)["samples"] == 20


@pytest.fixture(scope="module")
def duplicate_rows_report(shared_client_factory):
    """The report for a sheet with a second row for s0 that is 1 g/kg higher, and one for s1 that is 15 g/kg higher."""
    client = shared_client_factory()
    lines = [*make_lab_sheet_lines(range(12), **CARBON_COLUMN), f"s0,{CARBON[0] + 1}", f"s1,{CARBON[1] + 15}"]
    return assert_ok_json(post_lab_sheet(client, predict_site_batch(client, range(12)), lines))["report"]


def test_averages_duplicate_rows_that_agree(duplicate_rows_report):
    lab_values = {point["sample_id"]: point["lab"] for point in duplicate_rows_report["properties"]["oc"]["points"]}
    assert lab_values["s0"] == pytest.approx(CARBON[0] + 0.5, rel=1e-3)


def test_excludes_duplicate_rows_that_disagree(duplicate_rows_report):
    (exclusion,) = duplicate_rows_report["left_out"]
    assert exclusion["sample_id"] == "s1"
    assert "differ too much" in exclusion["reason"]


@pytest.fixture(scope="module")
def hint_previewer(shared_client_factory):
    """A function from the carbon values of soils 0 to 24 to the hints in their sheet's preview."""
    client = shared_client_factory()
    batch = predict_site_batch(client, range(25))

    def preview_hints(carbon):
        return preview_sheet(client, batch, make_lab_sheet_lines(range(25), **{"SOC g/kg": carbon}))["hints"]

    return preview_hints


def test_preview_of_aligned_sheet_has_no_hints(hint_previewer):
    assert hint_previewer(CARBON) == []


@pytest.mark.parametrize("deleted_index", [0, 10], ids=["from_first_row", "from_middle_row"])
def test_preview_hints_at_values_offset_by_one_row(hint_previewer, deleted_index):
    hint = hint_previewer(np.delete(CARBON, deleted_index))[0]
    assert "ids may be mismatched" in hint
    assert "one row down" in hint


@pytest.fixture(scope="module")
def preview(shared_client_per_database):
    """The preview of a sheet of 12 rows for a batch of 10 soils, and the lab results of s0 immediately afterwards."""
    client = shared_client_per_database
    batch = predict_site_batch(client, range(10))
    body = preview_sheet(client, batch, make_lab_sheet_lines(range(12), **{"SOC %": CARBON / 10, "Clay": CLAY}))
    lab_results = assert_ok_json(client.get("/v1/lab-results?sample_id=s0"))["results"]
    return SimpleNamespace(batch=batch, body=body, lab_results=lab_results)


def test_preview_counts_total_and_matched_rows(preview):
    assert preview.body["rows"] == 12
    assert preview.body["matched"] == 10


def test_preview_shows_use_of_each_column(preview):
    assert [column["use"] for column in preview.body["columns"]] == ["id", "result", "result"]


def test_preview_compares_converted_value_with_prediction(preview):
    example = preview.body["columns"][1]["examples"][0]
    assert example["value"] == pytest.approx(CARBON[0], rel=1e-3)
    assert example["expected"] == pytest.approx(preview.batch["results"][0]["predictions"]["oc"]["value"], rel=1e-3)


def test_preview_asks_for_missing_unit(preview):
    assert "unit" in preview.body["columns"][2]["question"]


def test_preview_stores_no_lab_results(preview):
    assert preview.lab_results == []


def test_column_overrides_are_saved_per_laboratory(client_per_database):
    client = client_per_database
    batch = predict_site_batch(client, range(30))
    first_sheet = make_lab_sheet_lines(range(12), Clay=CLAY, **CARBON_COLUMN)
    second_sheet = make_lab_sheet_lines(range(12, 24), Clay=CLAY, **CARBON_COLUMN)
    overrides = {"columns": {"Clay": {"unit": "%"}, "SOC g/kg": "ignore"}, "methods": {"clay": "Hydrometer"}}

    # Without `laboratory`, the headers identify the lab. Its overrides must not apply to "Acme" in the second pass.
    for lab_fields in ({}, {"laboratory": "Acme"}):
        assert "Clay" in post_lab_sheet(client, batch, second_sheet, **lab_fields).json()["questions"]
        assert_ok_json(post_lab_sheet(client, batch, first_sheet, **overrides, **lab_fields))

        # The unit and method are reused. Ignoring a valid column applies to one sheet only.
        report = assert_ok_json(post_lab_sheet(client, batch, second_sheet, **lab_fields))["report"]
        assert list(report["properties"]) == ["clay", "oc"]
        assert report["properties"]["clay"]["method"] == "Hydrometer"

    # A sheet with other headers gets the overrides only through the lab's name, which is case-insensitive.
    clay_sheet = make_lab_sheet_lines(range(12), Clay=CLAY)
    assert post_lab_sheet(client, batch, clay_sheet, laboratory="acme").status_code == 200
    assert post_lab_sheet(client, batch, clay_sheet, laboratory="Other").status_code == 422
    assert post_lab_sheet(client, batch, clay_sheet, laboratory="").status_code == 422
