"""Resolving calibrations by name, and renaming, retiring and deleting them, as seen from a second replica."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail
from tests.support.calibration_requests import create_site_calibration
from tests.support.synthetic_spectra import SINGLE_SPECTRUM_BODY


def post_prediction(client, reference):
    return client.post("/v1/predict", json=SINGLE_SPECTRUM_BODY | {"calibration": reference, "model": None})


@pytest.fixture(scope="module")
def lifecycle(shared_client_per_database, shared_client_factory):
    """The responses as three calibrations named "North/2026" are created, renamed, retired, deleted and restored."""
    client = shared_client_per_database
    replica = shared_client_factory(database_url=client.service.settings.database_url.get_secret_value())
    name = "North/2026"
    steps = SimpleNamespace()

    # Create a calibration, and extend it under the same name.
    steps.original = create_site_calibration(client, range(10), name=name)
    steps.extension = create_site_calibration(client, range(10, 20), name=name, extends=name)
    original_path = f"/v1/calibrations/{steps.original['id']}"
    extension_path = f"/v1/calibrations/{steps.extension['id']}"
    steps.batch_by_name = assert_ok_json(post_prediction(replica, name))

    # Create an unrelated calibration with that name, and rename it.
    steps.unrelated = create_site_calibration(client, range(20, 30), name=name)
    steps.ambiguous_name_response = post_prediction(replica, name)
    steps.rename_response = client.patch(f"/v1/calibrations/{steps.unrelated['id']}", json={"name": "South"})

    # Retire the extension.
    steps.retire_response = client.patch(extension_path, json={"retired": True})
    steps.retired_prediction_response = post_prediction(replica, steps.extension["id"])
    steps.lookup_response = replica.get("/v1/calibrations", params={"called": name})

    # Try to delete all three. Only the extension has a logged batch.
    steps.delete_used_response = client.delete(extension_path)
    archive = client.get(f"{original_path}/export").content
    steps.delete_by_name_response = client.delete("/v1/calibrations/South")
    steps.delete_by_id_response = client.delete(original_path)
    steps.repeated_delete_response = client.delete("/v1/calibrations/South")
    steps.deleted_prediction_response = post_prediction(replica, steps.unrelated["id"])
    steps.lab_results = {
        sample_id: assert_ok_json(client.get(f"/v1/lab-results?sample_id={sample_id}"))["results"]
        for sample_id in ("s0", "s20")
    }

    # Import the original, and restore the extension.
    steps.import_response = client.post("/v1/calibrations/import", files={"file": archive})
    assert_ok_json(client.patch(extension_path, json={"retired": False}))
    steps.restored_prediction_response = post_prediction(replica, name)
    return steps


def test_name_resolves_to_latest_extension(lifecycle):
    assert lifecycle.batch_by_name["calibration"] == lifecycle.extension["id"]


def test_ambiguous_name_is_rejected_with_candidate_ids(lifecycle):
    assert lifecycle.unrelated["id"] in get_error_detail(lifecycle.ambiguous_name_response, 409)


def test_renames_calibration(lifecycle):
    assert assert_ok_json(lifecycle.rename_response)["name"] == "South"


def test_retiring_records_timestamp(lifecycle):
    assert "retired_at" in assert_ok_json(lifecycle.retire_response)


def test_rejects_prediction_with_retired_calibration(lifecycle):
    assert "is retired" in get_error_detail(lifecycle.retired_prediction_response, 409)


def test_name_resolves_to_original_when_extension_is_retired(lifecycle):
    assert assert_ok_json(lifecycle.lookup_response)["calibrations"][0]["id"] == lifecycle.original["id"]


def test_rejects_deletion_of_calibration_with_logged_batch(lifecycle):
    assert "Retire it" in get_error_detail(lifecycle.delete_used_response, 409)


def test_deletes_calibration_by_name(lifecycle):
    assert lifecycle.delete_by_name_response.status_code == 204


def test_deletes_calibration_by_id(lifecycle):
    assert lifecycle.delete_by_id_response.status_code == 204


def test_repeated_deletion_returns_404(lifecycle):
    assert lifecycle.repeated_delete_response.status_code == 404


def test_rejects_prediction_with_deleted_calibration(lifecycle):
    assert "no calibration" in get_error_detail(lifecycle.deleted_prediction_response, 404)


def test_deletion_retains_lab_results_that_extension_uses(lifecycle):
    assert len(lifecycle.lab_results["s0"]) == 3


def test_deletion_removes_lab_results_of_unextended_calibration(lifecycle):
    assert lifecycle.lab_results["s20"] == []


def test_import_restores_deleted_calibration(lifecycle):
    assert assert_ok_json(lifecycle.import_response) == lifecycle.original


def test_restored_calibration_gives_same_predictions(lifecycle):
    (result,) = assert_ok_json(lifecycle.restored_prediction_response)["results"]
    assert result["predictions"] == lifecycle.batch_by_name["results"][0]["predictions"]


def test_replica_with_warm_cache_sees_name_change_immediately(client_factory, database_url):
    client = client_factory(database_url=database_url)
    replica = client_factory(database_url=database_url)

    def run_with_warm_cache(change):
        """Return the result of `change()`, during which the replica resolves the name continuously."""
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(change)
            while not future.done():
                post_prediction(replica, "North")
        return future.result()

    original = create_site_calibration(client, range(10), name="North")

    # An extension takes over the name.
    extension = run_with_warm_cache(
        lambda: create_site_calibration(client, range(10, 20), name="North", extends="North")
    )
    assert assert_ok_json(post_prediction(replica, "North"))["calibration"] == extension["id"]
    assert extension["extends"] == original["id"]

    # Renaming the extension returns the name to the original.
    run_with_warm_cache(lambda: client.patch(f"/v1/calibrations/{extension['id']}", json={"name": "South"}))
    assert assert_ok_json(post_prediction(replica, "North"))["calibration"] == original["id"]

    # Retiring the original leaves no active calibration with the name.
    run_with_warm_cache(lambda: client.patch("/v1/calibrations/North", json={"retired": True}))
    assert "is retired" in get_error_detail(post_prediction(replica, "North"), 409)
