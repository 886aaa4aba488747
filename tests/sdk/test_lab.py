"""The `lab` argument of the Python API: matching a DataFrame's or a lab sheet's rows to spectra."""

from types import SimpleNamespace

import numpy as np
import pandas
import pytest

import loamlight
from loamlight import LoamlightError
from tests.support.calibration_requests import SITE_LAB_VALUES, SITE_SPECTRA
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM

SAMPLE_IDS = pandas.Index([f"s{index}" for index in range(125)], name="id")
SPECTRA = pandas.DataFrame(SITE_SPECTRA, SAMPLE_IDS, WAVELENGTHS_NM)
LAB = pandas.DataFrame(SITE_LAB_VALUES, SAMPLE_IDS)[:25]
RANGE_INDEX_SPECTRA = SPECTRA.reset_index(drop=True)
RANGE_INDEX_LAB = LAB.reset_index(drop=True)
ONE_BASED_ID_SPECTRA = RANGE_INDEX_SPECTRA.assign(sample_id=range(1, 126))
ONE_BASED_INDEX_LAB = LAB.set_axis(range(1, 26))


def get_oc_points(calibration):
    """Return the sorted (lab value, cross-validated prediction) pairs of organic carbon."""
    return sorted((point["lab"], point["after"]) for point in calibration.report["properties"]["oc"]["points"])


@pytest.fixture(scope="module")
def expected_oc_points():
    return get_oc_points(loamlight.calibrate(SPECTRA, LAB))


@pytest.fixture(scope="module")
def sheet_import(tmp_path_factory):
    """A calibration on a sheet with decimal commas and one unscanned sample, and the warnings that it emitted."""
    data_lines = [f"{sample_id};{oc / 10:.2f}".replace(".", ",") for sample_id, oc in LAB["oc"].items()]
    path = tmp_path_factory.mktemp("lab") / "Spring.csv"
    path.write_text("\n".join(["Sample;SOC %", *data_lines, "unscanned;1"]))
    with pytest.warns(UserWarning) as recorded_warnings:
        calibration = loamlight.calibrate(SPECTRA, path, methods={"oc": "Dumas"})
    return SimpleNamespace(calibration=calibration, warnings=list(recorded_warnings))


@pytest.mark.parametrize(
    ("spectra", "lab", "options"),
    [
        pytest.param(SPECTRA, LAB[::-1], {}, id="reversed index"),
        pytest.param(SPECTRA, LAB.reset_index().sample(frac=1, random_state=0), {}, id="shuffled id column"),
        pytest.param(SPECTRA, LAB["oc"], {}, id="Series"),
        pytest.param(
            SPECTRA,
            pandas.DataFrame({"SOC %": LAB["oc"] / 10, "top_cm": 0, "field": "north"}),
            {},
            id="unit in header, with metadata columns",
        ),
        pytest.param(SPECTRA, LAB[["oc"]] / 10, {"columns": {"oc": "oc %"}}, id="unit in columns argument"),
        pytest.param(SPECTRA[:25].join(LAB), SPECTRA[:25].join(LAB), {}, id="one DataFrame for both"),
        pytest.param(RANGE_INDEX_SPECTRA, RANGE_INDEX_LAB[::-1], {}, id="reversed range index"),
        pytest.param(ONE_BASED_ID_SPECTRA, RANGE_INDEX_LAB, {}, id="range index, with id column in spectra"),
        pytest.param(SITE_SPECTRA[:25], LAB, {}, id="array by position"),
        pytest.param(SITE_SPECTRA[:25], ONE_BASED_INDEX_LAB, {}, id="array by position, one-based index"),
        pytest.param(SITE_SPECTRA, LAB[::-1], {"ids": SAMPLE_IDS}, id="array with ids argument"),
    ],
)
def test_matches_each_lab_value_to_its_spectrum(expected_oc_points, spectra, lab, options):
    calibration = loamlight.calibrate(spectra, lab, **options)
    np.testing.assert_allclose(get_oc_points(calibration), expected_oc_points, rtol=1e-3)


@pytest.mark.parametrize(
    ("spectra", "lab", "expected_message"),
    [
        pytest.param(SPECTRA, RANGE_INDEX_LAB, "only row numbers", id="lab without ids"),
        pytest.param(ONE_BASED_ID_SPECTRA, ONE_BASED_INDEX_LAB, "only row numbers", id="row numbers equal to ids"),
        pytest.param(SITE_SPECTRA, LAB, "it has 25 rows", id="array with different row count"),
        pytest.param(SITE_SPECTRA[:25], RANGE_INDEX_LAB[::-1], "out of order", id="array with reordered lab"),
        pytest.param(SITE_SPECTRA, "lab.csv", "no ids", id="array with lab sheet"),
    ],
)
def test_rejects_ambiguous_row_matching(spectra, lab, expected_message):
    with pytest.raises(LoamlightError, match=expected_message):
        loamlight.calibrate(spectra, lab)


@pytest.mark.parametrize(
    ("lab", "expected_message"),
    [
        pytest.param(LAB.rename(columns={"oc": "SOC"}), "'SOC': what is its unit", id="missing"),
        pytest.param(LAB[["clay"]] / 100, "'clay': is the unit right", id="implausible"),
    ],
)
def test_rejects_column_with_ambiguous_unit(lab, expected_message):
    with pytest.raises(LoamlightError, match=expected_message):
        loamlight.calibrate(SPECTRA, lab)


def test_rejects_dict_argument():
    with pytest.raises(LoamlightError, match="must be a DataFrame"):
        loamlight.calibrate(SPECTRA, {"oc": [1]})


def test_warns_about_sheet_row_without_spectrum(sheet_import):
    (warning,) = sheet_import.warnings
    assert "1 excluded" in str(warning.message)
    assert "unscanned: No scanned sample" in str(warning.message)


def test_uses_every_sheet_row_that_has_spectrum(sheet_import):
    assert sheet_import.calibration.samples == 25


def test_calibration_name_defaults_to_sheet_file_stem(sheet_import):
    assert sheet_import.calibration.name == "Spring"


def test_methods_argument_sets_method_of_predictions(sheet_import):
    assert loamlight.predict(SOIL_SPECTRUM, calibration=sheet_import.calibration).methods["oc"] == "Dumas"
