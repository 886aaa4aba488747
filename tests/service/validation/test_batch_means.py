"""Drawing a batch's validation samples at random, and correcting its means with their lab results."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail, predict_via_api
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    create_site_calibration,
    make_lab_sheet_lines,
    post_lab_sheet,
    predict_site_batch,
)

CARBON = SITE_LAB_VALUES["oc"]


def post_means(client, batch, **body):
    return client.post(f"/v1/batches/{batch['batch_id']}/means", json=body or None)


def get_carbon_estimate(client, batch, **body):
    (group,) = assert_ok_json(post_means(client, batch, **body))["groups"]
    return group["properties"]["oc"]


def select_soil_indices(client, batch, query):
    samples = assert_ok_json(client.get(f"/v1/batches/{batch['batch_id']}/{query}"))["samples"]
    return [int(sample["sample_id"].removeprefix("s")) for sample in samples]


@pytest.fixture(scope="module")
def survey(shared_client_per_database):
    """A batch of two fields of 50 soils and one rejected scan, and a validation on 30 soils that were drawn from it.

    The calibration has a bias of +2 g/kg. The other selections and `unvalidated_estimate` precede the validation.
    """
    client = shared_client_per_database
    calibration_id = create_site_calibration(client, lab={"oc": CARBON + 2})["id"]
    spectra = [
        {"id": f"s{index}", "values": SITE_SPECTRA[index], "metadata": {"field": "north" if index < 75 else "south"}}
        for index in range(25, 125)
    ]
    batch = predict_via_api(client, *spectra, [0.1], calibration=calibration_id)
    survey = SimpleNamespace(
        client=client,
        calibration_id=calibration_id,
        batch=batch,
        draw=select_soil_indices(client, batch, "draw?count=30"),
        smaller_draw=select_soil_indices(client, batch, "draw?count=9"),
        exhaustive_draw=select_soil_indices(client, batch, "draw?count=200"),
        draw_without_suggestions=select_soil_indices(client, batch, "draw?count=75&suggested=25"),
        suggestions=select_soil_indices(client, batch, "suggestions"),
        unvalidated_estimate=get_carbon_estimate(client, batch),
    )
    lines = make_lab_sheet_lines(survey.draw, **{"SOC %": CARBON / 10})
    response = post_lab_sheet(client, batch, lines, f"calibrations/{calibration_id}/validations")
    survey.validation_id = assert_ok_json(response)["id"]
    return survey


def test_smaller_draw_is_prefix_of_larger_draw(survey):
    assert survey.smaller_draw == survey.draw[:9]


def test_draw_is_limited_to_samples_with_predictions(survey):
    assert sorted(survey.exhaustive_draw) == list(range(25, 125))


def test_draw_excludes_suggested_samples(survey):
    assert len(survey.draw_without_suggestions) == 75
    assert len(survey.suggestions) == 25
    assert set(survey.draw_without_suggestions).isdisjoint(survey.suggestions)


def test_draw_excludes_validated_samples(survey):
    remaining_indices = select_soil_indices(survey.client, survey.batch, "draw?count=200")
    assert set(remaining_indices) == set(range(25, 125)) - set(survey.draw)


def test_mean_without_validation_has_no_interval(survey):
    assert survey.unvalidated_estimate["lower"] is None


def test_mean_without_validation_retains_calibration_bias(survey):
    assert survey.unvalidated_estimate["mean"] - CARBON[25:].mean() > 1.5


@pytest.fixture(scope="module")
def field_groups(survey):
    response = post_means(survey.client, survey.batch, validation=survey.validation_id, by="field")
    return assert_ok_json(response)["groups"]


def test_groups_samples_by_metadata_key(field_groups):
    assert [group["samples"] for group in field_groups] == [50, 50]


def test_validation_removes_bias_from_group_means(field_groups):
    means = [group["properties"]["oc"]["mean"] for group in field_groups]
    assert means == pytest.approx([CARBON[25:75].mean(), CARBON[75:].mean()], abs=0.5)


@pytest.mark.parametrize("group_index", [0, 1], ids=["north", "south"])
def test_validation_gives_group_mean_narrow_interval(field_groups, group_index):
    estimate = field_groups[group_index]["properties"]["oc"]
    assert 0.2 < estimate["upper"] - estimate["lower"] < 1.2


def test_rejects_unknown_metadata_key(survey):
    assert "Available keys: field" in get_error_detail(post_means(survey.client, survey.batch, by="farm"))


def test_validation_does_not_apply_to_other_soils_with_same_ids(survey):
    validated_ids = [f"s{index}" for index in survey.draw[:25]]
    batch = predict_site_batch(survey.client, range(25), validated_ids, calibration=survey.calibration_id)
    assert get_carbon_estimate(survey.client, batch, validation=survey.validation_id)["lower"] is None


def test_rejects_validation_of_other_predictor(survey):
    uncalibrated_batch = predict_site_batch(survey.client, survey.draw)
    response = post_means(survey.client, uncalibrated_batch, validation=survey.validation_id)
    assert "another calibration" in get_error_detail(response, 409)


# Soils 0 to 9 are validated, and soils 10 to 19 get stored lab results. Those are 5 g/kg too high, so that the mean
# shows whether they were used. One decimal is written to a sheet without rounding.
SHEET_CARBON = np.concatenate([CARBON[:10], CARBON[10:20] + 5]).round(1)


def post_carbon_sheet(client, batch, indices, method, path):
    lines = make_lab_sheet_lines(indices, **{"SOC g/kg": SHEET_CARBON})
    return assert_ok_json(post_lab_sheet(client, batch, lines, path, methods={"oc": method}))


@pytest.fixture(scope="module")
def half_validated(shared_client_factory):
    """A batch of 20 soils, of which ten are validated by "Dry combustion", and its estimate from that alone."""
    client = shared_client_factory()
    batch = predict_site_batch(client, range(20))
    validation = post_carbon_sheet(client, batch, range(10), "Dry combustion", "models/default/validations")
    assert validation["properties"]["oc"]["method"] == "Dry combustion"
    estimate = get_carbon_estimate(client, batch, validation=validation["id"])
    return SimpleNamespace(client=client, batch=batch, validation_id=validation["id"], initial_estimate=estimate)


def estimate_with_stored_results(half_validated, method):
    """Store results by `method` for soils 10 to 19, which supersede any earlier ones, and return the new estimate."""
    client, batch = half_validated.client, half_validated.batch
    post_carbon_sheet(client, batch, range(10, 20), method, "lab-results")
    latest_result = assert_ok_json(client.get("/v1/lab-results?sample_id=s10"))["results"][-1]
    assert latest_result["method"] == method
    return get_carbon_estimate(client, batch, validation=half_validated.validation_id)


def test_mean_uses_stored_results_whose_method_differs_only_by_case(half_validated):
    # Every soil then has a lab value, so the estimate is their mean.
    expected = pytest.approx(SHEET_CARBON.mean(), abs=0.01)
    assert half_validated.initial_estimate["mean"] != expected

    estimate = estimate_with_stored_results(half_validated, "DRY COMBUSTION")

    assert estimate["mean"] == expected


def test_mean_ignores_stored_results_of_different_method(half_validated):
    assert estimate_with_stored_results(half_validated, "Walkley-Black") == half_validated.initial_estimate
