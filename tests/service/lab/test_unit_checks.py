"""Plausibility checks of the units of lab values, in sheets and in JSON requests."""

from types import SimpleNamespace

import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail, predict_via_api
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    create_site_calibration,
    get_prediction_array,
    make_lab_sheet_lines,
    post_calibration,
    post_lab_sheet,
    predict_site_batch,
)


def get_question(response, header):
    return response.json()["questions"][header]


@pytest.fixture(scope="module")
def scans(shared_client_factory):
    """A batch of 12 soils, for requests that are rejected and so store nothing."""
    client = shared_client_factory()
    return SimpleNamespace(client=client, batch=predict_site_batch(client, range(12)))


@pytest.mark.parametrize(
    ("header", "source_property", "factor"),
    [
        pytest.param("Ca mg/kg", "ca", 1 / 200, id="cmol_labeled_as_mg"),
        pytest.param("Mg cmol/kg", "mg", 1, id="mg_labeled_as_cmol"),
        pytest.param("CEC cmol/kg", "cec", 10, id="ten_times_too_high"),
        pytest.param("Total N g/kg", "n", 0.1, id="ten_times_too_low"),
        pytest.param("Olsen P g/kg", "k", 1, id="mg_labeled_as_g_for_property_not_in_model"),
    ],
)
def test_sheet_with_implausible_unit_gets_question(scans, header, source_property, factor):
    lab_values = factor * get_prediction_array(scans.batch["results"], source_property)
    response = post_lab_sheet(scans.client, scans.batch, make_lab_sheet_lines(range(12), **{header: lab_values}))
    assert "is the unit right?" in get_question(response, header)


def test_repeating_header_as_answer_confirms_implausible_unit(client):
    batch = predict_via_api(client, *SITE_SPECTRA[:12])
    carbon_percent = get_prediction_array(batch["results"], "oc") / 10
    # Spectra without ids are numbered from 1.
    lines = ["Sample,SOC g/kg", *(f"{number},{value:.2f}" for number, value in enumerate(carbon_percent, 1))]
    assert "is the unit right?" in get_question(post_lab_sheet(client, batch, lines), "SOC g/kg")

    calibration = assert_ok_json(post_lab_sheet(client, batch, lines, columns={"SOC g/kg": "SOC g/kg"}))

    assert calibration["samples"] == 12


def test_implausible_unit_in_answer_requires_confirmation(client):
    batch = predict_site_batch(client, range(12))
    lines = make_lab_sheet_lines(range(12), SOC=SITE_LAB_VALUES["oc"] / 100)
    assert "is the unit right?" in get_question(post_lab_sheet(client, batch, lines, columns={"SOC": "g/kg"}), "SOC")

    calibration = assert_ok_json(post_lab_sheet(client, batch, lines, columns={"SOC": "g/kg, confirmed"}))

    assert calibration["samples"] == 12


@pytest.fixture(scope="module")
def extendable_fit(shared_client_factory):
    """A calibration named "Site", and a batch of six soils that are not in it."""
    client = shared_client_factory()
    calibration = create_site_calibration(client, units={"iron": "g/kg"})
    return SimpleNamespace(client=client, calibration=calibration, batch=predict_site_batch(client, range(30, 36)))


@pytest.mark.parametrize(
    ("header", "lab_values", "expected_text"),
    [
        pytest.param("Iron g/kg", SITE_LAB_VALUES["iron"] / 10, "extends gives", id="added_property_too_low"),
        pytest.param("SOC g/kg", SITE_LAB_VALUES["oc"] * 1.724, "above the intervals", id="organic_matter_as_carbon"),
    ],
)
def test_extension_is_checked_against_extended_calibration(extendable_fit, header, lab_values, expected_text):
    lines = make_lab_sheet_lines(range(30, 36), **{header: lab_values})
    response = post_lab_sheet(
        extendable_fit.client, extendable_fit.batch, lines, extends=extendable_fit.calibration["id"]
    )
    assert expected_text in get_question(response, header)


def test_plausible_extension_needs_no_batch_or_name(extendable_fit):
    lines = make_lab_sheet_lines(range(30, 36), **{"SOC g/kg": SITE_LAB_VALUES["oc"]})
    extension = assert_ok_json(post_lab_sheet(extendable_fit.client, None, lines, extends="Site", name=""))
    assert extension["samples"] == 31
    assert extension["name"] == "Site"
    assert extension["extends"] == extendable_fit.calibration["id"]


@pytest.fixture(scope="module")
def model_carbon(scans):
    """The uncalibrated model's carbon predictions for soils 0 to 24."""
    return get_prediction_array(predict_via_api(scans.client, *SITE_SPECTRA[:25])["results"], "oc")


def predict_carbon_after_refit(client, lab_values, confirmed):
    calibration = create_site_calibration(client, lab={"oc": lab_values}, confirmed=confirmed)
    refitted = assert_ok_json(client.post(f"/v1/calibrations/{calibration['id']}/refit", json={}))
    return predict_via_api(client, SITE_SPECTRA[30], calibration=refitted["id"])["results"][0]["predictions"]["oc"]


def test_rejects_json_values_in_impossible_unit(client, model_carbon):
    response = post_calibration(client, lab={"ca": 0.3 * model_carbon})
    assert "list the property in `confirmed`" in get_error_detail(response)


def test_json_values_in_implausible_unit_add_caveat_to_predictions(client, model_carbon):
    prediction = predict_carbon_after_refit(client, model_carbon / 6, confirmed=[])
    assert "caveat" in prediction
    assert prediction["grade"] == "screening only"


def test_confirmed_json_values_add_no_caveat_to_predictions(client, model_carbon):
    prediction = predict_carbon_after_refit(client, model_carbon / 6, confirmed=["oc"])
    assert "caveat" not in prediction
    assert prediction["grade"] != "screening only"
