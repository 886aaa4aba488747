"""The Python API for validation and quality control: `draw`, `validate`, `Validation.means` and `control_chart`."""

import pandas
import pytest

import loamlight
from loamlight import LoamlightError
from tests.support.api_requests import assert_ok_json
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    create_site_calibration,
    simulate_second_instrument,
)
from tests.support.synthetic_spectra import WAVELENGTHS_NM

SAMPLE_IDS = pandas.Index([f"s{index}" for index in range(125)], name="id")
SPECTRA = pandas.DataFrame(SITE_SPECTRA, SAMPLE_IDS, WAVELENGTHS_NM)
LAB = pandas.DataFrame(SITE_LAB_VALUES, SAMPLE_IDS)[["oc"]]


@pytest.fixture(scope="module")
def calibration():
    return loamlight.calibrate(SPECTRA, LAB[:25], instrument="bench")


@pytest.fixture(scope="module")
def validation_ids():
    return loamlight.draw(SAMPLE_IDS, 30, apart_from=SAMPLE_IDS[:25])


@pytest.fixture(scope="module")
def validation(calibration, validation_ids):
    """A validation on 30 random samples and the calibration sample s0."""
    return loamlight.validate(SPECTRA, LAB.loc[[*validation_ids, "s0"]], calibration=calibration)


@pytest.fixture(scope="module")
def results(calibration, validation):
    """The 100 samples outside the calibration set, in two fields."""
    spectra = SPECTRA[25:].assign(field=["a", "b"] * 50)
    return loamlight.predict(spectra, calibration=calibration, validations=[validation])


def test_statistics_match_http_api(client, validation, validation_ids):
    calibration_id = create_site_calibration(client, lab={"oc": SITE_LAB_VALUES["oc"]})["id"]
    spectra = [
        {"id": sample_id, "values": SPECTRA.loc[sample_id].tolist(), "lab": LAB.loc[sample_id].to_dict()}
        for sample_id in validation_ids
    ]
    http_report = assert_ok_json(
        client.post(f"/v1/calibrations/{calibration_id}/validations", json={"spectra": spectra})
    )
    statistic_names = ["samples", "bias", "rmse", "sep", "slope", "r2", "coverage"]
    expected = {name: http_report["properties"]["oc"][name] for name in statistic_names}
    assert validation.to_pandas().loc["oc", statistic_names].to_dict() == pytest.approx(expected, abs=2e-3)


def test_excludes_calibration_sample(validation):
    assert [sample["sample_id"] for sample in validation.report["excluded"]] == ["s0"]


def test_validation_raises_grade_of_predictions(results):
    assert results.to_pandas()["oc_grade"].mode()[0] == "quantitative"


def test_means_counts_validated_samples(validation, results):
    assert validation.means(results).loc["oc", "validated"] == 30


@pytest.mark.parametrize("lab_offset", [0, 2], ids=["unbiased", "biased"])
def test_means_estimates_mean_lab_value(calibration, validation_ids, results, lab_offset):
    # Without an offset, the uncorrected mean of the predictions is also within the tolerance.
    lab = LAB + lab_offset
    validation = loamlight.validate(SPECTRA, lab.loc[validation_ids], calibration=calibration)
    assert validation.means(results).loc["oc", "mean"] == pytest.approx(lab["oc"][25:].mean(), abs=0.3)


def test_means_groups_by_metadata_column(validation, results):
    assert validation.means(results, by="field").loc[("b", "oc"), "samples"] == 50


def test_means_rejects_results_without_validated_calibration(validation):
    uncalibrated_results = loamlight.predict(SPECTRA[:3])
    with pytest.raises(LoamlightError, match="another calibration"):
        validation.means(uncalibrated_results)


def test_means_ignores_different_scan_with_validated_id(calibration, validation):
    rescanned_results = loamlight.predict(SPECTRA[25:] * 1.0001, calibration=calibration)
    assert validation.means(rescanned_results).loc["oc", "validated"] == 0


def test_control_chart_fails_only_scan_after_instrument_change(calibration):
    check_soil_spectrum = SITE_SPECTRA[40]
    stable_scans = [check_soil_spectrum * (1 + 0.004 * (index % 3)) for index in range(10)]
    scans = [*stable_scans, simulate_second_instrument(check_soil_spectrum)]
    chart = loamlight.control_chart(loamlight.predict(scans, calibration=calibration))
    assert chart["failure"].notna().tolist() == [False] * 10 + [True]
