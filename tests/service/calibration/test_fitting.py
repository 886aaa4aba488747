"""Creating a calibration from inline lab values: accuracy, verdicts and invalid requests."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from tests.support.api_requests import assert_ok_json, get_error_detail, predict_via_api
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    create_site_calibration,
    get_prediction_array,
    post_calibration,
)


@pytest.fixture(scope="module")
def site(shared_client_per_database):
    """The database's only calibration, fitted on 25 soils, and its predictions of the other 100."""
    client = shared_client_per_database
    calibration = create_site_calibration(client, methods={"oc": "Dry combustion"}, units={"iron": "g/kg"})
    batch = predict_via_api(client, *SITE_SPECTRA[25:], calibration=calibration["id"])
    return SimpleNamespace(
        client=client,
        calibration=calibration,
        property_reports=calibration["report"]["properties"],
        batch=batch,
        results=batch["results"],
        first_predictions=batch["results"][0]["predictions"],
    )


def compute_held_out_rmse(results, name):
    return np.sqrt(np.mean((get_prediction_array(results, name) - SITE_LAB_VALUES[name][25:]) ** 2))


def test_verdict_distinguishes_calibrated_from_added_properties(site):
    verdicts = {name: report["verdict"] for name, report in site.property_reports.items()}
    assert verdicts == {"oc": "calibrated", "clay": "calibrated", "iron": "added"}


@pytest.mark.parametrize("name", SITE_LAB_VALUES)
def test_held_out_rmse_is_below_quarter_of_standard_deviation(site, name):
    assert compute_held_out_rmse(site.results, name) < 0.25 * SITE_LAB_VALUES[name].std()


@pytest.mark.parametrize("name", SITE_LAB_VALUES)
def test_reported_rmse_is_within_factor_two_of_held_out_rmse(site, name):
    held_out_rmse = compute_held_out_rmse(site.results, name)
    assert 0.5 * held_out_rmse < site.property_reports[name]["rmse_after"] < 2 * held_out_rmse


@pytest.mark.parametrize("name", SITE_LAB_VALUES)
def test_reported_rmse_is_below_that_of_site_mean(site, name):
    report = site.property_reports[name]
    assert report["rmse_after"] < report["rmse_site_mean"]


def test_interval_coverage_is_near_90_percent(site):
    is_covered = []
    for name, lab_values in SITE_LAB_VALUES.items():
        lower, upper = (get_prediction_array(site.results, name, bound) for bound in ("lower", "upper"))
        is_covered.append((lower <= lab_values[25:]) & (lab_values[25:] <= upper))
    assert 0.8 < np.mean(is_covered) < 0.98


def test_held_out_soils_of_same_site_are_ok(site):
    assert np.mean([result["status"] == "ok" for result in site.results]) > 0.95


def test_texture_fractions_sum_to_100(site):
    np.testing.assert_allclose(sum(get_prediction_array(site.results, name) for name in ("clay", "silt", "sand")), 100)


def test_organic_matter_is_proportional_to_calibrated_carbon(site):
    expected = 1.724 * get_prediction_array(site.results, "oc")
    np.testing.assert_allclose(get_prediction_array(site.results, "om"), expected, rtol=2e-3)


def test_marks_only_fitted_properties_and_organic_matter_as_calibrated(site):
    calibrated_names = {name for name, prediction in site.first_predictions.items() if prediction["calibrated"]}
    assert calibrated_names == {"oc", "om", "clay", "iron"}


def test_calibration_raises_grade_of_fitted_property_only(site):
    assert site.first_predictions["oc"]["grade"] == "approximate"
    assert site.first_predictions["ph_h2o"]["grade"] == "screening only"


def test_added_property_has_requested_unit(site):
    assert site.first_predictions["iron"]["unit"] == "g/kg"


def test_batch_records_calibration_id(site):
    assert site.batch["calibration"] == site.calibration["id"]


def test_batch_records_lab_method(site):
    assert site.batch["methods"]["oc"] == "Dry combustion"


def test_stored_calibration_equals_response(site):
    assert assert_ok_json(site.client.get(f"/v1/calibrations/{site.calibration['id']}")) == site.calibration


def test_lists_created_calibration(site):
    summaries = assert_ok_json(site.client.get("/v1/calibrations"))["calibrations"]
    assert [summary["id"] for summary in summaries] == [site.calibration["id"]]


@pytest.fixture(scope="module")
def uninformative_fit(shared_client_factory):
    """A calibration on the model's own CEC predictions, noise and a constant, and its predictions of another soil."""
    client = shared_client_factory()
    model_cec = get_prediction_array(predict_via_api(client, *SITE_SPECTRA[:26])["results"], "cec")
    lab_values = {"cec": model_cec, "noise": np.random.default_rng(1).normal(size=25), "constant": [3] * 25}
    calibration = create_site_calibration(client, lab=lab_values)
    (result,) = predict_via_api(client, SITE_SPECTRA[25], calibration=calibration["id"])["results"]
    return SimpleNamespace(
        property_reports=calibration["report"]["properties"], predictions=result["predictions"], model_cec=model_cec[25]
    )


def test_retains_model_prediction_that_calibration_does_not_improve(uninformative_fit):
    assert uninformative_fit.property_reports["cec"]["verdict"] == "model_kept"
    assert uninformative_fit.predictions["cec"]["value"] == pytest.approx(uninformative_fit.model_cec, rel=1e-3)
    assert uninformative_fit.predictions["cec"]["calibrated"] is False


@pytest.mark.parametrize("name", ["noise", "constant"])
def test_omits_property_that_spectra_do_not_predict(uninformative_fit, name):
    assert uninformative_fit.property_reports[name]["verdict"] == "not_offered"
    assert name not in uninformative_fit.predictions


def test_report_lists_exactly_the_submitted_properties(uninformative_fit):
    assert list(uninformative_fit.property_reports) == ["cec", "noise", "constant"]


def test_interval_surrounds_retained_prediction_of_unskewed_property(client_factory, tmp_path):
    # In this copy of the model, CEC is not on the square-root scale.
    bundle_directory = shutil.copytree(SHIPPED_MODELS_DIRECTORY / "rese-ap", tmp_path / "models" / "unskewed")
    manifest = json.loads((bundle_directory / "manifest.json").read_text("utf-8"))
    manifest["properties"]["cec"]["skewed"] = False
    manifest["version"] = "0123456789ab"
    (bundle_directory / "manifest.json").write_text(json.dumps(manifest))
    client = client_factory(models_dir=bundle_directory.parent)
    model_cec = get_prediction_array(predict_via_api(client, *SITE_SPECTRA[:65], model="unskewed")["results"], "cec")
    lab_cec = model_cec * (1 + 0.002 * (-1) ** np.arange(65))
    calibration = create_site_calibration(client, lab={"cec": lab_cec}, model="unskewed")
    assert calibration["report"]["properties"]["cec"]["verdict"] == "model_kept"

    results = predict_via_api(client, *SITE_SPECTRA[25:65], calibration=calibration["id"])["results"]

    ok_results = [result for result in results if result["status"] == "ok"]
    assert ok_results
    value, lower, upper = (get_prediction_array(ok_results, "cec", key) for key in ("value", "lower", "upper"))
    np.testing.assert_array_less(0.95 * value, lower)
    np.testing.assert_array_less(lower, value)
    np.testing.assert_array_less(value, upper)


def test_reports_outlying_lab_value_as_suspect(client):
    carbon = SITE_LAB_VALUES["oc"].copy()
    carbon[7] *= 10
    calibration = create_site_calibration(client, lab={"oc": carbon})
    assert calibration["report"]["properties"]["oc"]["suspects"] == ["s7"]


@pytest.fixture(scope="module")
def empty_client(shared_client_factory):
    return shared_client_factory()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        pytest.param({"rows": range(5)}, "at least 8 samples", id="too_few_samples"),
        pytest.param({"lab": {}}, "No spectrum has `lab`", id="no_lab_values"),
        pytest.param({"lab": {"clay": [250] * 25}}, "spectra[0].lab: clay is 250 %", id="value_out_of_range"),
    ],
)
def test_rejects_invalid_calibration_request(empty_client, arguments, expected_message):
    assert expected_message in get_error_detail(post_calibration(empty_client, **arguments))


def test_rejects_prediction_with_unknown_calibration(empty_client):
    response = empty_client.post("/v1/predict", json={"spectra": [{"values": []}], "calibration": "x"})
    assert "no calibration" in get_error_detail(response, 404)
