"""Building a calibration record: a new calibration, an extension, an instrument transfer or a refit."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from loamlight.calibration.duplicate_ids import merge_calibration_samples
from loamlight.calibration.fitting import CalibrationFit, fit_calibration
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import CalibrationDetail, CalibrationReport, get_wavelength_ranges
from loamlight.calibration.transfer.rescans import filter_valid_rescans, split_rescans
from loamlight.calibration.transfer.standardization import TransferPairs, build_standardizer, build_transfer_pairs
from loamlight.calibration.transfer_evaluation import evaluate_transfer
from loamlight.core.errors import LimitExceededError, LoamlightError
from loamlight.core.ids import format_timestamp, generate_id
from loamlight.lab.ids import create_sample_id_resolver
from loamlight.lab.results import (
    MAX_PROPERTY_COUNT,
    ExcludedSample,
    LabData,
    LabProperty,
    LabSample,
    merge_lab_properties,
)
from loamlight.models.model import Model
from loamlight.models.registry import ModelRegistry
from loamlight.spectra.coverage import MAX_INTERPOLATED_FRACTION
from loamlight.spectra.samples import Sample, get_sample_id

_MAX_SAMPLES_IN_MESSAGE = 3


def resolve_model_for_fitting(
    models: ModelRegistry, reference: str | None, base_calibration: CalibrationRecord | None
) -> Model:
    """Return the model `reference`. It defaults to the current version of the model of `base_calibration`, if any."""
    if base_calibration and not reference:
        return models.get_model(base_calibration.summary["model"]["name"])
    return models.get_model(reference)


def build_calibration(
    model: Model, name: str | None, lab_data: LabData, base_calibration: CalibrationRecord | None = None
) -> CalibrationRecord:
    """Fit a calibration with a new id to `lab_data` and the samples of `base_calibration`.

    With a `base_calibration` and empty `lab_data`, this is a refit. Raises LoamlightError if the data cannot be fitted.
    """
    training_data = lab_data
    rescans: list[LabSample] = []
    if base_calibration:
        name = name or base_calibration.summary["name"]
        training_data, rescans = _merge_with_base_calibration(model, lab_data, base_calibration)
    property_count = len(training_data.properties)
    if not property_count:
        raise LoamlightError('No spectrum has `lab` values. Give them as in {"oc": 14.2}.')
    if property_count > MAX_PROPERTY_COUNT:
        raise LimitExceededError(f"A calibration takes up to {MAX_PROPERTY_COUNT} properties, not {property_count}.")
    try:
        fit, pairs_by_instrument = _fit_with_transfers(model, training_data.samples, rescans, training_data.properties)
    except LoamlightError as error:
        exclusions = [
            f"{exclusion['sample_id']} was left out: {exclusion['reason']}"
            for exclusion in lab_data.excluded_samples[:_MAX_SAMPLES_IN_MESSAGE]
        ]
        raise type(error)(" ".join([str(error), *exclusions, *lab_data.notes])) from None
    _add_lab_data_diagnostics(fit.report, training_data)
    summary: CalibrationDetail = {
        "id": generate_id(),
        "name": name or "Calibration",
        "created_at": format_timestamp(),
        "model": model.reference,
        "extends": base_calibration.summary["id"] if base_calibration else None,
        "samples": len(fit.parameters.shape_features),
        "report": fit.report,
    }
    record = CalibrationRecord(summary, fit.parameters, fit.samples)
    if pairs_by_instrument:
        transfers = {}
        for instrument, pairs in pairs_by_instrument.items():
            serials = _list_serials(sample for sample in fit.samples if sample.scans[0].instrument == instrument)
            transfers[instrument] = evaluate_transfer(model, record, pairs, serials)
        fit.report["transfers"] = transfers
    return record


def build_transfer_calibration(
    model: Model, name: str | None, scanned_samples: Iterable[Sample], base_calibration: CalibrationRecord
) -> CalibrationRecord:
    """Extend `base_calibration` to another instrument, from rescans of its samples on that instrument.

    A sample in `scanned_samples` is ignored unless its id matches exactly one of the calibration's samples.
    """
    resolve_sample_id = create_sample_id_resolver([sample.id for sample in base_calibration.training_samples])
    rescans = []
    for scans in scanned_samples:
        matching_ids = resolve_sample_id(get_sample_id(scans))
        if len(matching_ids) == 1:
            rescans.append(LabSample(matching_ids[0], scans, {}))
    if not rescans:
        example_ids = ", ".join(sample.id for sample in base_calibration.samples[:_MAX_SAMPLES_IN_MESSAGE])
        raise LoamlightError(
            f"No scan has the id of one of the calibration's soils ({example_ids}, …). Group replicate scans first."
        )
    _, other_samples = split_rescans(base_calibration, rescans)
    if other_samples:
        raise LoamlightError(
            "Give the new instrument, or the old one with its new lamp, a name of its own as `instrument`."
        )
    return build_calibration(model, name, LabData(rescans), base_calibration)


def refit_preserving_id(record: CalibrationRecord, model: Model) -> CalibrationRecord:
    """Refit `record` for `model` with the same id and samples. The old metrics move to the report's `superseded`."""
    new_record = build_calibration(model, None, LabData(), record)
    refitted_at = format_timestamp()
    old_summary = record.summary
    old_model = old_summary["model"]
    old_report, new_report = old_summary["report"], new_record.summary["report"]
    refit_note = (
        f"Refitted from its samples on {refitted_at[:10]}, when an upgrade replaced {old_model['name']}@"
        f"{old_model['version']} with {model.name}@{model.version}. Its predictions differ from those before the refit."
    )
    report: CalibrationReport = {
        **new_report,
        "columns": old_report["columns"],
        "left_out": old_report["left_out"] + new_report["left_out"],
        "notes": [refit_note, *dict.fromkeys(old_report["notes"] + new_report["notes"])],
        "superseded": {
            "refitted_at": refitted_at,
            "model": old_model,
            "samples": old_summary["samples"],
            "properties": old_report["properties"],
        },
    }
    summary: CalibrationDetail = {
        **old_summary,
        "model": model.reference,
        "samples": new_record.summary["samples"],
        "report": report,
    }
    return CalibrationRecord(summary, new_record.parameters, record.samples)


def _merge_with_base_calibration(
    model: Model, lab_data: LabData, base_calibration: CalibrationRecord
) -> tuple[LabData, list[LabSample]]:
    """Return the training data and the transfer rescans of `base_calibration` and `lab_data` combined."""
    properties = merge_lab_properties(base_calibration.properties, lab_data.properties)
    rescans, new_samples = split_rescans(base_calibration, lab_data.samples)
    # A new rescan replaces the stored rescan of the same sample on the same instrument.
    new_rescan_keys = {(rescan.id, rescan.scans[0].instrument) for rescan in rescans}
    rescans += [
        rescan
        for rescan in base_calibration.transfer_rescans
        if (rescan.id, rescan.scans[0].instrument) not in new_rescan_keys
    ]
    samples, updated_ids = merge_calibration_samples(model, base_calibration.training_samples, new_samples)
    notes = list(lab_data.notes)
    if updated_ids:
        notes.append(
            f"These ids were in the calibration already, and their new lab values are used: {', '.join(updated_ids)}."
        )
    base_warnings = {
        name: property_report["doubt"]
        for name, property_report in base_calibration.summary["report"]["properties"].items()
        if "doubt" in property_report
    }
    warnings = base_warnings | lab_data.plausibility_warnings
    merged_data = replace(lab_data, samples=samples, properties=properties, notes=notes, plausibility_warnings=warnings)
    return merged_data, rescans


def _fit_with_transfers(
    model: Model, samples: list[LabSample], rescans: list[LabSample], properties: dict[str, LabProperty]
) -> tuple[CalibrationFit, dict[str, TransferPairs]]:
    """Fit a calibration with the secondary instruments' scans standardised to the primary instrument.

    Returns the fit, whose samples end with the valid rescans, and each secondary instrument's transfer pairs.
    """
    secondary_instruments = {rescan.scans[0].instrument for rescan in rescans}
    valid_rescans: list[LabSample] = []
    excluded_rescans: list[ExcludedSample] = []
    pairs_by_instrument: dict[str, TransferPairs] = {}
    if rescans:
        primary_samples = [sample for sample in samples if sample.scans[0].instrument not in secondary_instruments]
        valid_rescans, excluded_rescans = filter_valid_rescans(model, primary_samples, rescans)
        pairs_by_instrument = build_transfer_pairs(model, primary_samples, valid_rescans)
    standardize_scans = build_standardizer(model, pairs_by_instrument, lambda scan: scan.instrument)
    fit = fit_calibration(model, samples, properties, standardize_scans)

    grid_requirements = replace(model.grid_requirements, calibration_ranges_nm=get_wavelength_ranges(fit.report))
    for instrument, pairs in pairs_by_instrument.items():
        missing_fraction = np.isnan(pairs.secondary_spectra[:, grid_requirements.required_bands]).mean()
        if missing_fraction > MAX_INTERPOLATED_FRACTION:
            raise LoamlightError(f"{instrument} does not cover the calibration's range. Calibrate it on its own.")

    primary_samples = [sample for sample in fit.samples if sample.scans[0].instrument not in secondary_instruments]
    fit.report["instrument_serials"] = _list_serials(primary_samples)
    fit.report["instruments"] = sorted(
        {name for sample in primary_samples for scan in sample.scans if (name := scan.instrument_name)}
    )
    fit.report["left_out"] += excluded_rescans
    fit.samples += valid_rescans
    return fit, pairs_by_instrument


def _add_lab_data_diagnostics(report: CalibrationReport, lab_data: LabData) -> None:
    """Add the columns, exclusions, notes and warnings of `lab_data` to `report`. A warning lowers the grade."""
    notes = list(lab_data.notes)
    for name, warning in lab_data.plausibility_warnings.items():
        property_report = report["properties"][name]
        property_report["doubt"] = warning
        if property_report["grade"]:
            property_report["grade"] = "screening only"
        notes.append(f"Check {name}. {warning}")
    report["columns"] = lab_data.column_summaries
    report["left_out"] = lab_data.excluded_samples + report["left_out"]
    report["notes"] = notes + report["notes"]


def _list_serials(samples: Iterable[LabSample]) -> list[str]:
    """Return the sorted, distinct serial numbers of the instruments that scanned `samples`."""
    return sorted({serial for sample in samples for scan in sample.scans if (serial := scan.instrument_serial)})
