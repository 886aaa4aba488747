"""Properties without lab values that are derived from a calibrated property, or withheld because of it."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.api_requests import get_message_codes, predict_via_api
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    create_site_calibration,
    get_prediction_array,
)


@pytest.fixture(scope="module")
def organic_matter_results(shared_client_factory):
    """The results for soils 25 to 44 from a calibration on organic matter alone."""
    client = shared_client_factory()
    calibration = create_site_calibration(client, lab={"om": 1.724 * SITE_LAB_VALUES["oc"]})
    return predict_via_api(client, *SITE_SPECTRA[25:45], calibration=calibration["id"])["results"]


def test_organic_matter_calibration_predicts_carbon(organic_matter_results):
    np.testing.assert_allclose(get_prediction_array(organic_matter_results, "oc"), SITE_LAB_VALUES["oc"][25:45], atol=5)


def test_organic_matter_calibration_marks_only_carbon_as_derived(organic_matter_results):
    predictions = organic_matter_results[0]["predictions"]
    assert predictions["oc"]["derived"]
    assert "derived" not in predictions["om"]


@pytest.fixture(scope="module")
def shifted_fit(shared_client_factory):
    """A calibration whose carbon and pH in water are far from the model's, and a batch that it predicted."""
    client = shared_client_factory()
    model_results = predict_via_api(client, *SITE_SPECTRA[:25])["results"]
    lab_values = {
        "oc": 2.5 * get_prediction_array(model_results, "oc"),
        "ph_h2o": get_prediction_array(model_results, "ph_h2o") - 2,
    }
    calibration = create_site_calibration(client, lab=lab_values)
    batch = predict_via_api(client, *SITE_SPECTRA[25:65], calibration=calibration["id"])
    return SimpleNamespace(calibration=calibration, batch=batch, results=batch["results"])


def test_derived_nitrogen_has_plausible_ratio_to_carbon(shifted_fit):
    ratios = get_prediction_array(shifted_fit.results, "oc") / get_prediction_array(shifted_fit.results, "n")
    assert 7.9 < ratios.min() < ratios.max() < 18.1


def test_derived_ph_in_kcl_has_plausible_offset_from_ph_in_water(shifted_fit):
    offsets = get_prediction_array(shifted_fit.results, "ph_h2o") - get_prediction_array(shifted_fit.results, "ph_kcl")
    assert 0.19 < offsets.min() < offsets.max() < 1.41


def test_derived_nitrogen_is_not_presented_as_calibrated(shifted_fit):
    nitrogen = shifted_fit.results[0]["predictions"]["n"]
    assert nitrogen["calibrated"] is False
    assert nitrogen["derived"] is True
    assert nitrogen["grade"] == "screening only"


def test_report_lists_source_of_each_derived_property(shifted_fit):
    assert shifted_fit.calibration["report"]["followers"] == {"n": "oc", "ph_kcl": "ph_h2o"}


def test_batch_reports_method_of_nitrogen_as_derived(shifted_fit):
    assert shifted_fit.batch["methods"]["n"].startswith("Derived")


def test_withholds_cations_that_exceed_calibrated_cec(client):
    calibration = create_site_calibration(client, lab={"cec": SITE_LAB_VALUES["clay"] / 60}, confirmed=["cec"])
    (result,) = predict_via_api(client, SITE_SPECTRA[0], calibration=calibration["id"])["results"]
    assert result["predictions"].keys() & {"ca", "mg", "k"} == set()
    assert "withheld" in get_message_codes(result)
