"""Grouping replicate scans into samples by the method that `group_by` selects. The method is never inferred."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from loamlight.core.errors import LoamlightError
from loamlight.core.messages import create_message
from loamlight.formats.batch_reader import make_natural_sort_key
from loamlight.formats.group_manifest import normalize_manifest_entry, read_group_manifest
from loamlight.spectra.grid_requirements import GridRequirements
from loamlight.spectra.preprocessing import prepare_scans
from loamlight.spectra.samples import Sample, normalize_sample_id
from loamlight.spectra.scan import Scan, create_rejected_scan
from loamlight.spectra.white_reference import is_white_reference_spectrum

# An ASD file counter has five digits and may follow the name directly. Other counters need a separator.
_NAME_WITH_COUNTER_PATTERN = re.compile(r"(.+?)(?:[_\-. ]?\d{5}|[_\-. ]\d{1,4}| ?\(\d+\))", re.DOTALL)
_METHODS_DESCRIPTION = "name, id, folder, every:N (such as every:3), or list, with a `groups` file"
# Extensions that files other than scans also have.
_GENERIC_EXTENSIONS = ("txt", "csv", "tsv", "xls", "xlsx")
_PREPROCESSING_BATCH_SIZE = 128

GroupLabel = tuple[str, str]
"""`(scope, sample_id)`. The scope, such as a directory, distinguishes groups with the same sample id."""


@dataclass(frozen=True)
class ReplicateGrouping:
    """A rule that assigns scans to samples."""

    method: str
    """'name', 'id', 'folder', 'every' or 'list'."""
    group_size: int = 0
    """The number of scans per sample, for 'every'."""
    manifest_entries: tuple[tuple[str, str], ...] = ()
    """Pairs of a scan name or number and its sample id, for 'list'."""

    @classmethod
    def parse(cls, group_by: str | None, manifest_data: bytes | None) -> "ReplicateGrouping | None":
        """Parse the `group_by` option and the content of the `groups` file. Return None if both are absent."""
        method = (group_by or "").strip().lower()
        if manifest_data is not None:
            if method not in ("", "list"):
                raise LoamlightError(f"A `groups` file requires `group_by` list, not {method[:40]!r}.")
            return cls("list", manifest_entries=tuple(read_group_manifest(manifest_data)))
        if size_match := re.fullmatch(r"(?:every[: ]*)?([1-9]\d{0,3})", method):
            return cls("every", int(size_match[1]))
        if method not in ("", "name", "id", "folder"):
            raise LoamlightError(f"`group_by` is {method[:40]!r}. It can be {_METHODS_DESCRIPTION}.")
        return cls(method) if method else None

    def group_scans(self, scans: list[Scan], requirements: GridRequirements) -> list[Sample]:
        """Group `scans` into samples, ordered by their first scan, and set each scan's `sample_id`.

        White references are not grouped. A sample id that occurs in several directories is prefixed with its directory.
        """
        white_reference_flags = _detect_white_references(scans, requirements)
        soil_scans = [scan for scan, is_white in zip(scans, white_reference_flags, strict=True) if not is_white]
        labels_by_scan = dict(zip(map(id, soil_scans), self._assign_labels(soil_scans), strict=True))
        directory_id_pairs = {(scan.directory, label[1]) for scan in soil_scans if (label := labels_by_scan[id(scan)])}
        directory_counts = Counter(sample_id for _, sample_id in directory_id_pairs)
        samples: dict[GroupLabel | int, Sample] = {}
        for scan in scans:
            label = labels_by_scan.get(id(scan))
            scan.sample_id = None
            if label:
                _, sample_id = label
                if self.method != "list" and directory_counts[sample_id] > 1 and scan.directory:
                    sample_id = scan.directory if self.method == "folder" else f"{scan.directory}/{sample_id}"
                scan.sample_id = sample_id
            samples.setdefault(label or id(scan), []).append(scan)
        for entry, sample_id in self._find_unmatched_entries(scans):
            text = "The list names this scan, but no such file was given. Add it."
            scan = create_rejected_scan(entry, "unreadable", text)
            scan.sample_id = sample_id
            samples.setdefault(("", sample_id), []).append(scan)
        return list(samples.values())

    def _assign_labels(self, scans: list[Scan]) -> list[GroupLabel | None]:
        """Return each scan's group label, or None for a scan that is not grouped."""
        if self.method == "every":
            return self._label_by_count(scans)
        if self.method == "list":
            return self._label_by_manifest(scans)
        labels: list[GroupLabel | None] = []
        for scan in scans:
            directory = scan.directory
            if self.method == "folder":
                labels.append((directory, _get_base_name(directory)) if directory else None)
            else:
                stem = _get_scan_stem(scan)
                counter_match = _NAME_WITH_COUNTER_PATTERN.fullmatch(stem) if self.method == "name" else None
                labels.append((directory, counter_match[1] if counter_match else stem))
        return labels

    def _label_by_count(self, scans: list[Scan]) -> list[GroupLabel | None]:
        scans_by_directory = defaultdict(list)
        for scan in sorted(_exclude_non_scans(scans), key=lambda scan: make_natural_sort_key(scan.file_name or "")):
            scans_by_directory[scan.directory].append(scan)
        labels_by_scan: dict[int, GroupLabel] = {}
        for directory, directory_scans in scans_by_directory.items():
            if len(directory_scans) % self.group_size:
                location = f" in {directory}" if directory else ""
                raise LoamlightError(
                    f"{len(directory_scans)} scans{location}, white references aside, do not divide into groups of "
                    f"{self.group_size}. One missing or extra scan would shift every later sample: group by a list."
                )
            for index, scan in enumerate(directory_scans):
                first_scan = directory_scans[index - index % self.group_size]
                labels_by_scan[id(scan)] = (str(id(first_scan)), _get_scan_stem(first_scan))
        return [labels_by_scan.get(id(scan)) for scan in scans]

    def _label_by_manifest(self, scans: list[Scan]) -> list[GroupLabel | None]:
        sample_ids_by_entry = dict(self.manifest_entries)
        scans_by_entry: dict[str, Scan] = {}
        labels: list[GroupLabel | None] = []
        for scan in scans:
            entry = next((alias for alias in _list_scan_aliases(scan) if alias in sample_ids_by_entry), None)
            if entry is None:
                text = "The list does not name this scan, so it is not grouped."
                scan.notes.append(create_message("not_listed", text))
            elif scans_by_entry.setdefault(entry, scan) is not scan:
                raise LoamlightError(
                    f"The list's {entry!r} fits both {scans_by_entry[entry].name} and {scan.name}. "
                    "List the files by full name."
                )
            labels.append(None if entry is None else ("", sample_ids_by_entry[entry]))
        return labels

    def _find_unmatched_entries(self, scans: list[Scan]) -> list[tuple[str, str]]:
        if not self.manifest_entries:
            return []
        aliases = {alias for scan in scans for alias in _list_scan_aliases(scan)}
        return [(entry, sample_id) for entry, sample_id in self.manifest_entries if entry not in aliases]


def _exclude_non_scans(scans: list[Scan]) -> list[Scan]:
    """Exclude unreadable files such as notes, photos and lab sheets.

    An unreadable file counts as a damaged scan, and is retained, if its name signature matches a readable scan's.
    """
    readable_signatures = {
        _get_name_signature(scan) for scan in scans if not scan.error or scan.error["code"] != "unreadable" or scan.grid
    }
    return [scan for scan in scans if _get_name_signature(scan) in readable_signatures]


def _get_name_signature(scan: Scan) -> tuple[str, str]:
    """Return the file's `(stem, extension)` with numbers masked. The stem is '' unless the extension is generic."""
    masked_name = re.sub(r"\d+", "0", _get_base_name(scan.file_name or "").lower())
    stem, _, extension = masked_name.rpartition(".")
    return (stem if extension in _GENERIC_EXTENSIONS else ""), extension


def _detect_white_references(scans: list[Scan], requirements: GridRequirements) -> Iterable[bool]:
    """Yield whether each scan is a white reference."""
    for start in range(0, len(scans), _PREPROCESSING_BATCH_SIZE):
        for scan in prepare_scans(scans[start : start + _PREPROCESSING_BATCH_SIZE], requirements):
            reflectance = scan.resampled_reflectance
            yield reflectance is not None and is_white_reference_spectrum(reflectance, requirements.grid)


def _get_base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _get_scan_stem(scan: Scan) -> str:
    """Return the scan's name as a sample id, without the directory if the name is a file path."""
    return normalize_sample_id(_get_base_name(scan.name) if scan.name == scan.file_name else scan.name)


def _list_scan_aliases(scan: Scan) -> list[str]:
    """List the manifest entries that match `scan`, most specific first: name, base name, stem and counter."""
    stem = _get_scan_stem(scan)
    aliases = [scan.name, _get_base_name(scan.name), stem]
    if counter_match := re.search(r"\d{1,5}$", stem):
        aliases.append(counter_match[0])
    return [normalize_manifest_entry(alias) for alias in aliases]


def group_into_samples(
    scans: Iterable[Scan], grouping: ReplicateGrouping | None, requirements: GridRequirements
) -> Iterable[Sample]:
    """Group `scans` by `grouping`. If it is None, each scan is one sample and `scans` is consumed lazily."""
    return grouping.group_scans(list(scans), requirements) if grouping else ([scan] for scan in scans)
