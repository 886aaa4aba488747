"""Validating a calibration or an uncalibrated model: the statistics, the resulting grades and excluded samples."""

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
    predict_site_batch,
    simulate_second_instrument,
)

CARBON = SITE_LAB_VALUES["oc"]
# No calibration or validation includes this soil.
HELD_OUT_SPECTRUM = SITE_SPECTRA[120]


def make_samples(indices, carbon=CARBON):
    return [
        {"id": f"s{index}", "values": SITE_SPECTRA[index].tolist(), "lab": {"oc": carbon[index]}} for index in indices
    ]


def post_validation(client, calibration, samples, **fields):
    return client.post(f"/v1/calibrations/{calibration['id']}/validations", json={"spectra": samples} | fields)


def predict_grades(client, **fields):
    (result,) = predict_via_api(client, HELD_OUT_SPECTRUM, **fields)["results"]
    return {name: prediction["grade"] for name, prediction in result["predictions"].items()}


@pytest.fixture(scope="module")
def history(shared_client_per_database, shared_client_factory):
    """Three successive validations of one calibration, and the grades that a replica gives after each."""
    client = shared_client_per_database
    replica = shared_client_factory(database_url=client.service.settings.database_url.get_secret_value())
    calibration = create_site_calibration(client)
    history = SimpleNamespace()
    history.earlier_batch = predict_site_batch(replica, range(25, 65), calibration=calibration["id"])

    # 12 soils are too few to raise a grade.
    assert_ok_json(post_validation(client, calibration, make_samples(range(25, 37))))
    history.grades_after_small = predict_grades(replica, calibration=calibration["id"])

    # 40 soils are enough.
    history.passing = assert_ok_json(post_validation(client, calibration, make_samples(range(25, 65))))
    history.grades_after_passing = predict_grades(replica, calibration=calibration["id"])

    # These lab values are 6 g/kg higher.
    history.failing = assert_ok_json(post_validation(client, calibration, make_samples(range(70, 76), CARBON + 6)))
    history.grades_after_failing = predict_grades(replica, calibration=calibration["id"])
    history.logged_batch = assert_ok_json(client.get(f"/v1/batches/{history.earlier_batch['batch_id']}"))
    history.stored_passing = assert_ok_json(client.get(f"/v1/validations/{history.passing['id']}"))

    assert_ok_json(client.post(f"/v1/validations/{history.failing['id']}/withdrawal"))
    history.list_after_withdrawal = assert_ok_json(replica.get(f"/v1/calibrations/{calibration['id']}/validations"))
    return history


@pytest.mark.parametrize("name", ["oc", "om", "clay"])
def test_small_validation_does_not_raise_grade(history, name):
    assert history.grades_after_small[name] == "approximate"


def test_statistics_match_prediction_errors(history):
    errors = get_prediction_array(history.earlier_batch["results"], "oc") - CARBON[25:65]
    report = history.passing["properties"]["oc"]
    assert report["bias"] == pytest.approx(errors.mean(), abs=0.01)
    assert report["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), abs=0.01)


def test_passing_validation_reports_quantitative_grade(history):
    assert history.passing["properties"]["oc"]["grade"] == "quantitative"


@pytest.mark.parametrize("name", ["oc", "om"])
def test_passing_validation_raises_grade_of_later_predictions(history, name):
    assert history.grades_after_passing[name] == "quantitative"


def test_validation_does_not_raise_grade_of_other_property(history):
    assert history.grades_after_passing["clay"] == "approximate"


def test_failing_validation_reports_significant_bias(history):
    assert history.failing["properties"]["oc"]["bias_significant"] is True


@pytest.mark.parametrize("name", ["oc", "om"])
def test_failing_validation_lowers_grade_of_later_predictions(history, name):
    assert history.grades_after_failing[name] == "screening only"


def test_validation_does_not_change_logged_batch(history):
    assert history.logged_batch == history.earlier_batch


def test_validation_does_not_change_earlier_validation(history):
    assert history.stored_passing == history.passing


def test_list_marks_withdrawn_validation(history):
    validations = history.list_after_withdrawal["validations"]
    assert ["withdrawn_at" in validation for validation in validations] == [False, False, True]


def test_withdrawal_restores_grade(history):
    assert history.list_after_withdrawal["grades"]["oc"] == "quantitative"


def test_validated_grade_does_not_apply_to_unfamiliar_result(client):
    calibration = create_site_calibration(client, instrument="bench")
    assert_ok_json(post_validation(client, calibration, make_samples(range(25, 65)), instrument="bench"))

    assert predict_grades(client, calibration=calibration["id"], instrument="bench")["oc"] == "quantitative"
    assert predict_grades(client, calibration=calibration["id"], instrument="other")["oc"] == "screening only"


@pytest.fixture(scope="module")
def transfer(shared_client_factory):
    """A calibration that is transferred from the instrument "bench" to "field", and validated on "bench" only."""
    client = shared_client_factory()
    rescans = [
        {"id": f"s{index}", "values": simulate_second_instrument(SITE_SPECTRA[index]).tolist()} for index in range(10)
    ]
    original = create_site_calibration(client, instrument="bench")
    calibration = create_site_calibration(client, spectra=rescans, extends=original["id"], instrument="field")
    assert_ok_json(post_validation(client, calibration, make_samples(range(25, 65)), instrument="bench"))
    return SimpleNamespace(client=client, calibration=calibration)


@pytest.mark.parametrize(
    ("instrument", "spectrum", "expected_grade"),
    [
        pytest.param("bench", HELD_OUT_SPECTRUM, "quantitative", id="validated"),
        pytest.param("field", simulate_second_instrument(HELD_OUT_SPECTRUM), "approximate", id="not_validated"),
    ],
)
def test_batch_view_shows_grade_for_instrument_of_batch(transfer, instrument, spectrum, expected_grade):
    batch = predict_via_api(transfer.client, spectrum, calibration=transfer.calibration["id"], instrument=instrument)
    view = assert_ok_json(transfer.client.get(f"/v1/batches/{batch['batch_id']}/view"))
    assert batch["results"][0]["predictions"]["oc"]["grade"] == expected_grade
    assert view["basis"]["grades"]["oc"] == expected_grade


@pytest.fixture
def regraded_client(client_factory, tmp_path):
    """A client with the additional model "regraded": a copy of "default" whose carbon grade is "approximate".

    No shipped model can show a downgrade. Every grade of "default" is already the lowest, and the other models flag
    the synthetic soils as unfamiliar.
    """
    bundle_directory = shutil.copytree(SHIPPED_MODELS_DIRECTORY / "default", tmp_path / "models" / "regraded")
    manifest = json.loads((bundle_directory / "manifest.json").read_text("utf-8"))
    manifest["properties"]["oc"]["grade"] = "approximate"
    (bundle_directory / "manifest.json").write_text(json.dumps(manifest))
    return client_factory(models_dir=bundle_directory.parent)


def predict_model_carbon(client, model):
    return get_prediction_array(predict_site_batch(client, range(40), model=model)["results"], "oc")


def validate_model(client, model, carbon):
    body = {"spectra": make_samples(range(40), carbon)}
    return assert_ok_json(client.post(f"/v1/models/{model}/validations", json=body))


def get_listed_grades(client, model):
    return assert_ok_json(client.get(f"/v1/models/{model}/validations"))["grades"]


@pytest.mark.parametrize(("model", "initial_grade"), [("default", "screening only"), ("regraded", "approximate")])
def test_passing_validation_does_not_raise_grade_of_uncalibrated_model(regraded_client, model, initial_grade):
    validation = validate_model(regraded_client, model, 1.001 * predict_model_carbon(regraded_client, model))

    assert validation["properties"]["oc"]["grade"] == "quantitative"
    assert get_listed_grades(regraded_client, model) == {"oc": initial_grade}
    assert predict_grades(regraded_client, model=model)["oc"] == initial_grade


def test_failing_validation_lowers_grade_of_uncalibrated_model(regraded_client):
    assert predict_grades(regraded_client, model="regraded")["oc"] == "approximate"
    # In reverse order, the predictions are plausible lab values that are unrelated to the soils.
    unrelated_carbon = predict_model_carbon(regraded_client, "regraded")[::-1]

    validate_model(regraded_client, "regraded", unrelated_carbon)

    assert get_listed_grades(regraded_client, "regraded") == {"oc": "screening only"}
    assert predict_grades(regraded_client, model="regraded")["oc"] == "screening only"


@pytest.fixture(scope="module")
def grouped_fit(shared_client_factory):
    """A calibration on soils 0 to 24, each in its own `group`."""
    client = shared_client_factory()
    samples = [sample | {"group": f"core {index}"} for index, sample in enumerate(make_samples(range(25)))]
    return SimpleNamespace(client=client, calibration=create_site_calibration(client, spectra=samples))


def make_sample(sample_id, spectrum, carbon, **fields):
    return {"id": sample_id, "values": spectrum.tolist(), "lab": {"oc": carbon}, **fields}


def test_excludes_samples_that_are_invalid_or_related_to_training_samples(grouped_fit):
    # The last of these has a training sample's id, but is another soil.
    independent_samples = [*make_samples(range(30, 40)), make_sample("s4", SITE_SPECTRA[100], CARBON[100])]
    unusable_samples = [
        make_sample("s0", SITE_SPECTRA[0], CARBON[0]),
        make_sample("rescan", 1.02 * SITE_SPECTRA[1], CARBON[1]),
        make_sample("subsample", 0.99 * SITE_SPECTRA[2], CARBON[2] + 0.3),
        make_sample("same_core", SITE_SPECTRA[99], CARBON[99], group="core 3"),
        make_sample("invalid", np.ones(1), 9),
    ]

    response = post_validation(grouped_fit.client, grouped_fit.calibration, independent_samples + unusable_samples)

    validation = assert_ok_json(response)
    excluded_ids = {exclusion["sample_id"] for exclusion in validation["excluded"]}
    assert excluded_ids == {"s0", "rescan", "subsample", "same_core", "invalid"}
    assert validation["samples"] == 11


def test_rejects_validation_on_rescans_of_training_samples_under_other_lighting(grouped_fit):
    rescans = [make_sample(f"new s{index}", 0.85 * SITE_SPECTRA[index] + 0.02, CARBON[index]) for index in range(25)]
    response = post_validation(grouped_fit.client, grouped_fit.calibration, rescans)
    assert "near-duplicate of the calibration's" in get_error_detail(response)


def test_coincidentally_equal_lab_values_exclude_no_samples(client):
    rounded_carbon = CARBON.round()
    calibration = create_site_calibration(client, lab={"oc": rounded_carbon})
    validation = assert_ok_json(post_validation(client, calibration, make_samples(range(25, 85), rounded_carbon)))
    assert validation["excluded"] == []


def test_rejects_validation_with_different_lab_method(client):
    calibration = create_site_calibration(client, methods={"oc": "Dumas"})
    response = post_validation(client, calibration, make_samples(range(30, 40)), methods={"oc": "Walkley-Black"})
    assert "same method" in get_error_detail(response, 409)
