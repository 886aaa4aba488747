"""The `.cal` file format: an uncompressed zip of JSON and NumPy arrays, with nothing pickled.

The zip's checksums detect corruption. Compressed members are rejected, so a file never unpacks to more than its size.
"""

import io
import re
import zipfile
from datetime import datetime
from pathlib import Path
from tokenize import TokenError
from typing import Annotated, Any, cast

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from loamlight.calibration.fitting import MAX_CALIBRATION_SAMPLES, MIN_CALIBRATION_SAMPLES
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import CalibrationDetail, get_fitted_properties
from loamlight.calibration.stored_formats import load_stored_record
from loamlight.core.arrays import Float32Array, to_float32_array
from loamlight.core.atomic_write import write_file_atomically
from loamlight.core.errors import LoamlightError
from loamlight.core.ids import ID_PATTERN, NO_NUL_PATTERN, format_timestamp, to_utc
from loamlight.core.limits import Limits
from loamlight.core.messages import Message
from loamlight.lab.results import LabSample, check_value_in_range
from loamlight.spectra.grid import Grid
from loamlight.spectra.scan import Quantity, Scan
from loamlight.tables.workbooks import ZIP_ERRORS

ARCHIVE_FORMAT_VERSION = 2

_DOCUMENT_MEMBER = "calibration.json"
_PARAMETERS_MEMBER = "parameters.npz"
_REFLECTANCE_MEMBER = "reflectance.npy"

# What reading a corrupt file can raise. SyntaxError and TokenError come from NumPy's parser of array headers.
_CORRUPTION_ERRORS = (*ZIP_ERRORS, KeyError, IndexError, TypeError, MemoryError, SyntaxError, TokenError)
# Limits on the text from the file that an error message quotes.
_MAX_CAUSE_CHARACTERS = 200
_MAX_SAMPLE_ID_CHARACTERS = 100

# The keys of `calibration.json` that differ from the attributes of `Scan`.
_SCAN_ATTRIBUTE_BY_KEY = {"arrived_as": "original_quantity"}

_NulFreeString = Annotated[str, Field(pattern=NO_NUL_PATTERN)]


class _ArchiveModel(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _ScanEntry(_ArchiveModel):
    """The fields of a `Scan` except its values. `grid` is an index into `grids_nm`."""

    name: _NulFreeString
    grid: NonNegativeInt
    arrived_as: Quantity
    splices_nm: tuple[float, ...] | None
    notes: list[Message]
    metadata: dict[str, Any] | None
    file_name: _NulFreeString | None
    instrument: _NulFreeString | None = None
    instrument_serial: _NulFreeString | None
    scanned_at: _NulFreeString | None
    white_reference_at: _NulFreeString | None


class _SampleEntry(_ArchiveModel):
    id: _NulFreeString
    lab: dict[str, float]
    group: _NulFreeString | None = None
    scans: list[_ScanEntry] = Field(min_length=1)


class _ArchiveDocument(_ArchiveModel):
    """The schema of `calibration.json`."""

    format_version: int
    calibration: CalibrationDetail
    grids_nm: list[list[float]]
    samples: list[_SampleEntry] = Field(min_length=MIN_CALIBRATION_SAMPLES, max_length=MAX_CALIBRATION_SAMPLES)


def serialize_calibration(record: CalibrationRecord) -> bytes:
    """Serialise `record` as a `.cal` file. The same record always gives the same bytes."""
    scans = [scan for sample in record.samples for scan in sample.scans]
    grids = list(dict.fromkeys(scan.grid for scan in scans if scan.grid))
    document = {
        "format_version": ARCHIVE_FORMAT_VERSION,
        "calibration": {key: value for key, value in record.summary.items() if key != "retired_at"},
        "grids_nm": [grid.wavelengths_nm.tolist() for grid in grids],
        "samples": [
            {
                "id": sample.id,
                "lab": sample.lab_values,
                "group": sample.group,
                "scans": [_build_scan_entry(scan, grids) for scan in sample.scans],
            }
            for sample in record.samples
        ],
    }
    reflectance = np.concatenate([scan.values for scan in scans if scan.values is not None], dtype="<f4")
    reflectance_buffer = io.BytesIO()
    np.save(reflectance_buffer, reflectance)
    archive_buffer = io.BytesIO()
    # A bare ZipInfo has a fixed timestamp.
    with zipfile.ZipFile(archive_buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT_MEMBER), _ArchiveDocument.model_validate(document).model_dump_json())
        archive.writestr(zipfile.ZipInfo(_PARAMETERS_MEMBER), record.parameters.to_bytes())
        archive.writestr(zipfile.ZipInfo(_REFLECTANCE_MEMBER), reflectance_buffer.getvalue())
    return archive_buffer.getvalue()


def deserialize_calibration(data: bytes, limits: Limits) -> CalibrationRecord:
    """Parse and validate a `.cal` file. Raises LoamlightError if it is corrupt, too new or over `limits`."""
    try:
        with _open_uncompressed_zip(data) as archive:
            document = _parse_document(archive.read(_DOCUMENT_MEMBER), limits)
            npz_parameters = archive.read(_PARAMETERS_MEMBER)
            reflectance = np.load(io.BytesIO(archive.read(_REFLECTANCE_MEMBER)), allow_pickle=False)
        # An `.npz` file is a zip too, and must not be compressed either.
        _open_uncompressed_zip(npz_parameters).close()
        samples = _build_samples(document, to_float32_array(reflectance), limits)
        record = load_stored_record(_validate_summary(document.calibration), npz_parameters, samples)
        _check_parameters_match_report(record)
    except _CORRUPTION_ERRORS as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        raise LoamlightError(
            f"The file is not a Loamlight calibration, or it is damaged ({cause[:_MAX_CAUSE_CHARACTERS]}). "
            "Save or export it again."
        ) from error
    return record


def save_archive(path: Path, data: bytes) -> None:
    """Write a serialised calibration to `path` atomically.

    Raises LoamlightError if `path` is a non-empty file of another type, so that a mistyped name cannot overwrite
    spectra or lab results.
    """
    if not path.parent.is_dir():
        raise LoamlightError(f"{path} cannot be written: its directory does not exist.")
    if path.exists() and path.stat().st_size and not _is_archive(path):
        raise LoamlightError(f"{path} exists and is not a calibration file. Choose another name, or delete it.")
    write_file_atomically(path, data)


def _build_scan_entry(scan: Scan, grids: list[Grid]) -> dict[str, Any]:
    entry = {key: getattr(scan, _SCAN_ATTRIBUTE_BY_KEY.get(key, key)) for key in _ScanEntry.model_fields}
    entry["grid"] = grids.index(cast(Grid, scan.grid))
    return entry


def _is_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return set(archive.namelist()) == {_DOCUMENT_MEMBER, _PARAMETERS_MEMBER, _REFLECTANCE_MEMBER}
    except zipfile.BadZipFile:
        return False


def _open_uncompressed_zip(data: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is a compressed zip")
    return archive


def _parse_document(json_bytes: bytes, limits: Limits) -> _ArchiveDocument:
    limits.enforce_json_limits(json_bytes)
    document = orjson.loads(json_bytes)
    if (version := document["format_version"]) > ARCHIVE_FORMAT_VERSION:
        raise LoamlightError(
            f"The calibration has format {version}, and this Loamlight reads up to {ARCHIVE_FORMAT_VERSION}. "
            "Upgrade Loamlight."
        )
    return _ArchiveDocument.model_validate(document)


def _validate_summary(summary: CalibrationDetail) -> CalibrationDetail:
    """Check the ids and names in `summary`, and return it with `created_at` normalised to UTC."""
    calibration_ids = (summary["id"], summary["extends"] or summary["id"])
    if not all(re.fullmatch(ID_PATTERN, calibration_id) for calibration_id in calibration_ids):
        raise ValueError("its id or `extends` is not a valid calibration id")
    if "\0" in "".join([summary["name"], summary["model"]["name"], summary["model"]["version"]]):
        raise ValueError("its name or model reference contains a NUL character")
    created_at = format_timestamp(to_utc(datetime.fromisoformat(summary["created_at"])))
    return summary | {"created_at": created_at}


def _build_samples(document: _ArchiveDocument, reflectance: Float32Array, limits: Limits) -> list[LabSample]:
    """Build the samples from their entries and `reflectance`, the concatenated values of all scans."""
    grids = [Grid.from_wavelengths(wavelengths_nm) for wavelengths_nm in document.grids_nm]
    if any(len(grid) < 2 or (np.diff(grid.wavelengths_nm) <= 0).any() for grid in grids):
        raise ValueError("a grid in `grids_nm` has fewer than 2 wavelengths or is not strictly increasing")
    limits.enforce("max_bands", max(map(len, grids)))
    samples = []
    offset = 0
    for sample_entry in document.samples:
        scans = []
        for scan_entry in sample_entry.scans:
            grid = grids[scan_entry.grid]
            attributes: dict[str, Any] = {_SCAN_ATTRIBUTE_BY_KEY.get(key, key): value for key, value in scan_entry}
            attributes["grid"] = grid
            values = reflectance[offset : offset + len(grid)]
            offset += len(grid)
            scans.append(Scan(**attributes, values=values, quantity="reflectance", is_quantity_certain=True))
        location = f"In sample {sample_entry.id[:_MAX_SAMPLE_ID_CHARACTERS]} of the calibration"
        for name, value in sample_entry.lab.items():
            check_value_in_range(name, value, location)
        samples.append(LabSample(sample_entry.id, scans, sample_entry.lab, sample_entry.group))
    if reflectance.shape != (offset,):
        raise ValueError(
            f"its spectra do not fit its wavelengths: {_REFLECTANCE_MEMBER} has shape {reflectance.shape}, "
            f"expected ({offset},)"
        )
    return samples


def _check_parameters_match_report(record: CalibrationRecord) -> None:
    sample_count = record.summary["samples"]
    property_count = len(get_fitted_properties(record.summary["report"]))
    # `sample_count` may be lower than the number stored: a refit on upgrade stores every sample, and may exclude some.
    if sample_count > len(record.samples) or not record.parameters.is_consistent(sample_count, property_count):
        raise ValueError("its parameters do not fit its report")
