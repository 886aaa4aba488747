"""`loamlight models`: list the available models."""

from argparse import Namespace

from loamlight.cli.exit_status import EXIT_SUCCESS
from loamlight.models.registry import ModelRegistry
from loamlight.service.settings import ModelSettings, load_settings


def run_models(_arguments: Namespace) -> int:
    """Print each model's wavelength range and device, and each property's test metrics, grade and lab method."""
    settings = load_settings(ModelSettings)
    for model in ModelRegistry(settings.models_dir, settings.runtime, settings.device):
        range_text = f"{model.grid.first_nm:g}-{model.grid.last_nm:g} nm"
        if model.manifest.narrowest_nm:
            range_text += f", or any {model.manifest.narrowest_nm:g} nm of that"
        print(f"{model.name}@{model.version}  {range_text}  on {model.runtime.device}")
        for name, spec in model.manifest.properties.items():
            metrics_text = f"R2 {spec.test.r2:5.2f}  RMSE {spec.test.rmse:<7.4g}" if spec.test else "not tested"
            print(f"  {name:9} {metrics_text} {spec.unit:11} {spec.grade:15} {spec.method}")
    return EXIT_SUCCESS
