"""Lab results that are stored without a calibration, and their use by suggestions and later calibrations."""

from types import SimpleNamespace

import pytest

from tests.support.api_requests import assert_ok_json
from tests.support.calibration_requests import SITE_LAB_VALUES, make_lab_sheet_lines, post_lab_sheet, predict_site_batch

CARBON_COLUMN = {"SOC g/kg": SITE_LAB_VALUES["oc"]}
CORRECTED_CARBON = 20


def get_suggestions(client, batch, count):
    return assert_ok_json(client.get(f"/v1/batches/{batch['batch_id']}/suggestions?count={count}"))


def get_soil_indices(suggestions):
    return [int(sample["sample_id"].removeprefix("s")) for sample in suggestions["samples"]]


def list_lab_results(client, **query):
    return assert_ok_json(client.get("/v1/lab-results", params=query))["results"]


@pytest.fixture(scope="module")
def deliveries(shared_client_per_database):
    """The responses as the lab results of ten suggested soils are stored in two deliveries, used and deleted."""
    client = shared_client_per_database
    batch = predict_site_batch(client, range(40))
    indices = get_soil_indices(get_suggestions(client, batch, 10))
    steps = SimpleNamespace(suggested_indices=indices, first_sample_id=f"s{indices[0]}")

    # The first delivery has five of the soils.
    lines = make_lab_sheet_lines(indices[:5], **CARBON_COLUMN)
    steps.first_delivery_id = assert_ok_json(post_lab_sheet(client, batch, lines, "lab-results"))["delivery"]
    steps.later_suggestions = get_suggestions(client, batch, 40)
    steps.first_sample_results = list_lab_results(client, sample_id=steps.first_sample_id)

    # The second has the other five, and a correction for the first soil.
    lines = [*make_lab_sheet_lines(indices[5:], **CARBON_COLUMN), f"{steps.first_sample_id},{CORRECTED_CARBON}"]
    assert_ok_json(post_lab_sheet(client, batch, lines, "lab-results"))

    # Replace the batch with one of the same scans, and add one of other soils with the same ids.
    assert client.delete(f"/v1/batches/{batch['batch_id']}").status_code == 204
    same_scans_batch_id = predict_site_batch(client, range(40))["batch_id"]
    other_soils_batch = predict_site_batch(client, range(60, 100), [f"s{index}" for index in range(40)])
    steps.calibration = assert_ok_json(
        client.post("/v1/calibrations/sheet", files={"batch": (None, same_scans_batch_id)})
    )
    steps.other_soils_results = list_lab_results(client, batch=other_soils_batch["batch_id"])

    # Delete the first delivery.
    steps.deletion_response = client.delete(f"/v1/lab-results/{steps.first_delivery_id}")
    steps.remaining_results = list_lab_results(client, batch=same_scans_batch_id)
    return steps


def test_suggestions_skip_samples_with_stored_results(deliveries):
    assert deliveries.later_suggestions["analysed"] == 5
    assert len(deliveries.later_suggestions["samples"]) == 35


def test_suggestions_continue_earlier_ranking(deliveries):
    next_indices = get_soil_indices(deliveries.later_suggestions)[:5]
    assert len(set(next_indices) & set(deliveries.suggested_indices[5:])) >= 3


def test_stored_result_records_provenance(deliveries):
    (lab_result,) = deliveries.first_sample_results
    assert lab_result["delivery"] == deliveries.first_delivery_id
    assert lab_result["property"] == "oc"
    assert lab_result["origin"] == "lab.csv, row 2, SOC g/kg"


def test_stored_results_apply_to_same_scans_in_new_batch(deliveries):
    assert deliveries.calibration["samples"] == 10


def test_later_delivery_supersedes_earlier_value(deliveries):
    points = deliveries.calibration["report"]["properties"]["oc"]["points"]
    lab_values = {point["sample_id"]: point["lab"] for point in points}
    assert lab_values[deliveries.first_sample_id] == CORRECTED_CARBON


def test_stored_results_do_not_apply_to_other_soils_with_same_ids(deliveries):
    assert deliveries.other_soils_results == []


def test_deleting_delivery_removes_only_its_results(deliveries):
    assert deliveries.deletion_response.status_code == 204
    assert len(deliveries.remaining_results) == 6
