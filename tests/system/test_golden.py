"""Golden tests from scan to prediction, with and without the calibrations that version 0.1.0 stored.

A failure means that users' predictions have changed. If that is intended, as with new weights,
`python -m tests.system.test_golden CASE…` records those cases again. The values of the `stored-calibration` cases
must never change.

Each case is a function of a client and the reference data directory, and returns a summary by result id.
"""

import json
import shutil
import sys
import tempfile
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from fastapi.testclient import TestClient

from loamlight.api.application import create_app
from loamlight.formats.synthetic import build_asd_file, simulate_soil_reflectance
from loamlight.service.container import ServiceContainer
from loamlight.service.settings import Settings
from loamlight.spectra.grid import FOSS_GRID
from tests.support.api_requests import assert_ok_json, get_message_codes, predict_via_api, upload_files
from tests.support.environment import REFERENCE_DATA_DIRECTORY, REPOSITORY_ROOT
from tests.support.files import make_sed_file, make_sig_file
from tests.support.reference_data import REFERENCE_SOIL_FILE_NAMES, load_reference_table
from tests.support.synthetic_spectra import MODEL_NAMES, WAVELENGTHS_NM, WHITE_REFERENCE_ASD_FILE, make_synthetic_site

GOLDEN_DIRECTORY = REPOSITORY_ROOT / "tests" / "golden"


def add_detector_steps(spectra, wavelengths_nm=WAVELENGTHS_NM, splices_nm=(975, 1000, 1800, 1830)):
    """Add a 4% step at each of `splices_nm`, so that the predictions depend on each default splice correction."""
    return spectra * np.prod([np.where(wavelengths_nm <= splice_nm, 1.04, 1) for splice_nm in splices_nm], axis=0)


def predict_synthetic_scans(client, _data_directory, **options):
    soil, other_soil = make_synthetic_site(2, seed=7)[0]
    foss_nm, uneven_nm = FOSS_GRID.wavelengths_nm, np.sort(np.random.default_rng(0).uniform(400, 2490, 900))
    # The ids and file names are keys in the golden files.
    spectra = {
        "unstated splices": add_detector_steps(soil),
        "percent": 100 * add_detector_steps(other_soil),
        "FOSS absorbance": -np.log10(add_detector_steps(simulate_soil_reflectance(foss_nm), foss_nm, [1099.5])),
        "spike and gap": np.where(WAVELENGTHS_NM == 640, 0.9, np.where(abs(WAVELENGTHS_NM - 2100) < 8, np.nan, soil)),
        "moist": soil * (0.6 - 0.3 * np.exp(-(((WAVELENGTHS_NM - 1940) / 90) ** 2))),
        "leaf": np.where(WAVELENGTHS_NM < 700, 0.04, soil),
    }
    json_spectra = [{"id": name, "values": values} for name, values in spectra.items()]
    json_spectra += [{"sample_id": "repeats", "values": gain * other_soil} for gain in (0.98, 1.02, 1, 0.5)]
    files = {
        "stated splices.asd": build_asd_file(
            add_detector_steps(soil, splices_nm=(1000, 1830)), splices_nm=(1000, 1830)
        ),
        "a.sed": make_sed_file("Reflect. %", 100),
        "a.sig": make_sig_file(),
        "panel.asd": WHITE_REFERENCE_ASD_FILE,
    }
    uneven_spectrum = {"id": "uneven grid", "values": simulate_soil_reflectance(uneven_nm)}
    batches = [
        predict_via_api(client, *json_spectra, **options),
        predict_via_api(client, uneven_spectrum, wavelengths=uneven_nm, **options),
        upload_files(client, files, **options),
    ]
    return summarize_results(result for batch in batches for result in batch["results"])


def predict_real_scans(client, data_directory, **options):
    wavelengths_nm, spectra, _ = load_reference_table(data_directory / "library.parquet", "train")
    files = {name: (data_directory / "instruments" / name).read_bytes() for name in REFERENCE_SOIL_FILE_NAMES}
    batches = (
        predict_via_api(client, *spectra[::700], wavelengths=wavelengths_nm, **options),
        upload_files(client, files, **options),
    )
    return summarize_results(result for batch in batches for result in batch["results"])


def predict_with_stored_calibration(predict_scans, client, data_directory, model="rese-ap"):
    """Call `predict_scans` with the oldest stored calibration of `model`."""
    *_, oldest_calibration = (
        calibration
        for calibration in assert_ok_json(client.get("/v1/calibrations"))["calibrations"]
        if calibration["model"]["name"] == model
    )
    return predict_scans(client, data_directory, calibration=oldest_calibration["id"])


def predict_short_ranges(client, _data_directory, **options):
    soil = add_detector_steps(make_synthetic_site(1, seed=7)[0][0])
    summaries = {}
    for low_nm, high_nm in [(350, 1075), (900, 1700), (1350, 2500), (350, 2440)]:
        band_mask = (low_nm <= WAVELENGTHS_NM) & (high_nm >= WAVELENGTHS_NM)
        spectrum = {"id": f"{low_nm}-{high_nm}", "values": soil[band_mask]}
        batch = predict_via_api(client, spectrum, wavelengths=WAVELENGTHS_NM[band_mask], **options)
        summaries |= summarize_results(batch["results"])
    outdoor_values = np.where((abs(WAVELENGTHS_NM - 1400) < 50) | (abs(WAVELENGTHS_NM - 1880) < 80), np.nan, soil)
    outdoor_batch = predict_via_api(client, {"id": "outdoors", "values": outdoor_values}, **options)
    return summaries | summarize_results(outdoor_batch["results"])


def create_calibration(client):
    """Calibrate on the stored calibration's samples, which produce every verdict that changes a prediction."""
    spectra, lab_values = make_synthetic_site(14)
    spectra = add_detector_steps(spectra)
    results = predict_via_api(client, *spectra)["results"]
    lab_values["cec"] = [result["predictions"]["cec"]["value"] for result in results]
    samples = [
        {"values": spectrum.tolist(), "lab": {name: lab_values[name][index] for name in lab_values}}
        for index, spectrum in enumerate(spectra)
    ]
    return assert_ok_json(client.post("/v1/calibrations", json={"name": "Synthetic", "spectra": samples}))


def predict_with_new_calibration(client, data_directory):
    return predict_synthetic_scans(client, data_directory, calibration=create_calibration(client)["id"])


def suggest_samples(client, _data_directory):
    batch = predict_via_api(client, *make_synthetic_site(60, seed=3)[0])
    samples = assert_ok_json(client.get(f"/v1/batches/{batch['batch_id']}/suggestions?count=6"))["samples"]
    return {"suggested": {"words": [sample["sample_id"] for sample in samples], "numbers": {}}}


def summarize_results(results):
    """Return `results` in the format of the golden files.

    "words" are the categorical fields, which must be equal. A calibrated property's grade ends in "*".
    "numbers" are each property's [value, lower, upper], which are compared with a tolerance.
    """
    return {
        result["id"]: {
            "words": [result["status"], result["quantity"], result["texture_class"], *get_message_codes(result)]
            + [
                prediction["grade"] + "*" * prediction["calibrated"]
                for prediction in (result["predictions"] or {}).values()
            ],
            "numbers": {
                name: [prediction["value"], prediction["lower"], prediction["upper"]]
                for name, prediction in (result["predictions"] or {}).items()
            },
        }
        for result in results
    }


# A case's name is the stem of its golden file.
CASES = {
    **{f"synthetic-{model}": partial(predict_synthetic_scans, model=model) for model in MODEL_NAMES},
    **{f"real-{model}": partial(predict_real_scans, model=model) for model in MODEL_NAMES},
    "synthetic-stored-calibration": partial(predict_with_stored_calibration, predict_synthetic_scans),
    "real-stored-calibration": partial(predict_with_stored_calibration, predict_real_scans),
    "synthetic-refitted-calibration": partial(
        predict_with_stored_calibration, predict_synthetic_scans, model="default"
    ),
    "synthetic-short-ranges": predict_short_ranges,
    "synthetic-fresh-calibration": predict_with_new_calibration,
    "synthetic-suggestions": suggest_samples,
}


@pytest.mark.parametrize("case", CASES)
def test_results_match_golden_file(case, client_factory, tmp_path, request):
    database_path = shutil.copy(GOLDEN_DIRECTORY / "calibration.db", tmp_path)
    client = client_factory(database_url=f"sqlite:///{database_path}", device="cpu")
    data_directory = request.getfixturevalue("reference_data_directory") if case.startswith("real") else None
    actual = CASES[case](client, data_directory)
    expected = json.loads((GOLDEN_DIRECTORY / f"{case}.json").read_text())
    assert {result_id: summary["words"] for result_id, summary in actual.items()} == {
        result_id: summary["words"] for result_id, summary in expected.items()
    }
    for result_id, expected_summary in expected.items():
        actual_numbers = actual[result_id]["numbers"]
        assert list(actual_numbers) == list(expected_summary["numbers"])
        for name, numbers in expected_summary["numbers"].items():
            # Another processor may round the last digit differently, and texture is rounded to 0.1.
            tolerance = 0.11 if name in ("clay", "silt", "sand") else 2e-4 * numbers[2]
            assert actual_numbers[name] == pytest.approx(numbers, rel=1.5e-3, abs=tolerance), (result_id, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        database_url = f"sqlite:///{shutil.copy(GOLDEN_DIRECTORY / 'calibration.db', directory)}"
        with closing(ServiceContainer(Settings(database_url=database_url, device="cpu"))) as service:
            client = TestClient(create_app(service), base_url="http://127.0.0.1")
            for case in sys.argv[1:]:
                lines = (
                    f"{json.dumps(result_id)}: {json.dumps(summary)}"
                    for result_id, summary in CASES[case](client, REFERENCE_DATA_DIRECTORY).items()
                )
                (GOLDEN_DIRECTORY / f"{case}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
