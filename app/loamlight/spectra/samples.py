"""Grouping of scans into samples, and the ids and digests that identify them."""

import hashlib
from collections.abc import Iterable, Iterator

from loamlight.core.arrays import Float32Array
from loamlight.spectra.scan import Scan

Sample = list[Scan]
"""The replicate scans that are averaged into one prediction."""

_SCAN_FILE_EXTENSIONS = ("asd", "sed", "sig", "txt", "csv", "ref", "sco", "jdx", "dx")


def normalize_sample_id(name: str) -> str:
    """Return a sample's lookup key: a scan file's name without directories and extensions, or else `name` itself."""
    if "." not in name:
        return name
    base_name = name[max(name.rfind("/"), name.rfind("\\")) + 1 :]
    parts = base_name.split(".")
    # A name such as ".asd" keeps its extension, so that the result is never empty.
    min_part_count = 1 if parts[0] else 2
    part_count = len(parts)
    while part_count > min_part_count and parts[part_count - 1].lower() in _SCAN_FILE_EXTENSIONS:
        part_count -= 1
    return name if part_count == len(parts) else ".".join(parts[:part_count])


def get_sample_id(sample: Sample) -> str:
    """Return the first scan's `sample_id`, or its normalised name if it has none."""
    return sample[0].sample_id or normalize_sample_id(sample[0].name)


def group_by_sample_id(scans: Iterable[Scan]) -> list[Sample]:
    """Group `scans` by `sample_id`, in order of first occurrence. A scan without one is a sample of its own."""
    samples: dict[str | int, Sample] = {}
    for index, scan in enumerate(scans):
        samples.setdefault(scan.sample_id or index, []).append(scan)
    return list(samples.values())


def assign_instrument(samples: Iterable[Sample], instrument_name: str | None) -> Iterator[Sample]:
    """Yield each sample lazily, after setting its scans' `instrument` if `instrument_name` is not empty."""
    for sample in samples:
        for scan in sample:
            scan.instrument = instrument_name or scan.instrument
        yield sample


def compute_scan_digest(reflectance: Float32Array) -> str:
    """Return a hash that identifies a scan by its reflectance on its own grid, as the database stores it."""
    return hashlib.sha256(reflectance.tobytes()).hexdigest()[:16]


def compute_scan_digests(sample: Sample) -> list[str]:
    """Return the digest of each scan that has values, to distinguish it from other scans with the same id.

    The values must be reflectance, as the database stores them.
    """
    return [compute_scan_digest(scan.values) for scan in sample if scan.values is not None]
