"""Queries on logged scans: a result's spectrum, a batch's white reference report, and matching lab values."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from loamlight.core.arrays import Float32Array, Float64Array
from loamlight.core.errors import NotFoundError
from loamlight.spectra.samples import compute_scan_digests, get_sample_id
from loamlight.spectra.white_reference import WhiteReferenceReport, build_white_reference_report
from loamlight.storage.batch_reader import BatchReader
from loamlight.storage.lab_results import LabResultStore, StoredLabResult
from loamlight.storage.records import MeasuredValue


class ScanQueries:
    """Derives values from the scans in the prediction log."""

    def __init__(self, batch_reader: BatchReader, lab_results: LabResultStore) -> None:
        self._batch_reader = batch_reader
        self._lab_results = lab_results

    def list_measured_values(self, batch_id: str, only_result_id: str | None = None) -> list[MeasuredValue]:
        """List the latest lab value of each property for a batch's results, or for `only_result_id` alone."""
        sample_ids = self._batch_reader.list_sample_ids(batch_id)
        ids_with_results = {result.sample_id for result in self._lab_results.find_by_sample_ids(sample_ids)}
        positions = [position for position, sample_id in enumerate(sample_ids) if sample_id in ids_with_results]
        if not positions:
            return []
        if only_result_id:
            positions_and_ids = zip(positions, self._batch_reader.list_result_ids(batch_id, positions), strict=True)
            positions = [position for position, result_id in positions_and_ids if result_id == only_result_id]
        _, samples = self._batch_reader.load_header_and_samples(batch_id, positions)
        lab_results_by_sample_id = defaultdict(list)
        for lab_result in self._lab_results.find_latest_for_samples(samples):
            lab_results_by_sample_id[lab_result.sample_id].append(lab_result)
        measured_values: list[MeasuredValue] = []
        for result_id, sample in zip(self._batch_reader.list_result_ids(batch_id, positions), samples, strict=True):
            replicates_by_property = defaultdict(list)
            for lab_result in lab_results_by_sample_id[get_sample_id(sample)]:
                if not set(lab_result.scans).isdisjoint(compute_scan_digests(sample)):
                    replicates_by_property[lab_result.property].append(lab_result)
            for replicates in replicates_by_property.values():
                measured_values.append(_average_lab_replicates(result_id, replicates))
        return measured_values

    def get_white_reference_report(self, batch_id: str) -> WhiteReferenceReport:
        """Return the quality report on a batch's scans of the white reference."""
        positions = self._batch_reader.list_white_reference_positions(batch_id)
        _, samples = self._batch_reader.load_header_and_samples(batch_id, positions)
        return build_white_reference_report(sample[0] for sample in samples)

    def get_spectrum(self, result_id: str, scan_index: int | None) -> tuple[Float64Array, Float32Array]:
        """Return the wavelengths in nm and the reflectance of a result's scan, or raise `NotFoundError`.

        If `scan_index` is None, this is the mean of the used scans on the grid of the first, or the result's first scan
        if none was used.
        """
        result_scans = self._batch_reader.load_result_scans(result_id)
        if scan_index is None:
            first_scan, _ = result_scans[0]
            selected_scans = [scan for scan, is_used in result_scans if is_used] or [first_scan]
        else:
            selected_scans = [scan for scan, _ in result_scans[scan_index : scan_index + 1]]
        grid = selected_scans[0].grid if selected_scans else None
        if not grid:
            raise NotFoundError(
                "There is no such spectrum: the scan could not be read as reflectance, or does not exist."
            )
        spectra = [
            scan.values
            if scan.grid == grid
            else np.interp(grid.wavelengths_nm, scan.grid.wavelengths_nm, scan.values, left=np.nan, right=np.nan)
            for scan in selected_scans
            if scan.grid and scan.values is not None
        ]
        return grid.wavelengths_nm, np.mean(spectra, axis=0, dtype=np.float32)


def _average_lab_replicates(result_id: str, replicates: list[StoredLabResult]) -> MeasuredValue:
    """Combine one sample's lab results for one property. The unit and method are those of the last."""
    values = [replicate.value for replicate in replicates if replicate.value is not None]
    last_replicate = replicates[-1]
    return {
        "result_id": result_id,
        "property": last_replicate.property,
        "value": fmean(values) if values else None,
        "unit": last_replicate.unit,
        "method": last_replicate.method,
        "reported": "; ".join(replicate.reported for replicate in replicates),
    }
