"""`predict_samples`, the single entry point for predictions from the Python API, HTTP, the web page and the CLI."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from loamlight.core.ids import generate_id
from loamlight.inference.consistency_rules import apply_consistency_rules
from loamlight.inference.estimates import (
    EstimateTable,
    add_organic_matter,
    build_estimate_table,
    build_property_predictions,
)
from loamlight.inference.input_validation import AcceptedSamples, CheckedSample, check_input_samples
from loamlight.inference.range_grading import apply_range_grades, flag_open_ended_predictions
from loamlight.inference.results import ReplicateSummary, SampleResult
from loamlight.inference.soil_rules import apply_soil_rules
from loamlight.models.intervals import round_estimates
from loamlight.models.model import Model
from loamlight.soil.texture import infer_usda_silt_fraction
from loamlight.spectra.preprocessing import PreparedScan
from loamlight.spectra.repair import WavelengthRange
from loamlight.spectra.samples import Sample

PREDICTION_CHUNK_SIZE = 128
"""The number of samples that are predicted together in the Python API, and from small requests."""
MAX_CONCURRENT_CHUNKS = 3


class CalibratorProtocol(Protocol):
    """The interface of a calibration that `predict_samples` uses."""

    @property
    def wavelength_ranges(self) -> tuple[WavelengthRange, ...] | None:
        """The ranges that scans are cropped to, or None for the model's full range."""

    @property
    def methods(self) -> dict[str, str]:
        """The lab method of each property."""

    def standardize_scans(self, scans: list[PreparedScan]) -> None:
        """Apply the instrument transfer to `scans`, in place."""

    def calibrate_estimates(self, table: EstimateTable, accepted_samples: AcceptedSamples, /) -> EstimateTable:
        """Return the calibrated estimates for the model's estimates in `table`."""


class ResultWithScans(NamedTuple):
    """A sample's result and its preprocessed scans, including the rejected ones."""

    result: SampleResult
    scans: list[PreparedScan]


def predict_samples(
    model: Model, samples: Sequence[Sample], calibration: CalibratorProtocol | None = None
) -> list[ResultWithScans]:
    """Predict `samples`, and return one result for each, in order. An invalid sample has the status "rejected"."""
    if calibration:
        checked_samples, accepted_samples = check_input_samples(
            model, samples, calibration.wavelength_ranges, calibration.standardize_scans
        )
    else:
        checked_samples, accepted_samples = check_input_samples(model, samples)
    results = [_create_rejected_result(sample) for sample in checked_samples]
    if accepted_samples:
        table = add_organic_matter(build_estimate_table(model, accepted_samples.outputs))
        usda_silt_fraction = infer_usda_silt_fraction(calibration.methods if calibration else model.methods)
        if calibration:
            table = calibration.calibrate_estimates(table, accepted_samples)
        accepted_results = [
            result for result, sample in zip(results, checked_samples, strict=True) if sample.accepted_scans
        ]
        _add_predictions(accepted_results, model, accepted_samples, table, usda_silt_fraction)
    return [ResultWithScans(result, sample.scans) for result, sample in zip(results, checked_samples, strict=True)]


def _add_predictions(
    results: list[SampleResult],
    model: Model,
    accepted_samples: AcceptedSamples,
    table: EstimateTable,
    usda_silt_fraction: float | None,
) -> None:
    """Set the status, range and predictions of each result from its row of `table`, and apply the grading rules."""
    is_observed = accepted_samples.reflectance == accepted_samples.reflectance
    first_wavelengths_nm = model.grid.wavelengths_nm[is_observed.argmax(axis=1)]
    last_wavelengths_nm = model.grid.wavelengths_nm[-1 - is_observed[:, ::-1].argmax(axis=1)]
    ranges_nm = np.column_stack([first_wavelengths_nm, last_wavelengths_nm]).tolist()
    has_all_bands = is_observed.all(axis=1).tolist()
    calibrated_names = [column.name for column in table.columns if column.has_calibration_interval]
    for row, (result, estimates) in enumerate(zip(results, round_estimates(table.estimates).tolist(), strict=True)):
        unfamiliar_reason = table.unfamiliar_reasons[row]
        result["status"] = "unfamiliar" if unfamiliar_reason else "ok"
        result["range_nm"] = ranges_nm[row]
        if unfamiliar_reason:
            result["messages"].insert(0, unfamiliar_reason)
        predictions = build_property_predictions(
            table.columns,
            estimates,
            is_familiar=not unfamiliar_reason,
            is_outside_model_domain=table.is_outside_model_domain[row],
        )
        result["predictions"] = predictions
        if not has_all_bands[row]:
            apply_range_grades(result, model, accepted_samples.outputs.range_factor[row], calibrated_names)
        if calibrated_names:
            apply_consistency_rules(predictions, result["messages"], should_withhold=table.should_withhold_contradicted)
        result["texture_class"] = apply_soil_rules(predictions, result["messages"], usda_silt_fraction)
        if row in table.open_ended_properties:
            flag_open_ended_predictions(result, model, table.open_ended_properties[row], calibrated_names)


def iter_sample_chunks(samples: Iterable[Sample], chunk_size: int = PREDICTION_CHUNK_SIZE) -> Iterator[list[Sample]]:
    """Split `samples` lazily into lists of at most `chunk_size`."""
    sample_iterator = iter(samples)
    return iter(lambda: list(islice(sample_iterator, chunk_size)), [])


def _create_rejected_result(sample: CheckedSample) -> SampleResult:
    """Create a result without predictions. `_add_predictions` completes it if the sample is accepted."""
    first_scan = (sample.accepted_scans or sample.scans)[0]
    return {
        "result_id": generate_id(),
        "id": sample.name,
        "sample_id": first_scan.scan.sample_id,
        "metadata": next((scan.scan.metadata for scan in sample.scans if scan.scan.metadata is not None), None),
        "status": "rejected",
        "quantity": first_scan.quantity,
        "messages": sample.messages,
        "predictions": None,
        "texture_class": None,
        "repeats": _summarize_replicates(sample) if len(sample.scans) > 1 else None,
    }


def _summarize_replicates(sample: CheckedSample) -> ReplicateSummary:
    return {
        "scans": [
            {"id": scan.scan.name, "metadata": scan.scan.metadata, "left_out": scan.error} for scan in sample.scans
        ],
        "spread": sample.replicate_relative_std,
    }
