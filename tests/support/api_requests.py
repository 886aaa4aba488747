"""Functions that send requests to the API and read its responses."""

import numpy as np

from loamlight.tables.rows import iter_sheets

_TEXTURE_PROPERTIES = {"clay", "silt", "sand"}


def to_json_values(values):
    """Return `values` as a list of floats, with None for NaN."""
    return [None if np.isnan(value) else value for value in np.asarray(values, float).tolist()]


def assert_ok_json(response):
    """Assert that `response` has status 200, and return its parsed JSON body."""
    assert response.status_code == 200, response.text
    return response.json()


def get_error_detail(response, expected_status=422):
    """Assert that `response` has `expected_status`, and return its `detail` field as a string."""
    assert response.status_code == expected_status, response.text[:500]
    return str(response.json()["detail"])


def _to_json_spectrum(spectrum):
    if isinstance(spectrum, dict):
        return spectrum | {"values": to_json_values(spectrum["values"])}
    return {"values": to_json_values(spectrum)}


def predict_via_api(client, *spectra, **fields):
    """POST `spectra` and the body `fields` to /v1/predict, assert status 200, and return the batch.

    Each spectrum is an array of values, or a dict that has such an array under "values".
    """
    json_spectra = [_to_json_spectrum(spectrum) for spectrum in spectra]
    json_fields = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in fields.items()}
    return assert_ok_json(client.post("/v1/predict", json={"spectra": json_spectra, **json_fields}))


def post_files(client, files, path="/v1/batches", groups=None, **fields):
    """POST `files` and the form `fields` to `path`, and return the response.

    `files` is a dict of content by file name, or a sequence of such pairs. `groups` is a group manifest's content.
    """
    named_contents = files.items() if isinstance(files, dict) else files
    parts = [("files", named_content) for named_content in named_contents]
    if groups:
        parts.append(("groups", ("list.csv", groups)))
    return client.post(path, files=parts, data=fields)


def upload_files(client, files, **fields):
    """Call `post_files`, assert status 200, and return the parsed JSON body."""
    return assert_ok_json(post_files(client, files, **fields))


def get_message_codes(result):
    """Return the codes of a result's messages, in order."""
    return [message["code"] for message in result["messages"]]


def get_predicted_values(result):
    """Return a result's predicted values by property name."""
    return {name: prediction["value"] for name, prediction in result["predictions"].items()}


def assert_predictions_close(first, second, interval_fraction=0.1):
    """Assert that two results' values differ by at most `interval_fraction` of the interval widths in `first`."""
    first_predictions = first["predictions"]
    second_predictions = second["predictions"]
    # An organic soil has no texture, so near the organic carbon threshold only one of the results may have it.
    unshared_names = first_predictions.keys() ^ second_predictions.keys()
    assert unshared_names <= _TEXTURE_PROPERTIES, f"Only one of the results predicts {sorted(unshared_names)}."
    for name in first_predictions.keys() & second_predictions.keys():
        prediction = first_predictions[name]
        difference = abs(prediction["value"] - second_predictions[name]["value"])
        tolerance = interval_fraction * (prediction["upper"] - prediction["lower"])
        assert difference <= tolerance, f"`{name}` differs by {difference:g} (tolerance {tolerance:g})."


def read_workbook(data):
    """Return each sheet's rows, as lists of cells, by sheet name."""
    return {name: [cells for _, cells in rows] for name, rows in iter_sheets(data)}
