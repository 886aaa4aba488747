"""Measure the learning curve of local calibration on site tables, for random and for suggested samples.

Each draw holds out half of a site's samples, up to 150, so that all calibration sizes share the same test samples.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loamlight.calibration.builder import build_calibration
from loamlight.calibration.calibrator import LocalCalibrator
from loamlight.calibration.sample_selection import select_informative_samples
from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from loamlight.inference.input_validation import check_input_samples
from loamlight.inference.prediction import predict_samples
from loamlight.lab.results import LabData, LabProperty, LabSample
from loamlight.models.bundle import open_bundle
from loamlight.models.model import Model
from loamlight.soil.fitted_scale import to_fitted_scale
from loamlight.soil.properties import PROPERTIES
from loamlight_training.data.labels import read_labels
from loamlight_training.data.sources import read_source

CALIBRATION_SIZES = (10, 15, 25, 50, 100, 200)
MAX_TEST_SAMPLE_COUNT = 150


class PropertyMetrics(NamedTuple):
    """One property's RMSE on the fitted scale, and the coverage of its prediction interval."""

    rmse: float
    coverage: float


class Score(NamedTuple):
    """One calibration's accuracy for one property."""

    site_name: str
    log_rmse_ratio: float
    """The logarithm of the calibrated RMSE divided by the uncalibrated RMSE."""
    coverage: float


def load_site_samples(path: Path, model: Model) -> list[LabSample]:
    """Read a site table as samples, with lab values for the properties that `model` predicts."""
    source = read_source(path)
    specs, labels = read_labels(source, np.ones(len(source.scans), bool), None)
    column_by_name = {name: column for column, name in enumerate(specs) if name in model.methods}
    return [
        LabSample(str(row), [scan], {name: labels[row, column] for name, column in column_by_name.items()})
        for row, scan in enumerate(source.scans)
    ]


def evaluate_calibration(
    model: Model, calibration_samples: list[LabSample], test_samples: list[LabSample]
) -> dict[str, PropertyMetrics]:
    """Return metrics by property for `model`, calibrated on `calibration_samples` unless that list is empty."""
    property_names = list(test_samples[0].lab_values)
    calibrator = None
    if calibration_samples:
        properties = {name: LabProperty(PROPERTIES[name].unit, "") for name in property_names}
        calibrator = LocalCalibrator(model, build_calibration(model, None, LabData(calibration_samples, properties)))
    outputs = predict_samples(model, [sample.scans for sample in test_samples], calibrator)
    sample_predictions = [output.result["predictions"] or {} for output in outputs]

    metrics = {}
    for name in property_names:
        rows = [
            (sample.lab_values[name], *(predictions[name][key] for key in ("value", "lower", "upper")))
            for sample, predictions in zip(test_samples, sample_predictions, strict=True)
            if name in predictions
        ]
        labels, values, lower_bounds, upper_bounds = to_fitted_scale(np.array(rows).T, PROPERTIES[name].is_skewed)
        metrics[name] = PropertyMetrics(
            rmse=float(np.sqrt(np.nanmean((values - labels) ** 2))),
            coverage=float(np.mean((lower_bounds <= labels) & (labels <= upper_bounds))),
        )
    return metrics


def evaluate_draw(
    model: Model, site_name: str, samples: list[LabSample], seed: int
) -> Iterator[tuple[int, str, Score]]:
    """Split `samples` at random, and yield (calibration size, selection strategy, score) for each property."""
    shuffled_samples = [samples[index] for index in np.random.default_rng(seed).permutation(len(samples))]
    test_count = min(len(samples) // 2, MAX_TEST_SAMPLE_COUNT)
    test_samples, remaining_samples = shuffled_samples[:test_count], shuffled_samples[test_count:]
    checks, accepted_samples = check_input_samples(model, [sample.scans for sample in remaining_samples])
    candidates = [sample for sample, check in zip(remaining_samples, checks, strict=True) if check.accepted_scans]
    uncalibrated_metrics = evaluate_calibration(model, [], test_samples)
    for size in CALIBRATION_SIZES:
        if size > len(candidates):
            break
        samples_by_strategy = {
            "random": candidates[:size],
            "suggested": [candidates[index] for index in select_informative_samples(accepted_samples, size)],
        }
        for strategy, calibration_samples in samples_by_strategy.items():
            for name, metrics in evaluate_calibration(model, calibration_samples, test_samples).items():
                log_rmse_ratio = np.log(metrics.rmse / uncalibrated_metrics[name].rmse)
                yield size, strategy, Score(site_name, log_rmse_ratio, metrics.coverage)


def format_mean_rmse_ratio(scores: list[Score]) -> str:
    """Format the geometric mean of the RMSE ratios, or a dash if there are none."""
    return f"{np.exp(np.mean([score.log_rmse_ratio for score in scores])):.3f}" if scores else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="one table of spectra and lab values per site")
    parser.add_argument("--draws", type=int, default=5, help="number of random splits per site")
    arguments = parser.parse_args()
    model = open_bundle(SHIPPED_MODELS_DIRECTORY / "default")
    scores_by_config = defaultdict(list)
    for path in arguments.tables:
        samples = load_site_samples(path, model)
        for seed in range(arguments.draws):
            for size, strategy, score in evaluate_draw(model, path.stem, samples, seed):
                scores_by_config[size, strategy].append(score)

    site_names = [path.stem for path in arguments.tables]
    print("RMSE relative to the uncalibrated model, as a geometric mean over properties and draws")
    print("Samples", *site_names, "all", "coverage")
    for (size, strategy), scores in sorted(scores_by_config.items()):
        site_cells = [
            format_mean_rmse_ratio([score for score in scores if score.site_name == name]) for name in site_names
        ]
        mean_coverage = np.mean([score.coverage for score in scores])
        print(f"{size:4} {strategy:10}", *site_cells, format_mean_rmse_ratio(scores), f"{mean_coverage:.1%}")


if __name__ == "__main__":
    main()
