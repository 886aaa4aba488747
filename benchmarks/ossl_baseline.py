"""Compare the in-process throughput of the `default` model and the OSSL recipe, for 11 properties of 1,000 spectra."""

import argparse
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import measure_seconds
from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from loamlight.inference.prediction import predict_samples
from loamlight.models.bundle import open_bundle
from loamlight.spectra.scan import Scan
from loamlight_training.comparison.classical import CLASSICAL_BASELINES
from loamlight_training.data.dataset import load_libraries
from loamlight_training.data.sources import read_source
from loamlight_training.preprocessing.scaling import apply_snv
from loamlight_training.recipes.recipe import load_recipe

PROPERTY_NAMES = ["clay", "silt", "sand", "ph_h2o", "oc", "n", "caco3", "cec", "k", "p_total", "k_total"]
SPECTRUM_COUNT = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the spectral library on which to fit the OSSL recipe")
    arguments = parser.parse_args()
    (library,) = load_libraries(read_source(arguments.library), load_recipe("default"), PROPERTY_NAMES)
    spectra = np.resize(library.test.reflectance, (SPECTRUM_COUNT, len(library.grid)))

    features = apply_snv(torch.tensor(library.train.reflectance)).numpy()
    fit_ossl_recipe = CLASSICAL_BASELINES["ossl"].fit
    ossl_estimators = []
    for labels in library.train.labels.T:
        has_label = ~np.isnan(labels)
        ossl_estimators.append(fit_ossl_recipe(features[has_label], labels[has_label], library.train.groups[has_label]))
    model = open_bundle(SHIPPED_MODELS_DIRECTORY / "default")

    default_seconds = measure_seconds(
        lambda: predict_samples(model, [[Scan("", library.grid, spectrum)] for spectrum in spectra]), repeat_count=5
    )
    ossl_seconds = measure_seconds(
        lambda: [estimator.predict(apply_snv(torch.tensor(spectra)).numpy()) for estimator in ossl_estimators],
        repeat_count=3,
    )
    print(
        f"default {SPECTRUM_COUNT / default_seconds:.0f}/s, the OSSL recipe {SPECTRUM_COUNT / ossl_seconds:.0f}/s: "
        f"{ossl_seconds / default_seconds:.1f} ×"
    )


if __name__ == "__main__":
    main()
