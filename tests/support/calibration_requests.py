"""A synthetic site of 125 samples, and functions that send its spectra and lab values to the API.

A `rows` argument holds indices into `SITE_SPECTRA`. The sample at index 7 has the id "s7".
"""

import json

import numpy as np

from tests.support.api_requests import assert_ok_json, predict_via_api
from tests.support.synthetic_spectra import WAVELENGTHS_NM, make_synthetic_site

SITE_SPECTRA, SITE_LAB_VALUES = make_synthetic_site(125)


def post_calibration(client, rows=range(25), lab=SITE_LAB_VALUES, **fields):
    """POST the samples at `rows` to /v1/calibrations, and return the response.

    `lab` has an array of lab values for each property. `fields` add to or replace the body's fields.
    """
    spectra = [
        {
            "id": f"s{index}",
            "values": SITE_SPECTRA[index].tolist(),
            "lab": {name: values[index] for name, values in lab.items()},
        }
        for index in rows
    ]
    return client.post("/v1/calibrations", json={"name": "Site", "spectra": spectra} | fields)


def create_site_calibration(client, *arguments, **fields):
    """Call `post_calibration`, assert status 200, and return the calibration."""
    return assert_ok_json(post_calibration(client, *arguments, **fields))


def get_prediction_array(results, name, key="value"):
    """Return the field `key` of the property `name` in each result, as an array."""
    return np.array([result["predictions"][name][key] for result in results])


def predict_site_batch(client, rows, names=None, **options):
    """Predict the samples at `rows`, and return the batch. `names` replaces their default ids."""
    sample_ids = names or [f"s{index}" for index in rows]
    spectra = [
        {"id": sample_id, "values": SITE_SPECTRA[index]} for index, sample_id in zip(rows, sample_ids, strict=True)
    ]
    return predict_via_api(client, *spectra, **options)


def make_lab_sheet_lines(rows, **columns):
    """Return the CSV lines of a lab sheet for the samples at `rows`. `columns` has an array for each header."""
    lines = [",".join(["Sample", *columns])]
    for index in rows:
        cells = [f"{values[index]:.4g}" for values in columns.values()]
        lines.append(",".join([f"s{index}", *cells]))
    return lines


def post_lab_sheet(client, batch, lines, /, path="calibrations/sheet", **fields):
    """POST the CSV `lines` to /v1/`path` as the lab sheet of `batch`, which may be None, and return the response.

    `fields` add to or replace the form's fields. A dict value is encoded as JSON.
    """
    form = {"name": "From the lab", "batch": batch["batch_id"] if batch else []}
    form |= {name: json.dumps(value) if isinstance(value, dict) else value for name, value in fields.items()}
    return client.post(f"/v1/{path}", data=form, files={"sheet": ("lab.csv", "\n".join(lines).encode())})


def simulate_second_instrument(spectra):
    """Return `spectra` with a 2 nm wavelength shift, a wavelength-dependent gain and a stray-light offset."""
    shifted_spectra = np.concatenate([spectra[..., 2:], spectra[..., -1:], spectra[..., -1:]], axis=-1)
    gain = 0.9 + 0.05 * (WAVELENGTHS_NM - 1400) / 1000 + 0.012 * np.sin(WAVELENGTHS_NM / 70)
    return shifted_spectra * gain + 0.008
