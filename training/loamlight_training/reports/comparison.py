"""The report of the `compare` command: `comparison.html` and `comparison.csv`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from loamlight.inference.metrics import MIN_TEST_SAMPLE_COUNT, compute_regression_metrics
from loamlight_training.comparison.statistics import (
    DESCRIPTIVE_STATISTIC_NAMES,
    compute_bootstrap_metrics,
    compute_descriptive_statistics,
)
from loamlight_training.comparison.trials import ComparisonTrial, TrialPredictions
from loamlight_training.data.library import SpectralLibrary
from loamlight_training.reports.comparison_plots import plot_density_scatters, plot_error_diagnostics
from loamlight_training.reports.figures import to_data_url
from loamlight_training.reports.html import write_csv, write_html_report

MetricsRow = dict[str, str | float]
TrialResult = tuple[ComparisonTrial, TrialPredictions]

# ReSE-AP Net's test R² on LUCAS 2009, from Table 4 of Appl. Sci. 2025, 15, 7457.
_PUBLISHED_R2 = {
    "clay": 0.865,
    "silt": 0.747,
    "sand": 0.806,
    "ph_cacl2": 0.938,
    "ph_h2o": 0.928,
    "oc": 0.966,
    "caco3": 0.964,
    "n": 0.939,
    "p": 0.415,
    "k": 0.557,
    "cec": 0.817,
}


class LeaderboardEntry(NamedTuple):
    """One model's accuracy and cost, aggregated over all properties."""

    model: str
    rmse_over_best: float
    """The geometric mean of its RMSE over the properties, divided by that of the best model."""
    mean_r2: float
    train_seconds: float
    predict_ms: float
    """Time per spectrum in batched prediction."""
    budget: str


class Comparison(NamedTuple):
    """The result of `compare`. Either list can be passed directly to `pandas.DataFrame`."""

    overview: list[LeaderboardEntry]
    """One entry per model, in ascending order of RMSE."""
    metrics: list[MetricsRow]
    """One dict per model and property, with the columns of `comparison.csv`."""


def write_comparison_report(
    output_directory: Path, title: str, results: list[TrialResult], *, is_lucas_2009: bool
) -> Comparison:
    """Write `comparison.html` and `comparison.csv`, and return their metrics.

    If `is_lucas_2009` is true, the report also quotes ReSE-AP Net's published R² for each property.
    """
    metrics_rows: list[MetricsRow] = []
    statistics_rows = []
    property_sections = []
    libraries = list({id(trial.library): trial.library for trial, _ in results}.values())
    for library in libraries:
        library_results = [(trial, predictions) for trial, predictions in results if trial.library is library]
        for column, (name, spec) in enumerate(library.properties.items()):
            statistics_rows += _build_statistics_rows(library, column, f"{name} ({spec.unit})")
            test_labels = library.test.labels[:, column]
            is_testable = np.isfinite(test_labels).sum() >= MIN_TEST_SAMPLE_COUNT and np.nanstd(test_labels) > 0
            property_rows = _build_metrics_rows(library, column, library_results) if is_testable else []
            metrics_rows += property_rows
            property_sections.append(
                {
                    "spec": spec,
                    "metrics_rows": property_rows,
                    "plot_urls": _render_plots(library, column, library_results) if is_testable else {},
                    "published_r2": _PUBLISHED_R2.get(name) if is_lucas_2009 else None,
                }
            )
    leaderboard = _build_leaderboard(metrics_rows, results)
    write_csv(output_directory / "comparison.csv", metrics_rows)
    write_html_report(
        output_directory / "comparison.html",
        "comparison.html",
        title=title,
        split_descriptions=dict.fromkeys(library.split_description for library in libraries),
        leaderboard=leaderboard,
        statistic_names=list(DESCRIPTIVE_STATISTIC_NAMES),
        statistics_rows=statistics_rows,
        property_sections=property_sections,
    )
    return Comparison(leaderboard, metrics_rows)


def _build_statistics_rows(library: SpectralLibrary, column: int, row_header: str) -> list[list[str | float]]:
    """Return one property's descriptive statistics for all rows, the test rows and the training rows."""
    train_labels = library.train.labels[:, column]
    test_labels = library.test.labels[:, column]
    subsets = {"Complete": np.concatenate([train_labels, test_labels]), "Test": test_labels, "Train": train_labels}
    return [[row_header, subset, *compute_descriptive_statistics(labels)] for subset, labels in subsets.items()]


def _build_metrics_rows(library: SpectralLibrary, column: int, results: list[TrialResult]) -> list[MetricsRow]:
    """Return one row of `comparison.csv` per model, for the property in `column`."""
    name, spec = list(library.properties.items())[column]
    has_train_label = ~np.isnan(library.train.labels[:, column])
    has_test_label = ~np.isnan(library.test.labels[:, column])
    train_labels = library.train.labels[has_train_label, column]
    test_labels = library.test.labels[has_test_label, column]
    test_groups = library.test.groups[has_test_label]
    rows: list[MetricsRow] = []
    for trial, predictions in results:
        out_of_fold_predictions = predictions.cross_validated[has_train_label, column]
        rows.append(
            {
                "model": trial.model_name,
                "property": name,
                "unit": spec.unit,
                "test_samples": len(test_labels),
                **compute_bootstrap_metrics(predictions.test[has_test_label, column], test_labels, test_groups),
                "cross_validated_rmse": compute_regression_metrics(out_of_fold_predictions, train_labels)["rmse"],
                "train_seconds": predictions.train_seconds,
                "predict_ms": predictions.predict_ms,
                "budget": trial.budget,
            }
        )
    return rows


def _render_plots(library: SpectralLibrary, column: int, results: list[TrialResult]) -> dict[str, str]:
    """Return the plots for the property in `column`, as data URLs."""
    spec = list(library.properties.values())[column]
    has_label = ~np.isnan(library.test.labels[:, column])
    labels = library.test.labels[has_label, column]
    predictions_by_model = {trial.model_name: predictions.test[has_label, column] for trial, predictions in results}
    upper_quartile = float(np.nanpercentile(library.train.labels[:, column], 75))
    return {
        "diagnostics": to_data_url(plot_error_diagnostics(predictions_by_model, labels, upper_quartile, spec.unit)),
        "scatters": to_data_url(plot_density_scatters(predictions_by_model, labels, is_skewed=spec.skewed)),
    }


def _build_leaderboard(metrics_rows: list[MetricsRow], results: list[TrialResult]) -> list[LeaderboardEntry]:
    """Rank the models by the geometric mean of their RMSE over the properties."""
    budget_by_model = {trial.model_name: trial.budget for trial, _ in results}
    mean_rmse_by_model: dict[str, float] = {}
    mean_r2_by_model: dict[str, float] = {}
    for model_name in budget_by_model:
        model_metrics = np.array(
            [(row["rmse"], row["r2"]) for row in metrics_rows if row["model"] == model_name], float
        )
        rmse_values, r2_values = model_metrics[:, 0], model_metrics[:, 1]
        mean_rmse_by_model[model_name] = float(np.exp(np.log(rmse_values + 1e-12).mean()))
        mean_r2_by_model[model_name] = float(r2_values.mean())

    leaderboard = []
    for model_name in sorted(mean_rmse_by_model, key=mean_rmse_by_model.__getitem__):
        model_predictions = [predictions for trial, predictions in results if trial.model_name == model_name]
        leaderboard.append(
            LeaderboardEntry(
                model=model_name,
                rmse_over_best=mean_rmse_by_model[model_name] / min(mean_rmse_by_model.values()),
                mean_r2=mean_r2_by_model[model_name],
                train_seconds=sum(predictions.train_seconds for predictions in model_predictions),
                predict_ms=sum(predictions.predict_ms for predictions in model_predictions),
                budget=budget_by_model[model_name],
            )
        )
    return leaderboard
