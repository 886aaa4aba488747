"""Compute the README's accuracy figures from the reference data directory: `python -m benchmarks.accuracy DATA`.

The baselines' RMSEs on the same rows, wavelength ranges and random draws are read from `DATA/peers.json`.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas

import loamlight
from loamlight.soil.fitted_scale import to_fitted_scale
from loamlight.soil.properties import PROPERTIES

LIBRARY_PROPERTIES = ["clay", "silt", "sand", "ph_h2o", "oc", "n", "caco3", "cec", "k", "p_total", "k_total"]
SITE_PROPERTIES = ["oc", "om", "ph_h2o", "clay"]
# This regional data set is also evaluated on the wavelength ranges of a NeoSpectra, a pocket sensor and a HandHeld.
TRUNCATED_SITE = "geeves"
TRUNCATED_RANGES_NM = [(1350, 2500), (900, 1700), (350, 1075)]
LOCAL_SAMPLE_COUNT = 25
DRAW_COUNT = 5


class Score(NamedTuple):
    """The model's accuracy for one property of one data set."""

    label: str
    rmse_ratio: float
    """The model's RMSE divided by the baseline's."""
    coverage: float


def extract_spectra(table: pandas.DataFrame) -> pandas.DataFrame:
    """Return the band columns of `table`, with their names converted to wavelengths."""
    return table[[column for column in table if column[0].isdigit()]].rename(columns=float)


def interpolate_spectra(spectra: pandas.DataFrame, wavelengths_nm: np.ndarray) -> pandas.DataFrame:
    """Interpolate each spectrum linearly onto `wavelengths_nm`."""
    values = np.array([np.interp(wavelengths_nm, spectra.columns, row) for row in spectra.to_numpy()])
    return pandas.DataFrame(values, columns=wavelengths_nm)


def to_property_scale(property_name: str, values: np.ndarray) -> np.ndarray:
    """Convert `values` to the property's fitted scale, which is the square root for a skewed property."""
    return to_fitted_scale(np.asarray(values), PROPERTIES[property_name].is_skewed)


def compute_rmse(property_name: str, predicted_values: np.ndarray, lab_values: pandas.Series) -> float:
    """Return the RMSE on the fitted scale, ignoring missing lab values."""
    errors = to_property_scale(property_name, predicted_values) - to_property_scale(property_name, lab_values)
    return float(np.sqrt(np.nanmean(errors**2)))


def compute_rmse_and_coverage(predictions: pandas.DataFrame, lab_values: pandas.Series) -> tuple[float, float]:
    """Return the RMSE and interval coverage for the property named by `lab_values.name`.

    A missing prediction is replaced by the median lab value for the RMSE, and is excluded from the coverage.
    """
    name = str(lab_values.name)
    values, lower_bounds, upper_bounds = (predictions[name + suffix].to_numpy() for suffix in ("", "_lower", "_upper"))
    is_covered = lab_values.between(lower_bounds, upper_bounds)[~np.isnan(values) & lab_values.notna()]
    imputed_values = np.where(np.isnan(values), lab_values.median(), values)
    return compute_rmse(name, imputed_values, lab_values), float(is_covered.mean())


def iter_site_tables(data_directory: Path) -> Iterator[tuple[str, pandas.DataFrame]]:
    """Yield (name, table) for each site, and for `TRUNCATED_SITE` on each of `TRUNCATED_RANGES_NM`."""
    for path in sorted((data_directory / "sites").glob("*.parquet")):
        table = pandas.read_parquet(path)
        yield path.stem, table
        if path.stem != TRUNCATED_SITE:
            continue
        band_columns = [column for column in table if column[0].isdigit()]
        for min_nm, max_nm in TRUNCATED_RANGES_NM:
            excluded_columns = [column for column in band_columns if not min_nm <= float(column) <= max_nm]
            yield f"{path.stem} {min_nm}-{max_nm}", table.drop(columns=excluded_columns)


def evaluate_uncalibrated(
    dataset_name: str, table: pandas.DataFrame, model: str, baseline_rmse: Mapping[str, float]
) -> Iterator[Score]:
    """Yield the uncalibrated model's score for each property in `baseline_rmse`."""
    spectra = extract_spectra(table)
    if dataset_name == "library":
        spectra = interpolate_spectra(spectra, np.arange(350, 2501))
    predictions = loamlight.predict(spectra, model, quantity="reflectance").to_pandas()
    for name in baseline_rmse:
        rmse, coverage = compute_rmse_and_coverage(predictions, table[name])
        yield Score(f"{dataset_name} {name}", rmse / baseline_rmse[name], coverage)


def evaluate_calibrated(
    dataset_name: str, table: pandas.DataFrame, model: str, baseline_rmse: Mapping[str, float]
) -> Iterator[Score]:
    """Yield a score for each property in `baseline_rmse`, averaged over calibrations on random local samples."""
    property_names = list(baseline_rmse)
    metrics_by_draw = []
    for seed in range(DRAW_COUNT):
        row_indices = np.random.default_rng(seed).permutation(len(table))
        calibration_rows = table.iloc[row_indices[:LOCAL_SAMPLE_COUNT]]
        test_rows = table.iloc[row_indices[LOCAL_SAMPLE_COUNT:]]
        calibration = loamlight.calibrate(
            extract_spectra(calibration_rows),
            calibration_rows[property_names],
            model,
            columns=dict.fromkeys(property_names, "confirmed"),
            quantity="reflectance",
        )
        results = loamlight.predict(extract_spectra(test_rows), calibration=calibration, quantity="reflectance")
        predictions = results.to_pandas()
        metrics_by_draw.append([compute_rmse_and_coverage(predictions, test_rows[name]) for name in property_names])
    for name, (rmse, coverage) in zip(property_names, np.mean(metrics_by_draw, axis=0), strict=True):
        yield Score(f"{dataset_name} {name}", rmse / baseline_rmse[name], coverage)


def compute_moisture_drift(table: pandas.DataFrame, model: str) -> float:
    """Return the mean, over four properties, of RMS(moist − dry predictions) / std(dry predictions)."""
    predictions_by_state = {
        state: loamlight.predict(extract_spectra(rows.sort_values("group")), model, quantity="reflectance").to_pandas()
        for state, rows in table.groupby("state")
    }
    relative_drifts = []
    for name in ("oc", "clay", "ph_h2o", "cec"):
        dry_values, *moist_values = (
            to_property_scale(name, predictions_by_state[state][name].to_numpy()) for state in ("dry", "wet", "drying")
        )
        rms_difference = np.sqrt(np.nanmean((np.array(moist_values) - dry_values) ** 2))
        relative_drifts.append(rms_difference / np.nanstd(dry_values))
    return float(np.mean(relative_drifts))


def print_score_summary(title: str, scores: list[Score]) -> None:
    """Print the geometric mean and range of the RMSE ratios, and the mean and lowest coverage."""
    labels, ratios, coverages = zip(*scores, strict=True)
    print(
        f"{title}: RMSE {np.exp(np.mean(np.log(ratios))):.2f} ({min(ratios):.2f} to {max(ratios):.2f}), "
        f"coverage {np.mean(coverages):.0%}, at worst {min(coverages):.0%} ({labels[np.argmin(coverages)]})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the reference data directory")
    parser.add_argument("--model", default="default", help="the model to evaluate")
    arguments = parser.parse_args()
    data_directory = arguments.data
    model = arguments.model
    baselines = json.loads((data_directory / "peers.json").read_text())
    library_table = pandas.read_parquet(data_directory / "library.parquet").query("split == 'test'")
    moisture_table = pandas.read_parquet(data_directory / "moisture.parquet").query("split == 'test'")

    scores_by_title: dict[str, list[Score]] = defaultdict(list)
    library_rmse = {name: baselines["library"][name] for name in LIBRARY_PROPERTIES}
    scores_by_title["Library, relative to the OSSL recipe"] += evaluate_uncalibrated(
        "library", library_table, model, library_rmse
    )
    for site_name, table in iter_site_tables(data_directory):
        spectra = extract_spectra(table)
        is_full_range = spectra.columns[0] <= 420 and spectra.columns[-1] >= 2450
        # Skip a short range that the model rejects.
        if not is_full_range and not loamlight.predict(spectra[:1], model, quantity="reflectance")[0]["predictions"]:
            continue
        range_name = "full range" if is_full_range else "short range"
        ossl_rmse, plsr_rmse = (
            {name: baselines["sites"][site_name][name][baseline] for name in SITE_PROPERTIES if name in table}
            for baseline in ("ossl", "local_plsr")
        )
        scores_by_title[f"Other labs, {range_name}, relative to the OSSL recipe"] += evaluate_uncalibrated(
            site_name, table, model, ossl_rmse
        )
        scores_by_title[f"25 local samples, {range_name}, relative to local PLSR"] += evaluate_calibrated(
            site_name, table, model, plsr_rmse
        )
    for state in ("wet", "drying"):
        scores_by_title["Moist soil, relative to the OSSL recipe"] += evaluate_uncalibrated(
            state, moisture_table[moisture_table["state"] == state], model, {"oc": baselines["moisture"][state]}
        )

    for title, scores in scores_by_title.items():
        print_score_summary(title, scores)
    print(f"Moist soil's drift: {compute_moisture_drift(moisture_table, model):.2f}")


if __name__ == "__main__":
    main()
