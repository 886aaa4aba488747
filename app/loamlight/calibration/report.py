"""The schema of a calibration's summary and report, as stored and as returned by the API, with accessors."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from loamlight.lab.results import ColumnSummary, ExcludedSample
from loamlight.models.manifest import Grade, ModelRef
from loamlight.spectra.repair import WavelengthRange

CalibrationVerdict = Literal["calibrated", "added", "model_kept", "not_offered"]

_ID_SUFFIX_LENGTH = 6


class CrossValidationPoint(TypedDict):
    """One training sample's values, in lab units.

    `before` is the uncalibrated model's prediction, and `after` the cross-validated calibrated one. `suspect` marks an
    outlying lab value.
    """

    sample_id: str
    lab: float
    before: float | None
    after: float
    suspect: bool


class PropertyCalibrationReport(TypedDict):
    """One property's cross-validation results. RMSEs are in lab units, with each soil or group left out in turn.

    `rmse_before` is the uncalibrated model's, and is null for a property that the model lacks. `suspects` are the ids
    with outlying lab values. `doubt` is a plausibility warning about all of the property's lab values.
    """

    verdict: CalibrationVerdict
    text: str
    unit: str
    method: str
    samples: int
    rmse_before: float | None
    rmse_after: float | None
    rmse_site_mean: float | None
    grade: Grade | None
    suspects: list[str]
    points: list[CrossValidationPoint]
    doubt: NotRequired[str]


class SupersededCalibration(TypedDict):
    """The fit that an upgrade replaced. Predictions that were logged with its `model` came from this fit."""

    refitted_at: str
    model: ModelRef
    samples: int
    properties: dict[str, PropertyCalibrationReport]


class TransferMetrics(TypedDict):
    """The RMS difference between the secondary and the primary instrument's predictions, in lab units.

    `rmse_before` is without standardisation, and `rmse_after` with it, cross-validated over the pairs. `half_width` is
    added in quadrature to the half-width of the prediction intervals, on the fitted scale.
    """

    rmse_before: float
    rmse_after: float
    half_width: float


class TransferReport(TypedDict):
    """The transfer to one secondary instrument. `residual` is what it adds in quadrature to the spectral residual."""

    serials: list[str]
    sample_ids: list[str]
    residual: float
    properties: dict[str, TransferMetrics]


class CalibrationReport(TypedDict):
    """The results of fitting a calibration.

    `ranges_nm` are the wavelength ranges that it uses. If absent, it needs its model's full range. `left_out` are the
    excluded samples. `groups` are the ids that cross-validation held out together. `followers` maps each derived
    property to the calibrated property that it is derived from. `instruments` are the primary instruments, which
    scanned its samples, and `transfers` has an entry for each secondary instrument.
    """

    properties: dict[str, PropertyCalibrationReport]
    instrument_serials: list[str]
    columns: list[ColumnSummary]
    left_out: list[ExcludedSample]
    notes: list[str]
    ranges_nm: NotRequired[list[Annotated[list[float], Field(min_length=2, max_length=2)]]]
    instruments: NotRequired[list[str]]
    transfers: NotRequired[dict[str, TransferReport]]
    groups: NotRequired[list[list[str]]]
    followers: NotRequired[dict[str, str]]
    superseded: NotRequired[SupersededCalibration]


class CalibrationSummary(TypedDict):
    """A calibration without its report. `extends` is the id of the calibration that it was built from."""

    id: str
    name: str
    created_at: str
    model: ModelRef
    extends: str | None
    samples: int
    retired_at: NotRequired[str]


class CalibrationDetail(CalibrationSummary):
    """A calibration with its report."""

    report: CalibrationReport


def get_fitted_properties(report: CalibrationReport) -> dict[str, PropertyCalibrationReport]:
    """Return the reports of the properties that the calibration predicts, in the order of its parameters."""
    return {name: entry for name, entry in report["properties"].items() if entry["verdict"] != "not_offered"}


def get_wavelength_ranges(report: CalibrationReport) -> tuple[WavelengthRange, ...] | None:
    """Return the calibration's wavelength ranges, or None if it needs its model's full range."""
    return tuple((start_nm, end_nm) for start_nm, end_nm in report.get("ranges_nm", ())) or None


def clamp_unvalidated_grade(grade: Grade | None) -> Grade | None:
    """Cap `grade` at `approximate`, because `quantitative` requires an independent validation."""
    return "approximate" if grade == "quantitative" else grade


def format_calibration_label(calibration: CalibrationSummary) -> str:
    """Format a label that distinguishes calibrations of the same name by date, sample count and id suffix."""
    creation_date = calibration["created_at"][:10]
    id_suffix = calibration["id"][-_ID_SUFFIX_LENGTH:]
    return f"{calibration['name']} ({creation_date}, {calibration['samples']} samples, …{id_suffix})"
