"""Finding and loading the logged samples that lab results refer to."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain

from loamlight.lab.layout import is_result_header
from loamlight.lab.table import LabTable
from loamlight.spectra.samples import Sample, compute_scan_digests, get_sample_id, normalize_sample_id
from loamlight.storage.batch_reader import BatchReader

_MAX_MATCHED_BATCHES = 20
_MAX_SEARCHED_IDS = 5000
_MAX_ZERO_PADDED_WIDTH = 6


class LoggedSampleLookup:
    """The sample ids of some logged batches. Their scans are loaded on demand."""

    def __init__(self, batch_reader: BatchReader, batch_ids: Sequence[str]) -> None:
        self._batch_reader = batch_reader
        self._sample_ids_by_batch = {batch_id: batch_reader.list_sample_ids(batch_id) for batch_id in batch_ids}
        self.sample_ids = dict.fromkeys(chain.from_iterable(self._sample_ids_by_batch.values())).keys()
        """The distinct sample ids, in order of first occurrence."""
        self.loaded_counts_by_batch = Counter[str]()
        """The number of samples that `load_samples` has returned from each batch."""

    def load_samples(self, sample_ids: Collection[str]) -> list[Sample]:
        """Load the samples with `sample_ids`. A scan that is in several batches is returned once, from the first."""
        seen_keys: set[tuple[str, str]] = set()
        samples = []
        for batch_id, batch_sample_ids in self._sample_ids_by_batch.items():
            positions = [position for position, sample_id in enumerate(batch_sample_ids) if sample_id in sample_ids]
            if not positions:
                continue
            _, batch_samples = self._batch_reader.load_header_and_samples(batch_id, positions)
            for sample in batch_samples:
                # A scan without values has no digest, and is identified by its stored id.
                scan_keys = [
                    (get_sample_id(sample), "".join(compute_scan_digests([scan])) or scan.stored_scan_id or "")
                    for scan in sample
                ]
                if new_scans := [scan for scan, key in zip(sample, scan_keys, strict=True) if key not in seen_keys]:
                    seen_keys.update(scan_keys)
                    samples.append(new_scans)
                    self.loaded_counts_by_batch[batch_id] += 1
        return samples


def find_batches_for_sheet(batch_reader: BatchReader, table: LabTable) -> list[str]:
    """Return the ids of the logged batches whose sample ids occur in the sheet, most matches first."""
    candidate_columns = [column for column in table.columns.values() if not is_result_header(column.header)]
    cell_texts = (column.get_cell_text(row) for column in candidate_columns for row in column.cells)
    candidate_ids = list(dict.fromkeys(map(normalize_sample_id, cell_texts)))[:_MAX_SEARCHED_IDS]
    id_variants = {variant for sample_id in candidate_ids for variant in _list_id_variants(sample_id)}
    return batch_reader.find_batches_with_samples(id_variants, _MAX_MATCHED_BATCHES)


def _list_id_variants(sample_id: str) -> list[str]:
    """List the forms in which an id may be logged: a number with any zero padding, other text in either case."""
    if sample_id.isdecimal():
        return [sample_id, *(sample_id.lstrip("0").zfill(width) for width in range(1, _MAX_ZERO_PADDED_WIDTH + 1))]
    return [sample_id, sample_id.upper(), sample_id.lower()]
