"""Suggesting a batch's samples for a calibration. Draws for a validation are in validation/test_batch_means.py."""

from tests.support.api_requests import assert_ok_json
from tests.support.calibration_requests import create_site_calibration, predict_site_batch


def test_suggestions_skip_samples_with_lab_values_from_json_request(client):
    create_site_calibration(client, range(10))
    batch = predict_site_batch(client, range(12))

    suggestions = assert_ok_json(client.get(f"/v1/batches/{batch['batch_id']}/suggestions"))

    assert {sample["sample_id"] for sample in suggestions["samples"]} == {"s10", "s11"}
