"""Pairing a model with an optional calibration that was fitted for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from loamlight.calibration.calibrator import LocalCalibrator
from loamlight.calibration.report import CalibrationSummary
from loamlight.core.errors import ConflictError
from loamlight.inference.prediction import ResultWithScans, predict_samples
from loamlight.models.model import Model
from loamlight.models.registry import ModelRegistry
from loamlight.soil.properties import PROPERTIES
from loamlight.spectra.samples import Sample
from loamlight.spectra.scan import Scan


@dataclass(frozen=True)
class Predictor:
    """A callable that predicts samples with `model` and applies `calibrator`, if there is one."""

    model: Model
    calibrator: LocalCalibrator | None = None

    def __post_init__(self) -> None:
        # Load the runtime eagerly. Otherwise several threads could each create one for their first chunk.
        self.model.load_runtime()

    @property
    def methods(self) -> dict[str, str]:
        """The lab method of each predicted property."""
        return self.calibrator.methods if self.calibrator else self.model.methods

    @property
    def units(self) -> dict[str, str]:
        """The unit of each predicted property: the calibration's, else the model's, else the standard unit."""
        declared_units = {name: spec.unit for name, spec in self.model.manifest.properties.items()}
        if self.calibrator:
            declared_units |= self.calibrator.units
        return {
            name: declared_units[name] if name in declared_units else PROPERTIES[name].unit for name in self.methods
        }

    def get_instrument_route(self, scan: Scan) -> str | None:
        """Return which of the calibration's instruments `scan` is from. None without a calibration, or if unknown."""
        return self.calibrator.instrument_router.resolve_route(scan) if self.calibrator else None

    def __call__(self, samples: Sequence[Sample]) -> list[ResultWithScans]:
        return predict_samples(self.model, samples, self.calibrator)


def resolve_calibration_model(
    models: ModelRegistry, reference: str | None, calibration: CalibrationSummary, model_snapshot: Model | None = None
) -> Model:
    """Return the model version that `calibration` was fitted for, the only one that it works with.

    `model_snapshot` is the stored copy of that version, if there is one. Raises ConflictError if `reference` names
    another version, or if the required version is neither stored nor installed.
    """
    required_model = calibration["model"]
    required_reference = f"{required_model['name']}@{required_model['version']}"
    remedy = f"Refit it (POST /v1/calibrations/{calibration['id']}/refit, or its refit() in Python)"
    if reference and reference not in (required_reference, required_model["name"]):
        requested_model = models.get_model(reference)
        if requested_model.version != required_model["version"]:
            raise ConflictError(
                f"The calibration is for {required_reference}, not {requested_model.name}@{requested_model.version}. "
                f"{remedy}, or leave `model` out."
            )
    model = model_snapshot or models.find_version(required_model)
    if not model:
        raise ConflictError(f"The calibration is for {required_reference}, which is not installed. {remedy}.")
    return model
