"""The `analyze` command: each property's correlation by band and derivative order, and the effect of EPO."""

from pathlib import Path
from typing import Unpack

import numpy as np

from loamlight.core.arrays import Float64Array
from loamlight.formats.paths import PathArgument
from loamlight_training.commands.inputs import DataOptions, TableInput, read_training_inputs
from loamlight_training.comparison.moisture import evaluate_epo_effect, to_absorbance_tensor
from loamlight_training.comparison.sensitivity import compute_band_correlations
from loamlight_training.data.labels import read_labels
from loamlight_training.data.library import MoisturePairs
from loamlight_training.data.sources.source import DataSource
from loamlight_training.recipes.recipe import load_recipe
from loamlight_training.reports.analysis import SensitiveBand, write_analysis_report


def analyze(
    table: TableInput,
    out: PathArgument = "analysis",
    *,
    recipe: PathArgument = "comparison",
    **data_options: Unpack[DataOptions],
) -> list[SensitiveBand]:
    """Correlate each property with fractional derivatives of absorbance, using only the training rows.

        bands = pandas.DataFrame(loamlight.analyze("library.csv", moisture="pairs.csv"))

    Args:
        table: The spectra and lab values, as for `train`.
        out: The output directory for `analysis.html` and `sensitive-bands.csv`.
        recipe: The recipe that defines the grid and the split.
        data_options: As for `train`.

    Returns:
        Each property's ten most sensitive bands.
    """
    inputs = read_training_inputs(table, load_recipe(str(recipe)).require_full_range(), **data_options)
    moisture_pairs = inputs.moisture_pairs
    moist_labels = {}
    if moisture_pairs and inputs.moisture_source:
        moist_labels = _read_moist_scan_labels(inputs.moisture_source, moisture_pairs)
    analyses = []
    for library in inputs.libraries:
        absorbance = to_absorbance_tensor(library.train.reflectance).numpy()
        correlations = compute_band_correlations(absorbance, library.transform_labels(library.train))
        epo_effect = None
        if moisture_pairs:
            epo_effect = evaluate_epo_effect(library, moisture_pairs, inputs.recipe.epo_components, moist_labels)
        analyses.append((library, correlations, epo_effect))
    output_directory = Path(out)
    output_directory.mkdir(parents=True, exist_ok=True)
    return write_analysis_report(output_directory, f"Bands in {inputs.dataset_name}", analyses)


def _read_moist_scan_labels(source: DataSource, moisture_pairs: MoisturePairs) -> dict[str, Float64Array]:
    """Return the lab values of the moist scans by property. They are used for evaluation, never for fitting."""
    row_indices = moisture_pairs.source_row_indices
    is_moist_scan = np.isin(np.arange(len(source.scans)), row_indices)
    properties, labels = read_labels(source, is_moist_scan, None, allow_sparse_labels=True)
    return {name: labels[row_indices, index] for index, name in enumerate(properties)}
