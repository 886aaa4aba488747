"""The shipped models on the real instrument files of the reference data."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.formats import read_file
from loamlight.spectra.grid import FOSS_GRID
from tests.support.api_requests import (
    assert_ok_json,
    assert_predictions_close,
    get_message_codes,
    predict_via_api,
    upload_files,
)
from tests.support.reference_data import REFERENCE_SOIL_FILE_NAMES
from tests.support.synthetic_spectra import MODEL_NAMES, WAVELENGTHS_NM

# The `default` model accepts short wavelength ranges, so it may not reject these files as `range_too_short`.
DEFAULT_MODEL_OUTCOMES = {"soil_neospectra_wide.csv": ["answered"], "handheld_as7_refl.asd": ["not_soil"]}


@pytest.fixture(scope="module")
def instrument_directory(reference_data_directory):
    return reference_data_directory / "instruments"


def upload_file(client, path, model_name):
    return upload_files(client, {path.name: path.read_bytes()}, model=model_name)["results"]


def get_stored_spectrum(client, result):
    return assert_ok_json(client.get(f"/v1/results/{result['result_id']}/spectrum"))


@pytest.fixture(scope="module", params=MODEL_NAMES)
def instrument_files(request, shared_client, instrument_directory):
    """One model's results for each file, and the entries of expected.json, both by file name."""
    model_name = request.param
    entries = {entry["file"]: entry for entry in json.loads((instrument_directory / "expected.json").read_text())}
    results = {name: upload_file(shared_client, instrument_directory / name, model_name) for name in entries}
    return SimpleNamespace(model_name=model_name, entries=entries, results=results)


def test_instrument_files_have_expected_outcomes(instrument_files):
    allowed_outcomes = {name: entry["expect"] for name, entry in instrument_files.entries.items()}
    if instrument_files.model_name == "default":
        allowed_outcomes |= DEFAULT_MODEL_OUTCOMES

    for file_name, results in instrument_files.results.items():
        # In expected.json, an outcome is "answered" or the code of the rejection.
        outcomes = {"answered" if result["predictions"] else get_message_codes(result)[0] for result in results}
        assert outcomes, file_name
        assert outcomes <= set(allowed_outcomes[file_name]), file_name


def test_instrument_files_have_expected_spectrum_counts(instrument_files):
    expected = {name: entry["spectra"] for name, entry in instrument_files.entries.items() if "spectra" in entry}
    assert expected
    assert {name: len(instrument_files.results[name]) for name in expected} == expected


def test_instrument_files_are_stored_with_expected_reflectance(shared_client, instrument_files):
    entries = {name: entry for name, entry in instrument_files.entries.items() if "reflectance" in entry}
    assert entries
    for file_name, entry in entries.items():
        spectrum = get_stored_spectrum(shared_client, instrument_files.results[file_name][0])
        reflectance_by_nm = dict(zip(spectrum["wavelengths"], spectrum["reflectance"], strict=True))
        actual = {nm: reflectance_by_nm[float(nm)] for nm in entry["reflectance"]}
        assert actual == pytest.approx(entry["reflectance"], abs=1e-5), file_name


@pytest.mark.parametrize("file_name", REFERENCE_SOIL_FILE_NAMES)
def test_json_spectrum_in_any_quantity_matches_file_prediction(shared_client, instrument_files, file_name):
    (file_result,) = instrument_files.results[file_name]
    reflectance = np.array(get_stored_spectrum(shared_client, file_result)["reflectance"])
    percent_reflectance = 100 * reflectance
    foss_absorbance = -np.log10(np.interp(FOSS_GRID.wavelengths_nm, WAVELENGTHS_NM, reflectance))

    batch = predict_via_api(
        shared_client, reflectance, percent_reflectance, foss_absorbance, model=instrument_files.model_name
    )

    assert len(batch["results"]) == 3
    for result in batch["results"]:
        assert_predictions_close(file_result, result)


@pytest.mark.parametrize(
    ("file_name", "low_nm", "high_nm", "options", "is_white_reference"),
    [
        pytest.param("panel_as7.asd", 1350, 2500, {}, True, id="white reference, 1350-2500 nm"),
        pytest.param("panel_as7.asd", 350, 1075, {}, True, id="white reference, 350-1075 nm"),
        pytest.param("polymer_as6_raw.asd", 900, 1700, {"quantity": "reflectance"}, False, id="polymer, 900-1700 nm"),
        pytest.param("calcite_as7.asd", 1350, 2500, {"quantity": "reflectance"}, False, id="calcite, 1350-2500 nm"),
        pytest.param("leaf_as6.asd", 350, 1075, {"quantity": "reflectance"}, False, id="leaf, 350-1075 nm"),
    ],
)
def test_rejects_non_soil_on_short_range(
    shared_client, instrument_directory, file_name, low_nm, high_nm, options, is_white_reference
):
    (scan,) = read_file(file_name, (instrument_directory / file_name).read_bytes())
    band_mask = (low_nm <= WAVELENGTHS_NM) & (high_nm >= WAVELENGTHS_NM)

    batch = predict_via_api(shared_client, scan.values[band_mask], wavelengths=WAVELENGTHS_NM[band_mask], **options)

    (result,) = batch["results"]
    assert result["status"] == "rejected"
    assert ("white_reference" in get_message_codes(result)) == is_white_reference
