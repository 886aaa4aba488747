"""The Python API for calibrations: `calibrate`, `suggest` and the `Calibration` class."""

import pandas
import pytest

import loamlight
from loamlight import LoamlightError
from tests.support.api_requests import assert_ok_json, predict_via_api
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    create_site_calibration,
    simulate_second_instrument,
)
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM

SAMPLE_IDS = pandas.Index([f"s{index}" for index in range(125)], name="id")
SPECTRA = pandas.DataFrame(SITE_SPECTRA, SAMPLE_IDS, WAVELENGTHS_NM)
LAB = pandas.DataFrame(SITE_LAB_VALUES, SAMPLE_IDS)[:25]


def get_oc_points(calibration):
    """Return the sorted (lab value, cross-validated prediction) pairs of organic carbon."""
    return sorted((point["lab"], point["after"]) for point in calibration.report["properties"]["oc"]["points"])


@pytest.fixture(scope="module")
def calibration():
    return loamlight.calibrate(SPECTRA, LAB, name="Site")


@pytest.fixture(scope="module")
def refitted_calibration(calibration):
    return calibration.refit("rese-ap")


@pytest.fixture(scope="module")
def results(calibration):
    return loamlight.predict(SPECTRA[25:], calibration=calibration)


@pytest.fixture(scope="module")
def http_calibration(shared_client):
    return create_site_calibration(shared_client)


@pytest.fixture(scope="module")
def http_batch(shared_client, http_calibration):
    return predict_via_api(shared_client, *SITE_SPECTRA[25:], calibration=http_calibration["id"])


def test_report_matches_http_api(calibration, http_calibration):
    assert calibration.report["properties"] == http_calibration["report"]["properties"]


def test_calibrated_predictions_match_http_api(results, http_batch):
    expected = [result["predictions"] for result in http_batch["results"]]
    assert [result["predictions"] for result in results] == expected


def test_calibrated_methods_match_http_api(results, http_batch):
    assert results.methods == http_batch["methods"]


def test_results_reference_calibration_id(calibration, results):
    assert results.calibration == calibration.id


def test_to_pandas_has_row_for_custom_property(calibration):
    row = calibration.to_pandas().loc["iron"]
    assert row["verdict"] == "added"
    assert row["samples"] == 25


def test_rejects_too_few_samples():
    with pytest.raises(LoamlightError, match="at least 8 samples"):
        loamlight.calibrate(SPECTRA, LAB[:5])


def test_rejects_prediction_with_different_model(calibration):
    with pytest.raises(LoamlightError, match="not rese-ap@"):
        loamlight.predict(SOIL_SPECTRUM, "rese-ap", calibration)


def test_refitted_calibration_predicts_with_new_model(refitted_calibration):
    assert loamlight.predict(SOIL_SPECTRUM, calibration=refitted_calibration).model["name"] == "rese-ap"


def test_extended_calibration_equals_single_fit_on_all_samples(calibration):
    base_calibration = loamlight.calibrate(SPECTRA, LAB[:12])
    extended_calibration = loamlight.calibrate(SPECTRA, LAB[12:], extends=base_calibration)
    assert get_oc_points(extended_calibration) == get_oc_points(calibration)


def test_suggest_matches_http_api_using_dataframe_index(client):
    batch = predict_via_api(client, *SITE_SPECTRA)
    suggestions = assert_ok_json(client.get(f"/v1/batches/{batch['batch_id']}/suggestions?count=9"))["samples"]
    # The service's default ids start at 1, and the DataFrame's index at 0.
    expected = [int(sample["sample_id"]) - 1 for sample in suggestions]
    assert len(expected) == 9
    assert loamlight.suggest(SPECTRA.reset_index(drop=True), 9) == expected


def test_save_does_not_overwrite_other_file_type(calibration, tmp_path):
    path = tmp_path / "lab.csv"
    path.write_text("Sample,SOC %")
    with pytest.raises(LoamlightError, match="is not a calibration"):
        calibration.save(path)
    assert path.read_text() == "Sample,SOC %"
    assert list(tmp_path.iterdir()) == [path]


def test_save_overwrites_existing_calibration(calibration, refitted_calibration, tmp_path):
    path = tmp_path / "site.cal"
    refitted_calibration.save(path)
    calibration.save(path)
    assert loamlight.load_calibration(path).report == calibration.report
    assert list(tmp_path.iterdir()) == [path]


def test_saved_calibration_includes_instrument_transfer(tmp_path):
    calibration = loamlight.calibrate(SPECTRA, LAB[["oc"]], instrument="bench")
    field_spectra = pandas.DataFrame(simulate_second_instrument(SITE_SPECTRA), SAMPLE_IDS, WAVELENGTHS_NM)
    path = tmp_path / "site.cal"
    calibration.transfer(field_spectra[:10], "field").save(path)
    table = loamlight.predict(field_spectra[25:], calibration=path, instrument="field").to_pandas()
    # Without the transfer, the mean absolute error is 2.3 g/kg.
    errors = table["oc"] - SITE_LAB_VALUES["oc"][25:]
    assert errors.abs().mean(skipna=False) < 1
