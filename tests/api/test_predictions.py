"""The results of `POST /v1/predict`: their fields, physical plausibility, rejections and replicate scans."""

from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.formats.synthetic import simulate_soil_reflectance
from loamlight.soil.texture import classify_texture
from loamlight.spectra.grid import FOSS_GRID
from tests.support.api_requests import (
    assert_ok_json,
    assert_predictions_close,
    get_message_codes,
    get_predicted_values,
    predict_via_api,
)
from tests.support.synthetic_spectra import MODEL_NAMES, SOIL_SPECTRUM, WAVELENGTHS_NM, make_synthetic_site

DARK_TO_BRIGHT_SPECTRA = make_synthetic_site(30)[0] * np.linspace(0.2, 1.5, 30)[:, None]

# Each case is a spectrum, the code of its first message, and a part of that message's text.
INVALID_SPECTRUM_CASES = {
    "unknown band count": (SOIL_SPECTRUM[:100], "unreadable", "100 values"),
    "empty": ([], "unreadable", "0 values"),
    "all missing": (np.full(2151, np.nan), "bad_values", "are missing"),
    "missing above 800 nm": (np.where(WAVELENGTHS_NM > 800, np.nan, SOIL_SPECTRUM), "bad_values", "790–2450 nm"),
    "constant": (np.full(2151, 0.3), "not_soil", "flat line"),
    "all zero": (np.zeros(2151), "not_soil", "flat black"),
    "white reference": (np.ones(2151), "not_soil", "white"),
    "vegetation": (np.where(WAVELENGTHS_NM < 700, 0.04, SOIL_SPECTRUM), "not_soil", "green plants"),
    "oscillating": (
        SOIL_SPECTRUM + 0.2 * np.sin(WAVELENGTHS_NM / 90) * (WAVELENGTHS_NM > 1850),
        "not_soil",
        "unlike any soil",
    ),
    "raw counts": (SOIL_SPECTRUM * 1e4, "not_reflectance", "counts"),
}


def predict_spectrum(client, spectrum, **fields):
    (result,) = predict_via_api(client, spectrum, **fields)["results"]
    return result


@pytest.fixture(scope="module")
def batch(shared_client):
    spectrum = {"id": "A1", "values": SOIL_SPECTRUM, "sample_id": "S", "metadata": {"depth": [0, 20]}}
    return predict_via_api(shared_client, spectrum)


@pytest.fixture(scope="module")
def result(batch):
    (result,) = batch["results"]
    return result


def test_uses_uncalibrated_default_model_by_default(batch, result):
    assert batch["model"]["name"] == "default"
    assert batch["calibration"] is None
    assert result["predictions"]["oc"]["calibrated"] is False


def test_batch_gives_lab_method_of_each_property(batch, result):
    assert batch["methods"].keys() == result["predictions"].keys()
    assert batch["methods"]["oc"] == "Walkley-Black, pooled with other labs' methods"


def test_result_echoes_ids_and_metadata(result):
    assert result["id"] == "A1"
    assert result["sample_id"] == "S"
    assert result["metadata"] == {"depth": [0, 20]}


def test_prediction_gives_unit(result):
    assert result["predictions"]["oc"]["unit"] == "g/kg"


def test_organic_matter_is_derived_from_organic_carbon(result):
    predictions = result["predictions"]
    assert predictions["om"]["derived"] is True
    assert predictions["om"]["value"] == pytest.approx(1.724 * predictions["oc"]["value"], rel=1e-3)


def test_default_model_omits_extractable_phosphorus(result):
    assert "p" not in result["predictions"]


@pytest.fixture(scope="module", params=MODEL_NAMES)
def site_results(request, shared_client):
    results = predict_via_api(shared_client, *DARK_TO_BRIGHT_SPECTRA, model=request.param)["results"]
    assert len(results) == 30
    return results


@pytest.fixture(scope="module")
def mineral_soil_results(site_results):
    """Organic soils have no texture."""
    results = [result for result in site_results if "organic_soil" not in get_message_codes(result)]
    assert results
    return results


def test_intervals_are_non_negative_and_contain_value(site_results):
    for result in site_results:
        for name, prediction in result["predictions"].items():
            assert 0 <= prediction["lower"] <= prediction["value"] <= prediction["upper"], name


def test_ph_is_in_range_of_soils(site_results):
    for result in site_results:
        assert 2 <= result["predictions"]["ph_h2o"]["value"] <= 11


def test_texture_fractions_sum_to_100_percent(mineral_soil_results):
    for values in map(get_predicted_values, mineral_soil_results):
        assert values["clay"] + values["silt"] + values["sand"] == pytest.approx(100)


def test_texture_class_matches_returned_fractions(mineral_soil_results):
    for result in mineral_soil_results:
        values = get_predicted_values(result)
        assert result["texture_class"] == classify_texture(values["clay"], values["silt"], values["sand"])


# The default model is omitted, because it grades every property "screening only" even for a familiar sample.
@pytest.mark.parametrize("model_name", ["att-bigru-rnn", "rese-ap"])
def test_unfamiliar_samples_are_graded_screening_only(shared_client, model_name):
    results = predict_via_api(shared_client, *DARK_TO_BRIGHT_SPECTRA, model=model_name)["results"]
    unfamiliar_results = [result for result in results if result["status"] == "unfamiliar"]
    grades = {prediction["grade"] for result in unfamiliar_results for prediction in result["predictions"].values()}
    assert grades == {"screening only"}


@pytest.mark.parametrize(
    "wavelengths_nm",
    [
        pytest.param(np.sort(np.random.default_rng(0).uniform(400, 2490, 1500)), id="irregular"),
        pytest.param(WAVELENGTHS_NM[::-1], id="descending"),
        pytest.param(WAVELENGTHS_NM[70:], id="from 420 nm"),
    ],
)
def test_predictions_are_independent_of_wavelength_grid(shared_client, result, wavelengths_nm):
    actual = predict_spectrum(shared_client, simulate_soil_reflectance(wavelengths_nm), wavelengths=wavelengths_nm)
    assert_predictions_close(result, actual)


def test_detects_absorbance_on_foss_grid(shared_client, result):
    absorbance = -np.log10(simulate_soil_reflectance(FOSS_GRID.wavelengths_nm))
    assert_predictions_close(result, predict_spectrum(shared_client, absorbance))


def test_corrects_step_at_requested_splice(shared_client):
    stepped_spectrum = SOIL_SPECTRUM * np.where(WAVELENGTHS_NM <= 1234, 1.1, 1)
    expected = predict_spectrum(shared_client, SOIL_SPECTRUM, splices_nm=[1234])
    actual = predict_spectrum(shared_client, stepped_spectrum, splices_nm=[1234])
    assert_predictions_close(expected, actual, interval_fraction=0.01)


@pytest.fixture(scope="module")
def mixed_batch(shared_client_per_database):
    """The results of a batch that has every invalid spectrum between two valid ones."""
    invalid_spectra = [spectrum for spectrum, _, _ in INVALID_SPECTRUM_CASES.values()]
    batch = predict_via_api(shared_client_per_database, SOIL_SPECTRUM, *invalid_spectra, SOIL_SPECTRUM * 0.9)
    return dict(zip(["first", *INVALID_SPECTRUM_CASES, "last"], batch["results"], strict=True))


@pytest.mark.parametrize("case_name", INVALID_SPECTRUM_CASES)
def test_rejects_invalid_spectrum_with_cause(mixed_batch, case_name):
    _, expected_code, expected_text = INVALID_SPECTRUM_CASES[case_name]
    result = mixed_batch[case_name]
    assert result["status"] == "rejected"
    assert result["predictions"] is None
    assert result["messages"][0]["code"] == expected_code
    assert expected_text in result["messages"][0]["text"]


@pytest.mark.parametrize(("position", "scale"), [("first", 1), ("last", 0.9)], ids=["first", "last"])
def test_invalid_spectra_do_not_affect_valid_ones(shared_client_per_database, mixed_batch, position, scale):
    expected = predict_spectrum(shared_client_per_database, SOIL_SPECTRUM * scale)
    assert_predictions_close(mixed_batch[position], expected, interval_fraction=0.01)


@pytest.fixture(scope="module")
def replicates(shared_client):
    """The results for sample S, whose three valid replicates average to `SOIL_SPECTRUM`, and for that spectrum."""
    scans = [SOIL_SPECTRUM * 0.98, SOIL_SPECTRUM * 1.02, SOIL_SPECTRUM, SOIL_SPECTRUM * 0.5, np.ones(2151)]
    spectra = [{"id": f"r{index}", "sample_id": "S", "values": values} for index, values in enumerate(scans)]
    spectra.insert(1, {"id": "other", "values": SOIL_SPECTRUM})
    averaged_result, single_result = predict_via_api(shared_client, *spectra)["results"]
    return SimpleNamespace(averaged_result=averaged_result, single_result=single_result)


def test_groups_non_adjacent_replicates_by_sample_id(replicates):
    assert replicates.averaged_result["id"] == "S"
    assert replicates.single_result["id"] == "other"


def test_reports_variation_between_replicates(replicates):
    assert replicates.averaged_result["repeats"]["spread"] == pytest.approx(0.02, abs=2e-3)


def test_excludes_outlying_and_invalid_replicates(replicates):
    scans = replicates.averaged_result["repeats"]["scans"]
    exclusion_codes = [scan["left_out"] and scan["left_out"]["code"] for scan in scans]
    assert exclusion_codes == [None, None, None, "scan_disagrees", "not_soil"]


def test_predicts_from_mean_of_valid_replicates(replicates):
    assert_predictions_close(replicates.averaged_result, replicates.single_result, interval_fraction=0.01)


def test_logged_spectrum_is_mean_of_valid_replicates(shared_client, replicates):
    response = shared_client.get(f"/v1/results/{replicates.averaged_result['result_id']}/spectrum")
    np.testing.assert_allclose(assert_ok_json(response)["reflectance"], SOIL_SPECTRUM, rtol=1e-5)
