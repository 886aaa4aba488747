"""`loamlight train`, `compare` and `analyze`: run the training functions of the Python API."""

from argparse import Namespace
from typing import Any

import loamlight
from loamlight.cli.exit_status import EXIT_SUCCESS
from loamlight.service.settings import ModelSettings, load_settings

_SHARED_OPTION_NAMES = (
    "lab",
    "group_by",
    "quantity",
    "splices_nm",
    "properties",
    "split",
    "moisture",
    "about",
    "seed",
    "table",
    "out",
)


def _collect_options(arguments: Namespace, *extra_option_names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in (*_SHARED_OPTION_NAMES, *extra_option_names)}


def run_train(arguments: Namespace) -> int:
    """Train a model, write its bundle to `--out`, and print each property's test metrics."""
    options = _collect_options(arguments, "arch", "epochs", "tune", "checkpoints")
    manifest = loamlight.train(**options, device=load_settings(ModelSettings).device)
    print(f"Wrote {manifest.name}@{manifest.version} to {arguments.out}")
    for name, spec in manifest.properties.items():
        if metrics := spec.test:
            print(
                f"  {name:10} R2 {metrics.r2:5.2f}  RMSE {metrics.rmse:.4g} {spec.unit}  "
                f"coverage {metrics.coverage:.0%}  {spec.grade}"
            )
    return EXIT_SUCCESS


def run_compare(arguments: Namespace) -> int:
    """Compare models on one spectral library, write the report to `--out`, and print the leaderboard."""
    options = _collect_options(arguments, "models", "recipe", "epochs")
    comparison = loamlight.compare(**options, device=load_settings(ModelSettings).device)
    print(f"{'Model':24} RMSE / best   Mean R2")
    for entry in comparison.overview:
        print(f"{entry.model:24} {entry.rmse_over_best:11.3f} {entry.mean_r2:9.3f}")
    print(f"Wrote comparison.html and comparison.csv to {arguments.out}")
    return EXIT_SUCCESS


def run_analyze(arguments: Namespace) -> int:
    """Analyse sensitive bands, derivative orders and EPO, and write the report to `--out`."""
    loamlight.analyze(**_collect_options(arguments, "recipe"))
    print(f"Wrote analysis.html and sensitive-bands.csv to {arguments.out}")
    return EXIT_SUCCESS
