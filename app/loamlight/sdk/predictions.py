"""The function `predict`."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from loamlight.core.parallel import map_in_threads
from loamlight.formats.paths import PathArgument
from loamlight.inference.prediction import MAX_CONCURRENT_CHUNKS, iter_sample_chunks
from loamlight.inference.quality_flags import (
    check_white_references,
    collect_white_reference_scans,
    flag_quality_failures,
)
from loamlight.inference.results import SampleResult
from loamlight.sdk.calibrations import Calibration, resolve_predictor_and_record
from loamlight.sdk.models import ModelArgument
from loamlight.sdk.results import Results
from loamlight.sdk.spectra import SpectraArgument, read_input_spectra
from loamlight.sdk.validations import Validation
from loamlight.spectra.samples import compute_scan_digest
from loamlight.spectra.scan import Quantity, Scan
from loamlight.validation.grades import apply_validation_grades, compute_validation_grades


def predict(
    spectra: SpectraArgument,
    model: ModelArgument = None,
    calibration: Calibration | PathArgument | None = None,
    *,
    wavelengths: ArrayLike | None = None,
    ids: Iterable[Any] | None = None,
    quantity: Quantity | None = None,
    splices_nm: Iterable[float] | None = None,
    group_by: str | None = None,
    instrument: str | None = None,
    validations: Iterable[Validation] = (),
) -> Results:
    """Predict soil properties with 90% prediction intervals. The results equal the service's, but are not stored.

    An invalid spectrum or file gives a result with the status `rejected`, and does not affect the other results.

    >>> loamlight.predict("examples/scans", group_by="name")
    <Results of default: ... 3 white reference>

    Args:
        spectra: A DataFrame with one row per spectrum and wavelengths as column labels; an array with one row per
            spectrum; or paths of files, directories, ZIP archives and wildcard patterns, optionally wrapped in `Files`.
        model: A model's name, `name@version`, or the path of a bundle directory. Defaults to the calibration's model,
            or else to `default`.
        calibration: A `Calibration` from `calibrate` or `load_calibration`, or the path of a calibration file.
        wavelengths: The wavelengths of an array's columns, in nm. If omitted, 2151 columns mean 350–2500 nm and 4200
            columns mean 400–2499.5 nm.
        ids: One id per row. Defaults to a DataFrame's index or `sample_id` column, or to an array's row numbers.
        quantity: `reflectance`, `percent`, `absorbance`, `per-10000` or `kubelka-munk`. Detected if omitted.
        splices_nm: The last wavelength of each detector, for spectra whose file does not record it.
        group_by: How to group replicate scans for averaging: `id`, `name`, `folder` or `every:N`.
        instrument: The instrument's name. Defaults to the serial number in each file.
        validations: `Validation` objects from `validate`, oldest first. They raise or lower the grades, as stored
            validations do in the service.

    Raises:
        LoamlightError: If the whole call fails, as with an unknown model. The message gives the cause and the remedy.
    """
    predictor, record = resolve_predictor_and_record(model, calibration)
    input_spectra = read_input_spectra(spectra, wavelengths, ids, quantity, splices_nm)
    calibration_id = record.summary["id"] if record else None
    validation_grades = compute_validation_grades(
        [validation._get_matching_report(predictor.model.reference, calibration_id) for validation in validations]
    )
    samples = input_spectra.group_into_samples(group_by, predictor.model, instrument)
    results: list[SampleResult] = []
    scan_digests: list[list[str]] = []
    white_reference_scans: list[Scan] = []
    for chunk in map_in_threads(predictor, iter_sample_chunks(samples), MAX_CONCURRENT_CHUNKS):
        apply_validation_grades(chunk, validation_grades, predictor)
        for result, scans in chunk:
            results.append(result)
            scan_digests.append(
                [compute_scan_digest(scan.reflectance) for scan in scans if scan.reflectance is not None]
            )
        white_reference_scans.extend(collect_white_reference_scans(chunk))
    flag_quality_failures(results, check_white_references(white_reference_scans))
    return Results(results, scan_digests, predictor, input_spectra.ids)
