"""The preprocessing pipeline from input scans to corrected reflectance on a model's grid."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from loamlight.core.arrays import Float32Array
from loamlight.core.messages import Message, create_message
from loamlight.spectra.coverage import (
    build_missing_bands_error,
    check_range_coverage,
    exclude_wavelength_ranges,
    find_covered_bands,
    mask_zeroed_bands,
)
from loamlight.spectra.grid import MAX_BANDS_PER_10_NM, Grid
from loamlight.spectra.grid_requirements import GridRequirements
from loamlight.spectra.quantity import (
    SpectrumShape,
    compute_spectrum_shapes,
    find_quantity_mismatch,
    infer_quantity,
    to_reflectance,
)
from loamlight.spectra.repair import (
    RepairReport,
    WavelengthRange,
    find_unrecoverable_gaps,
    format_wavelength_ranges,
    repair_bands,
)
from loamlight.spectra.resample import resample_spectra
from loamlight.spectra.scan import Quantity, Scan
from loamlight.spectra.splices import correct_splices, get_default_splices, get_default_splices_in_range

_MAX_CHUNK_SIZE = 128
_MIN_VIS_NIR_NM = 150
_MAX_VIS_NIR_NM = 3000
# Limits on the fraction of missing bands, for a model that accepts a partial range and for one that does not.
_MAX_MISSING_FRACTION_PARTIAL_RANGE = 0.9
_MAX_MISSING_FRACTION_FULL_RANGE = 0.5

SpliceWavelengths = tuple[float, ...] | None
"""A scan's splices in nm. None selects the defaults for its grid."""


@dataclass(slots=True)
class PreparedScan:
    """A scan with the results of its preprocessing."""

    scan: Scan
    quantity: Quantity | None = None
    """The declared or inferred quantity of the original values."""
    reflectance: Float32Array | None = None
    """Reflectance on the scan's own grid, before any correction."""
    resampled_reflectance: Float32Array | None = None
    """Corrected reflectance on the model's grid. If the model accepts a partial range, a missing band is NaN.

    It can be set together with a `bad_values` error, so that a `not_soil` error can still take precedence.
    """
    error: Message | None = None
    notes: list[Message] = field(default_factory=list)

    def to_reflectance_scan(self) -> Scan:
        """Return a copy of the scan in its stored form: converted to reflectance, but not corrected."""
        return replace(
            self.scan,
            values=self.reflectance,
            quantity="reflectance",
            is_quantity_certain=True,
            original_quantity=self.quantity,
            stored_scan_id=None,
        )


def prepare_scans(scans: Sequence[Scan], requirements: GridRequirements) -> list[PreparedScan]:
    """Convert, validate, repair, splice-correct and resample `scans`, and return one result for each, in order.

    An invalid scan gets an `error` and raises no exception. Scans with equal grids and splices are processed in chunks.
    """
    prepared_scans = [PreparedScan(scan, error=scan.error, notes=list(scan.notes)) for scan in scans]
    groups: dict[tuple[Grid, SpliceWavelengths], list[PreparedScan]] = defaultdict(list)
    for scan, prepared_scan in zip(scans, prepared_scans, strict=True):
        if scan.grid is not None and scan.values is not None and not scan.error:
            groups[scan.grid, scan.splices_nm].append(prepared_scan)
    for (grid, splices_nm), group in groups.items():
        for start_index in range(0, len(group), _MAX_CHUNK_SIZE):
            _prepare_chunk(group[start_index : start_index + _MAX_CHUNK_SIZE], grid, splices_nm, requirements)
    return prepared_scans


def _prepare_chunk(
    prepared_scans: list[PreparedScan], grid: Grid, splices_nm: SpliceWavelengths, requirements: GridRequirements
) -> None:
    """Preprocess scans that share `grid` and `splices_nm`, in place."""
    values = np.array([prepared_scan.scan.values for prepared_scan in prepared_scans])
    is_missing = np.isnan(values[:, grid.get_band_slice(requirements.grid.first_nm, requirements.grid.last_nm)])
    required_band_count = is_missing.shape[1]
    missing_band_counts = is_missing.sum(axis=1).tolist() if is_missing.any() else [0] * len(prepared_scans)
    shapes = compute_spectrum_shapes(values, grid)
    for row, prepared_scan in enumerate(prepared_scans):
        prepared_scan.error = _convert_and_validate_scan(
            prepared_scan, values[row], shapes[row], grid, requirements, missing_band_counts[row], required_band_count
        )
    valid_scans = [prepared_scan for prepared_scan in prepared_scans if not prepared_scan.error]
    if not valid_scans:
        return
    if requirements.min_coverage_nm:
        _resample_partial_range(valid_scans, grid, splices_nm, requirements)
    else:
        _resample_full_range(valid_scans, grid, splices_nm, requirements)


def _convert_and_validate_scan(
    prepared_scan: PreparedScan,
    values: Float32Array,
    shape: SpectrumShape,
    grid: Grid,
    requirements: GridRequirements,
    missing_band_count: int,
    required_band_count: int,
) -> Message | None:
    """Set the `quantity` and `reflectance` of `prepared_scan`, and return its first validation error, or None."""
    scan = prepared_scan.scan
    if grid.first_nm < _MIN_VIS_NIR_NM or grid.last_nm > _MAX_VIS_NIR_NM:
        text = f"The bands run {grid}, which is not Vis-NIR in nm; mid-infrared wavenumbers (cm-1) look like this."
        return create_message("not_vis_nir", f"{text} Send a Vis-NIR scan with wavelengths in nm.")
    if grid.is_too_dense:
        text = f"Over {MAX_BANDS_PER_10_NM:,} bands lie within 10 nm, which exceeds any instrument's resolution."
        return create_message("not_vis_nir", f"{text} Check the wavelengths, and their unit.")

    mismatch_text = find_quantity_mismatch(shape, scan.quantity, is_quantity_certain=scan.is_quantity_certain)
    if not mismatch_text:
        quantity = scan.quantity or infer_quantity(shape)
        prepared_scan.quantity = scan.original_quantity or quantity
        prepared_scan.reflectance = to_reflectance(values, quantity)

    max_missing_fraction = (
        _MAX_MISSING_FRACTION_PARTIAL_RANGE if requirements.min_coverage_nm else _MAX_MISSING_FRACTION_FULL_RANGE
    )
    if missing_band_count > required_band_count * max_missing_fraction:
        text = f"{missing_band_count} of the {required_band_count} bands that the model needs are missing."
        return create_message("bad_values", f"{text} Check the export, or scan again.")
    if mismatch_text:
        return create_message("not_reflectance", mismatch_text)
    if coverage_error := check_range_coverage(grid, requirements):
        return coverage_error
    if prepared_scan.quantity is not None:
        return None

    # Report a gap first: declaring the quantity would not make such a scan valid for a full-range model.
    if not requirements.min_coverage_nm and (gaps_nm := find_unrecoverable_gaps(values, grid, requirements.grid)):
        return build_missing_bands_error(gaps_nm)
    text = "Without the visible range or a clear absorption band, reflectance cannot be distinguished from absorbance."
    return create_message("not_reflectance", f"{text} State the `quantity`.")


def _resample_full_range(
    scans: list[PreparedScan], grid: Grid, splices_nm: SpliceWavelengths, requirements: GridRequirements
) -> None:
    """Repair, splice-correct and resample `scans` in place, for a model that requires every band."""
    if splices_nm is None:
        splices_nm = get_default_splices(grid)
    spectra, repair_reports = repair_bands(np.array([scan.reflectance for scan in scans]), grid, requirements.grid)
    spectra = correct_splices(spectra, grid, splices_nm, [scan.notes for scan in scans])
    for scan, spectrum in zip(scans, resample_spectra(spectra, grid, requirements.grid), strict=True):
        scan.resampled_reflectance = spectrum
    for row, report in repair_reports.items():
        if report.unrecoverable_ranges_nm:
            scans[row].error = build_missing_bands_error(report.unrecoverable_ranges_nm)
        else:
            scans[row].notes += _build_repair_notes(report.interpolated_ranges_nm)


def _resample_partial_range(
    scans: list[PreparedScan], grid: Grid, splices_nm: SpliceWavelengths, requirements: GridRequirements
) -> None:
    """Repair, splice-correct and resample `scans` in place, for a model that accepts NaN for missing bands."""
    covered_grid, covered_slice = find_covered_bands(grid, requirements)
    if splices_nm is None:
        splices_nm = get_default_splices_in_range(grid, covered_grid)
    spectra = mask_zeroed_bands(np.array([scan.reflectance for scan in scans]))
    spectra, repair_reports = repair_bands(spectra, grid, covered_grid)
    spectra = correct_splices(spectra, grid, splices_nm, [scan.notes for scan in scans])
    resampled_spectra = np.full((len(scans), len(requirements.grid)), np.nan, np.float32)
    resampled_spectra[:, covered_slice] = resample_spectra(spectra, grid, covered_grid)

    is_calibration_band_missing = False
    if requirements.calibration_ranges_nm:
        resampled_spectra[:, ~requirements.required_bands] = np.nan
        # The scans share a grid, so the first row represents all of them.
        is_calibration_band_missing = bool(np.isnan(resampled_spectra[0, requirements.required_bands]).any())
    for scan, spectrum in zip(scans, resampled_spectra, strict=True):
        scan.resampled_reflectance = spectrum

    affected_rows = range(len(scans)) if is_calibration_band_missing else repair_reports.keys()
    for row in affected_rows:
        scan = scans[row]
        report = repair_reports.get(row, RepairReport())
        scan.notes += _build_repair_notes(report.repaired_ranges_nm)
        if report.unrecoverable_ranges_nm or is_calibration_band_missing:
            scan.error, notes = exclude_wavelength_ranges(
                resampled_spectra[row], report.unrecoverable_ranges_nm, requirements
            )
            scan.notes += notes


def _build_repair_notes(repaired_ranges_nm: list[WavelengthRange]) -> list[Message]:
    if not repaired_ranges_nm:
        return []
    repaired_ranges = format_wavelength_ranges(repaired_ranges_nm)
    text = f"Missing values or spikes at {repaired_ranges} were interpolated from the neighbouring bands."
    return [create_message("bands_repaired", text)]
