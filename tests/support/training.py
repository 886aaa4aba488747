"""A synthetic spectral library of 200 samples, and a recipe for one small network."""

import numpy as np

from loamlight_training.data.dataset import load_libraries
from loamlight_training.data.sources import read_source
from loamlight_training.networks import NETWORK_VARIANTS
from loamlight_training.recipes.recipe import MemberConfig, Recipe
from tests.support.synthetic_spectra import make_synthetic_site

LIBRARY_WAVELENGTHS_NM = np.arange(400.0, 2501, 10)
LIBRARY_SPECTRA, LIBRARY_LAB_VALUES = make_synthetic_site(200, wavelengths_nm=LIBRARY_WAVELENGTHS_NM)
FAST_RECIPE = Recipe(
    members=[MemberConfig(network="perceptron", channels=["absorbance", "epo:1"], epochs=10, options={"width": 16})]
)
NETWORK_CASES = [*NETWORK_VARIANTS.values(), ("att-bigru-rnn", {"patch": 1, "decoder_steps": 3})]
"""(network name, options) for each registered variant, and last for a recurrent network with one step per band."""


def write_library_csv(path, spectra=LIBRARY_SPECTRA, **columns):
    """Write one CSV row per spectrum, with the cells of `columns` before the bands, and return `path`."""
    rows = [[*columns, *(f"{nm:g}" for nm in LIBRARY_WAVELENGTHS_NM)]]
    for index, spectrum in enumerate(spectra):
        rows.append([*(cells[index] for cells in columns.values()), *spectrum.round(5)])
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


def make_library(tmp_path, recipe=FAST_RECIPE, **columns):
    """Write a table to the directory `tmp_path` with `write_library_csv`, and return its first `SpectralLibrary`."""
    source = read_source(write_library_csv(tmp_path / "table.csv", **columns))
    return load_libraries(source, recipe)[0]
