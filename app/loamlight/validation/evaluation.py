"""Validating a calibration or an uncalibrated model on independent lab results, and the schema of the report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from loamlight.calibration.fitting import MAX_CALIBRATION_SAMPLES
from loamlight.calibration.predictor import Predictor
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import get_fitted_properties
from loamlight.core.errors import ConflictError, LimitExceededError, LoamlightError
from loamlight.core.ids import format_timestamp, generate_id
from loamlight.inference.results import SampleResult
from loamlight.lab.methods import MethodMatch, compare_methods
from loamlight.lab.results import ColumnSummary, ExcludedSample, LabData, LabProperty, LabSample
from loamlight.models.manifest import Grade, ModelRef, get_lowest_grade
from loamlight.spectra.samples import compute_scan_digests
from loamlight.validation.leakage import assign_independent_groups
from loamlight.validation.statistics import (
    MIN_VALIDATION_SAMPLES,
    ValidationPoint,
    ValidationStatistics,
    compute_validation_statistics,
    evaluate_grade,
)

_MAX_SAMPLES_IN_MESSAGE = 3


class PropertyValidationReport(ValidationStatistics):
    """One property's validation results.

    `grade` is from this validation alone, and is null if it has too few samples. `text` explains the grade. `method` is
    the lab method of the validation samples.
    """

    unit: str
    method: str
    calibrated: bool
    grade: Grade | None
    text: str
    points: list[ValidationPoint]


class ValidatedSample(TypedDict):
    """A sample that a validation used. `scans` are digests. `route` names its secondary instrument, if it has one."""

    sample_id: str
    scans: list[str]
    route: str | None


class ValidationReport(TypedDict):
    """The results of a validation. `excluded` lists unusable samples, such as the calibration's training samples."""

    id: str
    name: str
    created_at: str
    model: ModelRef
    calibration: str | None
    instruments: list[str]
    samples: int
    properties: dict[str, PropertyValidationReport]
    excluded: list[ExcludedSample]
    notes: list[str]
    columns: list[ColumnSummary]
    used: list[ValidatedSample]
    withdrawn_at: NotRequired[str]


class _PredictedSample(NamedTuple):
    sample: LabSample
    result: SampleResult
    group_index: int
    """Samples with the same index are not independent of each other."""


def validate_predictor(
    predictor: Predictor, record: CalibrationRecord | None, lab_data: LabData, name: str | None
) -> tuple[ValidationReport, list[LabSample]]:
    """Validate `predictor`, whose calibration is `record`, on `lab_data`.

    Returns the report and the samples that were used, with their scans as reflectance. Raises ConflictError if a unit
    or lab method differs from the predictor's, and LoamlightError if the number of samples is outside the limits.
    """
    if len(lab_data.samples) > MAX_CALIBRATION_SAMPLES:
        raise LimitExceededError(
            f"A validation takes up to {MAX_CALIBRATION_SAMPLES:,} samples, not {len(lab_data.samples):,}."
        )
    _require_same_methods(predictor, record, lab_data)
    predicted_samples, excluded_samples = _predict_independent_samples(predictor, record, lab_data)
    notes = list(lab_data.notes)
    notes += [f"Check {property_name}. {warning}" for property_name, warning in lab_data.plausibility_warnings.items()]
    property_reports = {}
    for property_name, lab_property in lab_data.properties.items():
        points = _collect_points(property_name, predicted_samples)
        if len(points) >= MIN_VALIDATION_SAMPLES:
            property_reports[property_name] = _evaluate_property(property_name, lab_property, points, record)
        else:
            notes.append(
                f"{property_name} is not evaluated: {len(points)} samples have both a lab value and a prediction of it."
            )
    if not property_reports:
        raise _build_too_few_samples_error(notes, excluded_samples)
    if unfamiliar_count := sum(entry.result["status"] != "ok" for entry in predicted_samples):
        notes.append(f"{unfamiliar_count} samples were unfamiliar. They count in the statistics, but not in the grade.")

    samples = [entry.sample for entry in predicted_samples]
    instruments = {instrument for sample in samples for scan in sample.scans if (instrument := scan.instrument_name)}
    report: ValidationReport = {
        "id": generate_id(),
        "name": name or "Validation",
        "created_at": format_timestamp(),
        "model": predictor.model.reference,
        "calibration": record.summary["id"] if record else None,
        "instruments": sorted(instruments),
        "samples": len(samples),
        "properties": property_reports,
        "excluded": excluded_samples,
        "notes": notes,
        "columns": lab_data.column_summaries,
        "used": [_describe_validated_sample(predictor, sample) for sample in samples],
    }
    return report, samples


def is_validation_of(validation: ValidationReport, model: ModelRef, calibration_id: str | None) -> bool:
    """Return whether `validation` evaluated this model version with this calibration, or with none."""
    return (validation["model"]["version"], validation["calibration"]) == (model["version"], calibration_id)


def _require_same_methods(predictor: Predictor, record: CalibrationRecord | None, lab_data: LabData) -> None:
    """Raise ConflictError if a unit differs from the predictor's, or a lab method from the calibration's."""
    for name, lab_property in lab_data.properties.items():
        predicted_unit = predictor.units.get(name, lab_property.unit)
        calibration_property = record.properties.get(name) if record else None
        has_different_method = (
            calibration_property is not None
            and compare_methods(lab_property.method, calibration_property.method) is MethodMatch.DIFFERENT
        )
        if lab_property.unit not in (predicted_unit, "") or has_different_method:
            raise ConflictError(
                f"The predictions give {name} as {predictor.methods.get(name)!r} in {predicted_unit}, and the new "
                f"values are {lab_property.method!r} in {lab_property.unit}. State the same method if it is the same, "
                f"or leave {name} out."
            )


def _predict_independent_samples(
    predictor: Predictor, record: CalibrationRecord | None, lab_data: LabData
) -> tuple[list[_PredictedSample], list[ExcludedSample]]:
    """Predict the samples, and exclude those that are rejected, lack lab values or depend on the training samples."""
    excluded_samples = list(lab_data.excluded_samples)
    samples = []
    results = []
    results_with_scans = predictor([sample.scans for sample in lab_data.samples])
    for sample, (result, scans) in zip(lab_data.samples, results_with_scans, strict=True):
        if result["predictions"] and sample.lab_values:
            samples.append(replace(sample, scans=[scan.to_reflectance_scan() for scan in scans if not scan.error]))
            results.append(result)
        else:
            reason = result["messages"][0]["text"] if sample.lab_values else "It has no lab values."
            excluded_samples.append({"sample_id": sample.id, "reason": reason})
    if not samples:
        return [], excluded_samples
    group_indices, leaked_samples = assign_independent_groups(predictor, record, samples)
    predicted_samples = [
        _PredictedSample(sample, result, group_index)
        for sample, result, group_index in zip(samples, results, group_indices, strict=True)
        if group_index is not None
    ]
    return predicted_samples, excluded_samples + leaked_samples


def _build_too_few_samples_error(notes: list[str], excluded_samples: list[ExcludedSample]) -> LoamlightError:
    exclusions = [
        f"{exclusion['sample_id']} was excluded: {exclusion['reason']}"
        for exclusion in excluded_samples[:_MAX_SAMPLES_IN_MESSAGE]
    ]
    requirement = f"A validation needs at least {MIN_VALIDATION_SAMPLES} independent samples."
    return LoamlightError(" ".join([requirement, *notes, *exclusions]))


def _describe_validated_sample(predictor: Predictor, sample: LabSample) -> ValidatedSample:
    return {
        "sample_id": sample.id,
        "scans": compute_scan_digests(sample.scans),
        "route": predictor.get_instrument_route(sample.scans[0]),
    }


def _collect_points(name: str, predicted_samples: Sequence[_PredictedSample]) -> list[ValidationPoint]:
    """Return a point for each sample that has both a lab value and a prediction of the property `name`."""
    return [
        {
            "sample_id": sample.id,
            "soil": group_index,
            "lab": sample.lab_values[name],
            "predicted": prediction["value"],
            "lower": prediction["lower"],
            "upper": prediction["upper"],
            "ok": result["status"] == "ok",
        }
        for sample, result, group_index in predicted_samples
        if name in sample.lab_values and (prediction := (result["predictions"] or {}).get(name))
    ]


def _evaluate_property(
    name: str, lab_property: LabProperty, points: list[ValidationPoint], record: CalibrationRecord | None
) -> PropertyValidationReport:
    calibration_report = get_fitted_properties(record.summary["report"]).get(name) if record else None
    unit = lab_property.unit
    calibration_error = None
    if calibration_report:
        unit = unit or calibration_report["unit"]
        is_corrected = calibration_report["verdict"] != "model_kept"
        if rmse := calibration_report["rmse_after" if is_corrected else "rmse_before"]:
            calibration_error = (rmse, calibration_report["samples"])
    assessment = evaluate_grade(name, points)
    grade = assessment.confirmed_grade
    if not grade and assessment.max_grade:
        grade = get_lowest_grade(assessment.max_grade, "approximate")
    return {
        **compute_validation_statistics(points, calibration_error),
        "unit": unit,
        "method": lab_property.method,
        "calibrated": calibration_report is not None,
        "grade": grade,
        "text": assessment.explanation,
        "points": points,
    }
