"""Synthetic soil spectra, as arrays, ASD files and a request body."""

import numpy as np

from loamlight.formats.synthetic import build_asd_file, simulate_soil_reflectance
from loamlight.spectra.grid import ASD_GRID

MODEL_NAMES = ["att-bigru-rnn", "default", "rese-ap"]
"""The shipped models."""

WAVELENGTHS_NM = ASD_GRID.wavelengths_nm
SOIL_SPECTRUM = simulate_soil_reflectance(WAVELENGTHS_NM)
SOIL_ASD_FILE = build_asd_file(SOIL_SPECTRUM)
WHITE_REFERENCE_ASD_FILE = build_asd_file(np.ones(len(WAVELENGTHS_NM)))
SINGLE_SPECTRUM_BODY = {"spectra": [{"values": SOIL_SPECTRUM.round(4).tolist()}], "model": "rese-ap"}
"""A JSON body for POST /v1/predict."""


def make_synthetic_site(count, seed=0, wavelengths_nm=WAVELENGTHS_NM):
    """Return noisy spectra of shape (count, bands), and an array of lab values for each of `oc`, `clay` and `iron`.

    Each property is a linear function, plus noise, of one parameter of the simulated spectra.
    """
    rng = np.random.default_rng(seed)
    humus, clay, iron = rng.uniform(0.1, 0.9, (3, count))
    noiseless_spectra = np.array(
        [simulate_soil_reflectance(wavelengths_nm, *amounts) for amounts in zip(humus, clay, iron, strict=True)]
    )
    gains = rng.normal(1, 0.01, (count, 1))
    noise = rng.normal(0, 2e-4, noiseless_spectra.shape)
    lab_values = {
        "oc": 8 + 25 * humus + rng.normal(0, 0.6, count),
        "clay": 5 + 50 * clay + rng.normal(0, 1.5, count),
        "iron": 100 * iron + rng.normal(0, 2, count),
    }
    return noiseless_spectra * gains + noise, lab_values
