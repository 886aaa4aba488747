"""Snapshots of a calibration's model, and the upgrade from 0.1.0, whose database had no snapshots."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from loamlight.storage.calibrations import CalibrationStore
from loamlight.storage.database import Database
from tests.support.api_requests import assert_ok_json, get_error_detail, predict_via_api
from tests.support.calibration_requests import create_site_calibration, get_prediction_array
from tests.support.environment import REPOSITORY_ROOT
from tests.support.legacy_databases import load_legacy_database
from tests.support.synthetic_spectra import SINGLE_SPECTRUM_BODY, SOIL_SPECTRUM, make_synthetic_site

RETIRED_MODEL_VERSION = "e1be4707b935"


def load_release_0_1_database(database_url):
    """Load one calibration for "rese-ap" and one for the retired version of "default"."""
    load_legacy_database(REPOSITORY_ROOT / "tests" / "golden" / "calibration.db", "0002", database_url)


def get_calibrations_by_model_name(client):
    summaries = assert_ok_json(client.get("/v1/calibrations"))["calibrations"]
    return {
        summary["model"]["name"]: assert_ok_json(client.get(f"/v1/calibrations/{summary['id']}"))
        for summary in summaries
    }


@pytest.fixture(scope="module")
def replacement(database_url_factory, shared_client_factory, tmp_path_factory):
    """A calibration for the model "custom", and clients from before and after that model's bundle is replaced."""
    database_url = database_url_factory()
    models_directory = tmp_path_factory.mktemp("models")

    def start_client_with_bundle(shipped_name):
        shutil.rmtree(models_directory)
        shutil.copytree(SHIPPED_MODELS_DIRECTORY / shipped_name, models_directory / "custom")
        return shared_client_factory(database_url=database_url, models_dir=models_directory)

    original_client = start_client_with_bundle("rese-ap")
    calibration = create_site_calibration(original_client, model="custom")
    original_batch = predict_via_api(original_client, SOIL_SPECTRUM, calibration=calibration["id"])
    clients = {
        "original": original_client,
        "replaced": start_client_with_bundle("att-bigru-rnn"),
        "not_installed": shared_client_factory(database_url=database_url),
    }
    return SimpleNamespace(calibration=calibration, original_batch=original_batch, clients=clients)


def test_prediction_uses_model_of_calibration(replacement):
    assert replacement.original_batch["model"] == replacement.calibration["model"]


def test_rejects_calibration_with_other_model(replacement):
    body = SINGLE_SPECTRUM_BODY | {"calibration": replacement.calibration["id"], "model": "default"}
    assert "not default@" in get_error_detail(replacement.clients["original"].post("/v1/predict", json=body), 409)


@pytest.mark.parametrize(
    ("bundle_state", "fields"),
    [("replaced", {}), ("replaced", {"model": "custom"}), ("not_installed", {})],
    ids=["replaced", "replaced_and_requested_by_name", "not_installed"],
)
def test_snapshot_reproduces_predictions_without_original_bundle(replacement, bundle_state, fields):
    client = replacement.clients[bundle_state]
    batch = predict_via_api(client, SOIL_SPECTRUM, calibration=replacement.calibration["id"], **fields)
    assert batch["model"] == replacement.original_batch["model"]
    assert batch["results"][0]["predictions"] == replacement.original_batch["results"][0]["predictions"]


def refit_calibration(client, calibration):
    return assert_ok_json(client.post(f"/v1/calibrations/{calibration['id']}/refit", json={}))


def test_refit_uses_replacement_bundle(replacement):
    refitted = refit_calibration(replacement.clients["replaced"], replacement.calibration)
    assert refitted["model"] != replacement.calibration["model"]


def test_refit_uses_snapshot_when_model_is_not_installed(replacement):
    refitted = refit_calibration(replacement.clients["not_installed"], replacement.calibration)
    assert refitted["model"] == replacement.calibration["model"]


@pytest.fixture(scope="module")
def upgrade(database_url_factory, shared_client_factory):
    """A 0.1.0 database's calibrations by model name, before and after two services start on it concurrently."""
    database_url = database_url_factory()
    load_release_0_1_database(database_url)
    with closing(Database(database_url)) as database:
        database.migrate()
        store = CalibrationStore(database)
        before = {
            summary["model"]["name"]: store.get_details(summary["id"]) for summary in store.list_summaries(None, 9)
        }
    with ThreadPoolExecutor(2) as pool:
        client, replica = pool.map(lambda _: shared_client_factory(database_url=database_url), range(2))
    after = get_calibrations_by_model_name(client)
    return SimpleNamespace(database_url=database_url, client=client, replica=replica, before=before, after=after)


def test_concurrently_upgrading_replicas_have_same_calibrations(upgrade):
    assert get_calibrations_by_model_name(upgrade.replica) == upgrade.after


def test_restart_after_upgrade_does_not_refit_again(upgrade, client_factory):
    assert get_calibrations_by_model_name(client_factory(database_url=upgrade.database_url)) == upgrade.after


def test_upgrade_does_not_change_calibration_of_shipped_model(upgrade):
    assert upgrade.after["rese-ap"] == upgrade.before["rese-ap"]


@pytest.mark.parametrize("field", ["id", "name", "created_at", "samples"])
def test_upgrade_preserves_field_of_refitted_calibration(upgrade, field):
    assert upgrade.after["default"][field] == upgrade.before["default"][field]


def test_upgrade_refits_calibration_of_retired_model_for_current_default(upgrade):
    current_model = predict_via_api(upgrade.client, SOIL_SPECTRUM)["model"]
    assert upgrade.before["default"]["model"] != current_model
    assert upgrade.after["default"]["model"] == current_model


def test_upgrade_notes_refit_in_report(upgrade):
    assert "Refitted from its samples" in upgrade.after["default"]["report"]["notes"][0]


def test_upgrade_retains_superseded_report(upgrade):
    superseded = upgrade.after["default"]["report"]["superseded"]
    assert superseded["model"] == upgrade.before["default"]["model"]
    assert superseded["properties"] == upgrade.before["default"]["report"]["properties"]


def test_refitted_calibration_predicts_lab_values(upgrade):
    spectra, lab_values = make_synthetic_site(14)
    batch = predict_via_api(upgrade.client, *spectra, calibration=upgrade.before["default"]["id"], model="default")
    np.testing.assert_allclose(get_prediction_array(batch["results"], "oc"), lab_values["oc"], atol=4)


def test_upgrade_snapshots_installed_copy_of_retired_model(database_url_factory, client_factory, tmp_path):
    database_url = database_url_factory()
    load_release_0_1_database(database_url)
    # Another format 1 bundle substitutes for the retired one, under its version.
    bundle_directory = shutil.copytree(SHIPPED_MODELS_DIRECTORY / "rese-ap", tmp_path / "models" / "default@old")
    manifest = json.loads((bundle_directory / "manifest.json").read_text("utf-8"))
    (bundle_directory / "manifest.json").write_text(json.dumps(manifest | {"version": RETIRED_MODEL_VERSION}))

    # The upgrade does not refit the calibration.
    client_with_copy = client_factory(database_url=database_url, models_dir=bundle_directory.parent)
    calibration = get_calibrations_by_model_name(client_with_copy)["default"]
    assert calibration["model"]["version"] == RETIRED_MODEL_VERSION
    assert "superseded" not in calibration["report"]

    # A service without the copy gives the same predictions.
    client_without_copy = client_factory(database_url=database_url)
    (expected,) = predict_via_api(client_with_copy, SOIL_SPECTRUM, calibration=calibration["id"])["results"]
    (actual,) = predict_via_api(client_without_copy, SOIL_SPECTRUM, calibration=calibration["id"])["results"]
    assert actual["predictions"]
    assert actual["predictions"] == expected["predictions"]


def import_format_1_archive(client):
    archive = (REPOSITORY_ROOT / "tests" / "stored" / "format-1.cal").read_bytes()
    return assert_ok_json(client.post("/v1/calibrations/import", files={"file": archive}))


@pytest.fixture(scope="module")
def legacy_import(shared_client_factory):
    """A calibration that was imported from an archive for the retired model."""
    client = shared_client_factory()
    return SimpleNamespace(client=client, calibration=import_format_1_archive(client))


def test_import_refits_calibration_of_retired_model(legacy_import):
    assert legacy_import.calibration["report"]["superseded"]["model"]["version"] == RETIRED_MODEL_VERSION


def test_import_with_refit_is_idempotent(legacy_import):
    assert import_format_1_archive(legacy_import.client) == legacy_import.calibration


def test_refitted_import_gives_calibrated_predictions(legacy_import):
    batch = predict_via_api(legacy_import.client, SOIL_SPECTRUM, calibration=legacy_import.calibration["id"])
    assert batch["results"][0]["predictions"]["oc"]["calibrated"]
