"""The first stage of prediction: preprocess scans, run the model, reject invalid scans and average the replicates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from loamlight.core.arrays import Float32Array
from loamlight.core.messages import Message
from loamlight.models.applicability_domain import (
    WHITE_REFERENCE_MESSAGE,
    build_spike_error,
    detect_non_soil,
    find_spike_ranges,
)
from loamlight.models.model import Model
from loamlight.models.non_soil_rules import has_red_edge
from loamlight.models.outputs import ModelOutputs
from loamlight.spectra.coverage import exclude_wavelength_ranges, find_corrupted_vapor_ranges
from loamlight.spectra.grid_requirements import GridRequirements
from loamlight.spectra.preprocessing import PreparedScan, prepare_scans
from loamlight.spectra.repair import WavelengthRange
from loamlight.spectra.replicates import (
    build_replicate_messages,
    check_replicate_agreement,
    compute_replicate_relative_std,
    exclude_outlier_replicates,
)
from loamlight.spectra.samples import Sample
from loamlight.spectra.white_reference import is_white_reference_name

ScanStandardizer = Callable[[list[PreparedScan]], None]
"""Applies a calibration's instrument transfer to scans, in place."""

_SPIKE_MARGIN_NM = 10


@dataclass(slots=True)
class CheckedSample:
    """A validated sample. It is rejected if `accepted_scans` is empty, and its first message is then the cause."""

    scans: list[PreparedScan]
    accepted_scans: list[PreparedScan]
    messages: list[Message] = field(default_factory=list)
    replicate_relative_std: float | None = None

    @property
    def name(self) -> str:
        """The `sample_id` of a sample that has replicates or was read from a file, or else its first scan's name."""
        first_scan = self.scans[0].scan
        if first_scan.sample_id and (len(self.scans) > 1 or first_scan.file_name):
            return first_scan.sample_id
        return first_scan.name


@dataclass(slots=True)
class AcceptedSamples:
    """The samples that were not rejected, in input order. `reflectance` and `outputs` have one row per sample."""

    samples: list[CheckedSample]
    reflectance: Float32Array
    outputs: ModelOutputs


def check_input_samples(
    model: Model,
    samples: Sequence[Sample],
    calibration_ranges_nm: tuple[WavelengthRange, ...] | None = None,
    standardize_scans: ScanStandardizer | None = None,
) -> tuple[list[CheckedSample], AcceptedSamples | None]:
    """Preprocess and validate `samples`, and run `model` on the mean of each sample's accepted scans.

    Return one `CheckedSample` per sample, and the accepted samples, or None if all are rejected. The scans are cropped
    to `calibration_ranges_nm`, and passed to `standardize_scans` before the model runs.
    """
    requirements = model.grid_requirements
    if calibration_ranges_nm:
        requirements = replace(requirements, calibration_ranges_nm=calibration_ranges_nm)
    prepared_scans = prepare_scans([scan for sample in samples for scan in sample], requirements)
    resampled_scans = [scan for scan in prepared_scans if scan.resampled_reflectance is not None]
    if standardize_scans:
        standardize_scans(resampled_scans)
    scan_results = _run_and_validate_scans(model, resampled_scans, requirements) if resampled_scans else None

    scan_iterator = iter(prepared_scans)
    checked_samples = [_check_replicates([next(scan_iterator) for _ in sample], requirements) for sample in samples]
    accepted_samples = [sample for sample in checked_samples if sample.accepted_scans]
    if not accepted_samples or not scan_results:
        return checked_samples, None

    reflectance, outputs = scan_results
    # With equal counts, each scan is an accepted sample of its own, and the rows are already correct.
    if len(accepted_samples) < len(resampled_scans):
        row_by_scan_id = {id(scan): row for row, scan in enumerate(resampled_scans)}
        rows_by_sample = [[row_by_scan_id[id(scan)] for scan in sample.accepted_scans] for sample in accepted_samples]
        reflectance, outputs = _average_replicates(model, reflectance, outputs, rows_by_sample)
    return checked_samples, AcceptedSamples(accepted_samples, reflectance, outputs)


def _average_replicates(
    model: Model, scan_reflectance: Float32Array, scan_outputs: ModelOutputs, rows_by_sample: list[list[int]]
) -> tuple[Float32Array, ModelOutputs]:
    """Return each sample's mean reflectance and its outputs. The model runs again only for samples with replicates."""
    reflectance = np.array([scan_reflectance[rows].mean(axis=0) for rows in rows_by_sample])
    first_rows = [rows[0] for rows in rows_by_sample]
    outputs = ModelOutputs._make(output[first_rows] for output in scan_outputs)
    averaged_rows = [sample_index for sample_index, rows in enumerate(rows_by_sample) if len(rows) > 1]
    if averaged_rows:
        _recompute_outputs(model, reflectance, outputs, averaged_rows)
    return reflectance, outputs


def _run_and_validate_scans(
    model: Model, scans: list[PreparedScan], requirements: GridRequirements
) -> tuple[Float32Array, ModelOutputs]:
    """Run `model` on each scan, set `error` on scans with spikes or of non-soil, and return the input and outputs.

    Validation precedes averaging, so that a white reference or a leaf is never included in a sample's mean.
    """
    reflectance = np.array([scan.resampled_reflectance for scan in scans])
    outputs = model.run(reflectance)
    limits = model.manifest.domain
    spike_ranges_by_row = find_spike_ranges(outputs, model.grid, limits)

    # A model that accepts a partial range can run again without the corrupted bands.
    if requirements.min_coverage_nm:
        high_residual_rows = np.flatnonzero(outputs.spectral_residual > limits.residual).tolist()
        modified_rows = []
        for row in sorted({*spike_ranges_by_row, *high_residual_rows}):
            # A leaf's red edge is a real feature, which the non-soil check needs.
            if has_red_edge(reflectance[row, None], model.grid):
                continue
            if _exclude_corrupted_bands(scans[row], spike_ranges_by_row.get(row, []), requirements):
                modified_rows.append(row)
        if modified_rows:
            reflectance[modified_rows] = [scans[row].resampled_reflectance for row in modified_rows]
            _recompute_outputs(model, reflectance, outputs, modified_rows)
            spike_ranges_by_row = find_spike_ranges(outputs, model.grid, limits)

    for row, spike_ranges_nm in spike_ranges_by_row.items():
        scans[row].error = scans[row].error or build_spike_error(spike_ranges_nm)
    for scan, non_soil_messages in zip(scans, detect_non_soil(reflectance, outputs, model), strict=True):
        if non_soil_messages:
            _reject_non_soil_scan(scan, non_soil_messages)
    return reflectance, outputs


def _reject_non_soil_scan(scan: PreparedScan, messages: list[Message]) -> None:
    """Set the first of `messages` as the scan's error, and prepend the others and any previous error to its notes."""
    error, *notes = messages
    if WHITE_REFERENCE_MESSAGE not in messages and is_white_reference_name(scan.scan.name):
        notes.append(WHITE_REFERENCE_MESSAGE)
    if scan.error:
        notes.append(scan.error)
    scan.notes[:0] = notes
    scan.error = error


def _exclude_corrupted_bands(
    scan: PreparedScan, spike_ranges_nm: list[WavelengthRange], requirements: GridRequirements
) -> bool:
    """Exclude spikes and corrupted water vapour ranges from `scan`, in place.

    Return True if there were any and enough bands remain. If too few remain, set `scan.error`.
    """
    if scan.resampled_reflectance is None or scan.error:
        return False
    invalid_ranges_nm = [(low_nm - _SPIKE_MARGIN_NM, high_nm + _SPIKE_MARGIN_NM) for low_nm, high_nm in spike_ranges_nm]
    invalid_ranges_nm += find_corrupted_vapor_ranges(scan.resampled_reflectance, spike_ranges_nm, requirements.grid)
    if not invalid_ranges_nm:
        return False
    scan.error, notes = exclude_wavelength_ranges(scan.resampled_reflectance, invalid_ranges_nm, requirements)
    scan.notes += notes
    return not scan.error


def _recompute_outputs(model: Model, reflectance: Float32Array, outputs: ModelOutputs, rows: list[int]) -> None:
    """Run `model` on `reflectance[rows]`, and overwrite those rows of `outputs`."""
    for output, new_output in zip(outputs, model.run(reflectance[rows]), strict=True):
        output[rows] = new_output


def _check_replicates(scans: list[PreparedScan], requirements: GridRequirements) -> CheckedSample:
    """Select the scans of one sample that can be averaged, and collect the sample's messages."""
    if len(scans) == 1 and not scans[0].error:
        return CheckedSample(scans, scans, list(scans[0].notes))
    exclude_outlier_replicates(scans, requirements)
    accepted_scans = [scan for scan in scans if not scan.error]
    relative_std = compute_replicate_relative_std(accepted_scans)
    if agreement_error := check_replicate_agreement(relative_std):
        exclusion_notes = build_replicate_messages(scans, None)
        for scan in accepted_scans:
            scan.error = agreement_error
        return CheckedSample(scans, [], [agreement_error, *exclusion_notes], relative_std)
    if not accepted_scans:
        first_scan = scans[0]
        assert first_scan.error
        exclusion_notes = build_replicate_messages([scan for scan in scans if scan.error != first_scan.error], None)
        return CheckedSample(scans, [], [first_scan.error, *first_scan.notes, *exclusion_notes])
    notes_by_text = {note["text"]: note for scan in accepted_scans for note in scan.notes}
    messages = [*notes_by_text.values(), *build_replicate_messages(scans, relative_std)]
    return CheckedSample(scans, accepted_scans, messages, relative_std)
