"""The databases that each schema revision wrote, in `tests/stored`, migrate to this version without loss.

Every expected value is a literal here, or comes from the `.json` file that was recorded with the database.

`python -m tests.storage.test_migration_compatibility` records the newest revision. It never overwrites a recording.
"""

import copy
import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from alembic.script import ScriptDirectory
from fastapi.testclient import TestClient

from loamlight.api.application import create_app
from loamlight.calibration.calibrator import LocalCalibrator
from loamlight.core.resources import MIGRATIONS_DIRECTORY, SHIPPED_MODELS_DIRECTORY
from loamlight.inference.estimates import build_estimate_table
from loamlight.inference.input_validation import check_input_samples
from loamlight.models.bundle import open_bundle
from loamlight.service.container import ServiceContainer
from loamlight.service.settings import Settings
from loamlight.storage.calibrations import CalibrationStore
from loamlight.storage.database import Database
from loamlight.storage.lab_results import LabResultStore
from tests.support.api_requests import assert_ok_json, predict_via_api, upload_files
from tests.support.environment import REPOSITORY_ROOT
from tests.support.legacy_databases import load_legacy_database
from tests.support.synthetic_spectra import make_synthetic_site

STORED_DIRECTORY = REPOSITORY_ROOT / "tests" / "stored"
REVISIONS = sorted(script.revision for script in ScriptDirectory(str(MIGRATIONS_DIRECTORY)).walk_revisions())
WAVELENGTHS_NM = np.arange(420.0, 2451, 10)

# The organic carbon, in g/kg, of the samples of every stored calibration.
LAB_VALUES_BY_SAMPLE_ID = {
    "1": 22.102109256700626,
    "2": 16.015203640507313,
    "3": 11.82708014869241,
    "4": 10.696542884131656,
    "5": 25.91192140121508,
    "6": 28.636118415484294,
    "7": 23.45136912971766,
    "8": 26.367874856719688,
}
# These revisions stored the grade "quantitative" without a validation. Version 0.2.0 returns the grades below.
UPGRADED_GRADES = {"0001": "approximate", "0002": "approximate", "0003": "approximate"}
# Its calibration's model is retired, so the service refits the calibration at start-up.
REFITTED_REVISION = "0002"


def predict_from_fixed_inputs(record):
    """Return the calibrated value, lower bound and upper bound of organic carbon for three spectra, as a flat list.

    The model's outputs are replaced with constants, so the result does not depend on the shipped weights.
    """
    model = open_bundle(SHIPPED_MODELS_DIRECTORY / "rese-ap")
    _, accepted_samples = check_input_samples(model, [sample.scans for sample in record.samples[:3]])
    outputs = accepted_samples.outputs._replace(values=np.full((3, 14), 4.0))
    spectra, _ = make_synthetic_site(3, seed=1, wavelengths_nm=WAVELENGTHS_NM)
    # The recorded intervals exclude the out-of-domain margin, since the domain check depends on the weights.
    parameters = replace(record.parameters, out_of_domain_margin=np.zeros(1))
    table = LocalCalibrator(model, replace(record, parameters=parameters)).calibrate_estimates(
        build_estimate_table(model, outputs), replace(accepted_samples, reflectance=spectra, outputs=outputs)
    )
    column_index = [column.name for column in table.columns].index("oc")
    return table.estimates[:, column_index].ravel().tolist()


def select_keys(mapping, keys):
    return {key: mapping[key] for key in keys}


@pytest.fixture(scope="module", params=REVISIONS)
def revision(request):
    return request.param


@pytest.fixture(scope="module")
def recording(revision):
    """The calibration's id, its predictions (`corrections`) and the responses by path (`replies`), as recorded."""
    return json.loads((STORED_DIRECTORY / f"{revision}.json").read_text())


@pytest.fixture(scope="module")
def migrated(revision, recording, database_url_factory, shared_client_factory):
    """What this version reads from the revision's database after migrating it."""
    database_url = database_url_factory()
    load_legacy_database(STORED_DIRECTORY / f"{revision}.db", revision, database_url)
    # Read before the service starts, because it may refit the calibration.
    with closing(Database(database_url)) as database:
        database.migrate()
        record = CalibrationStore(database).load_record(recording["calibration"])
        samples = [[replace(sample.scans[0], sample_id=sample.id)] for sample in record.samples]
        lab_results = LabResultStore(database).find_latest_for_samples(samples)
    client = shared_client_factory(database_url=database_url)
    responses = {path: client.get(path) for path in recording["replies"]}
    return SimpleNamespace(client=client, record=record, lab_results=lab_results, responses=responses)


def test_preserves_lab_values_of_calibration_samples(migrated):
    assert {sample.id: sample.lab_values["oc"] for sample in migrated.record.samples} == LAB_VALUES_BY_SAMPLE_ID


def test_finds_lab_results_of_calibration_samples(migrated):
    assert {result.sample_id: result.value for result in migrated.lab_results} == LAB_VALUES_BY_SAMPLE_ID


def test_calibration_reproduces_recorded_predictions(migrated, recording):
    assert predict_from_fixed_inputs(migrated.record) == pytest.approx(recording["corrections"])


def test_preserves_batches_and_spectra(migrated, recording):
    expected_bodies = {path: body for path, body in recording["replies"].items() if "/calibrations/" not in path}
    # Later versions may add fields.
    actual_bodies = {
        path: select_keys(assert_ok_json(migrated.responses[path]), body) for path, body in expected_bodies.items()
    }
    assert len(expected_bodies) == 3
    assert actual_bodies == expected_bodies


def test_preserves_calibration_details(migrated, recording, revision):
    path = f"/v1/calibrations/{recording['calibration']}"
    expected = copy.deepcopy(recording["replies"][path])
    if revision in UPGRADED_GRADES:
        expected["report"]["properties"]["oc"]["grade"] = UPGRADED_GRADES[revision]
    actual = select_keys(assert_ok_json(migrated.responses[path]), expected)

    if revision == REFITTED_REVISION:
        # The refit moves the stored model and metrics to `superseded`, and adds a note and the newer report fields.
        report = actual["report"]
        refit_note, *stored_notes = report["notes"]
        assert "an upgrade replaced default@e1be4707b935" in refit_note
        actual["model"] = report["superseded"]["model"]
        actual["report"] = select_keys(report, expected["report"])
        actual["report"] |= {"properties": report["superseded"]["properties"], "notes": stored_notes}

    assert actual == expected


def test_refits_calibration_on_all_stored_samples(migrated, recording):
    response = migrated.client.post(f"/v1/calibrations/{recording['calibration']}/refit", json={})
    assert assert_ok_json(response)["samples"] == 8


def populate_database(client):
    """Create a calibration and two batches. Return the calibration's id and the paths whose responses to record."""
    spectra, _ = make_synthetic_site(8, wavelengths_nm=WAVELENGTHS_NM)
    samples = [
        {"values": spectrum.tolist(), "lab": {"oc": lab_value}}
        for spectrum, lab_value in zip(spectra, LAB_VALUES_BY_SAMPLE_ID.values(), strict=True)
    ]
    body = {"name": "Synthetic", "spectra": samples, "wavelengths": WAVELENGTHS_NM.tolist(), "model": "rese-ap"}
    calibration_id = assert_ok_json(client.post("/v1/calibrations", json=body))["id"]

    replicates = [{"values": spectra[0], "sample_id": "Ñ", "metadata": {"scan": index}} for index in range(2)]
    client.headers["Idempotency-Key"] = "stored"
    json_batch = predict_via_api(client, *replicates, [0.1], wavelengths=WAVELENGTHS_NM, calibration=calibration_id)
    del client.headers["Idempotency-Key"]
    uploaded_batch = upload_files(client, {"empty.asd": b""})

    return calibration_id, [
        f"/v1/batches/{json_batch['batch_id']}",
        f"/v1/batches/{uploaded_batch['batch_id']}",
        f"/v1/calibrations/{calibration_id}",
        f"/v1/results/{json_batch['results'][0]['result_id']}/spectrum",
    ]


def record_newest_revision(output_directory):
    """Write the newest revision's `.db` and `.json` files. Exit with an error if either exists."""
    database_path = output_directory / f"{REVISIONS[-1]}.db"
    recording_path = database_path.with_suffix(".json")
    if database_path.exists() or recording_path.exists():
        raise SystemExit(f"Revision {REVISIONS[-1]} is already recorded in {output_directory}.")

    with closing(ServiceContainer(Settings(database_url=f"sqlite:///{database_path}"))) as service:
        client = TestClient(create_app(service), base_url="http://127.0.0.1")
        calibration_id, paths = populate_database(client)
        recording = {
            "replies": {path: assert_ok_json(client.get(path)) for path in paths},
            "calibration": calibration_id,
            "corrections": predict_from_fixed_inputs(service.calibrations.load_record(calibration_id)),
        }
    # The model snapshot duplicates megabytes of `models_store`. The service recreates it at start-up.
    with closing(sqlite3.connect(database_path)) as connection:
        connection.executescript("DELETE FROM model_files; VACUUM")
    recording_path.write_text(json.dumps(recording) + "\n")


if __name__ == "__main__":
    record_newest_revision(STORED_DIRECTORY)
