"""Spectral standardisation: mapping a secondary instrument's spectra to the primary's, from samples scanned on both."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from loamlight.core.arrays import Float32Array, Float64Array
from loamlight.inference.input_validation import ScanStandardizer
from loamlight.lab.results import LabSample
from loamlight.models.model import Model
from loamlight.spectra.preprocessing import PreparedScan, prepare_scans
from loamlight.spectra.replicates import exclude_outlier_replicates
from loamlight.spectra.scan import Scan
from loamlight.spectra.white_reference import is_white_reference_spectrum

# Bounds log R and 1 / R in dark bands.
_MIN_REFLECTANCE = 0.01
# The ridge penalty, relative to the diagonal of XᵀX.
_RIDGE_PENALTY = 1e-3
# Keeps the system nonsingular if a regressor is constant.
_RIDGE_EPSILON = 1e-9


@dataclass(frozen=True)
class SpectralStandardization:
    """The model log R₁ = log R₂ + a(λ) + s · d(log R₂)/dλ + c / R₂ of primary reflectance R₁ given secondary R₂.

    a(λ) is the log ratio of the instruments' responses, s their wavelength shift, and c their stray-light difference.
    """

    offset: Float64Array
    """(n_bands,): a(λ)."""
    coefficients: Float64Array
    """(2,): s, in bands, and c."""

    @classmethod
    def fit(cls, primary_spectra: Float32Array, secondary_spectra: Float32Array) -> Self:
        """Fit s and c by ridge regression, and a(λ) as the mean residual.

        Both arrays are (n_pairs, n_bands), with NaN for a missing band. a(λ) is interpolated where any spectrum is NaN.
        """
        is_common_band = ~(np.isnan(primary_spectra) | np.isnan(secondary_spectra)).any(axis=0)
        log_ratios = _compute_log_reflectance(primary_spectra) - _compute_log_reflectance(secondary_spectra)
        regressors = _compute_regressors(secondary_spectra)

        # (3, n_pairs, n_common_bands): the response and the two regressors. Centring over the pairs eliminates a(λ).
        variables = np.concatenate([log_ratios[None], regressors])[..., is_common_band]
        variables -= variables.mean(axis=1, keepdims=True)
        # Repacking a sample changes its baseline offset and slope regardless of the instrument, so project those out.
        baseline_basis = np.linalg.qr(np.vander(np.flatnonzero(is_common_band).astype(float), 2)).Q
        detrended_variables = variables - variables @ baseline_basis @ baseline_basis.T
        response, *design_columns = detrended_variables.reshape(len(variables), -1)

        # (s, c) = (XᵀX + penalty · diag(XᵀX))⁻¹ Xᵀy
        design_transpose = np.array(design_columns)
        gram_matrix = design_transpose @ np.array(design_columns).T
        penalty_matrix = _RIDGE_PENALTY * np.diag(gram_matrix.diagonal() + _RIDGE_EPSILON)
        coefficients = np.linalg.solve(gram_matrix + penalty_matrix, design_transpose @ response)

        offset = (log_ratios - np.tensordot(coefficients, regressors, 1)).mean(axis=0)
        band_indices = np.arange(primary_spectra.shape[1])
        return cls(np.interp(band_indices, band_indices[is_common_band], offset[is_common_band]), coefficients)

    def transform(self, secondary_spectra: Float32Array) -> Float32Array:
        """Map `secondary_spectra`, (n_spectra, n_bands), to the primary instrument."""
        regression_term = np.tensordot(self.coefficients, _compute_regressors(secondary_spectra), 1)
        return np.exp(_compute_log_reflectance(secondary_spectra) + self.offset + regression_term).astype(np.float32)


def _compute_log_reflectance(reflectance: Float32Array) -> Float64Array:
    return np.log(np.maximum(reflectance, _MIN_REFLECTANCE, dtype=np.float64))


def _compute_regressors(reflectance: Float32Array) -> Float64Array:
    """Compute d(log R)/dλ and 1 / R, as (2, n_spectra, n_bands)."""
    log_reflectance = _compute_log_reflectance(reflectance)
    differences = np.diff(log_reflectance, prepend=np.nan, append=np.nan)
    backward_differences, forward_differences = differences[:, :-1], differences[:, 1:]
    # The central difference. fmin and fmax ignore NaN, so it becomes one-sided at an edge or beside a missing band.
    difference_sums = np.fmin(backward_differences, forward_differences) + np.fmax(
        backward_differences, forward_differences
    )
    return np.array([np.nan_to_num(difference_sums) / 2, np.exp(-log_reflectance)])


class TransferPairs(NamedTuple):
    """The samples that were scanned on both instruments. The spectra are (n_pairs, n_bands), on the model's grid."""

    sample_ids: list[str]
    primary_spectra: Float32Array
    secondary_spectra: Float32Array


def prepare_valid_scans(model: Model, sample: LabSample) -> list[PreparedScan]:
    """Preprocess the scans of `sample`, and drop invalid scans, outlier replicates and white references.

    The model's non-soil check is skipped, because a secondary instrument's scans may pass it only once standardised.
    """
    scans = prepare_scans(sample.scans, model.grid_requirements)
    exclude_outlier_replicates(scans, model.grid_requirements)
    return [
        scan
        for scan in scans
        if scan.resampled_reflectance is not None
        and not scan.error
        and not is_white_reference_spectrum(scan.resampled_reflectance, model.grid)
    ]


def build_transfer_pairs(
    model: Model, primary_samples: Sequence[LabSample], rescans: Sequence[LabSample]
) -> dict[str, TransferPairs]:
    """Pair each rescan with the primary sample of the same id, and return the pairs by secondary instrument.

    Replicate scans are averaged. A pair is skipped unless both samples have a valid scan.
    """
    primary_samples_by_id = {sample.id: sample for sample in primary_samples}
    rows_by_instrument = defaultdict(list)
    for rescan in rescans:
        if rescan.id not in primary_samples_by_id:
            continue
        primary_scans = prepare_valid_scans(model, primary_samples_by_id[rescan.id])
        secondary_scans = prepare_valid_scans(model, rescan)
        if primary_scans and secondary_scans:
            row = (rescan.id, _average_scans(primary_scans), _average_scans(secondary_scans))
            rows_by_instrument[rescan.scans[0].instrument or ""].append(row)
    pairs_by_instrument = {}
    for instrument, rows in rows_by_instrument.items():
        sample_ids, primary_spectra, secondary_spectra = zip(*rows, strict=True)
        pairs_by_instrument[instrument] = TransferPairs(
            list(sample_ids), np.array(primary_spectra), np.array(secondary_spectra)
        )
    return pairs_by_instrument


def _average_scans(scans: list[PreparedScan]) -> Float32Array:
    return np.array([scan.resampled_reflectance for scan in scans]).mean(axis=0)


def build_standardizer(
    model: Model, pairs_by_instrument: dict[str, TransferPairs], resolve_route: Callable[[Scan], str | None]
) -> ScanStandardizer:
    """Fit a standardisation for each instrument, and return a function that applies them to scans in place.

    `resolve_route` returns a scan's key in `pairs_by_instrument`. Scans from other instruments, invalid scans and white
    references are left unchanged.
    """
    standardizations = {
        instrument: SpectralStandardization.fit(pairs.primary_spectra, pairs.secondary_spectra)
        for instrument, pairs in pairs_by_instrument.items()
    }

    def standardize_scans(scans: list[PreparedScan]) -> None:
        if not standardizations:
            return
        for scan in scans:
            standardization = standardizations.get(resolve_route(scan.scan) or "")
            if (
                standardization
                and scan.resampled_reflectance is not None
                and not scan.error
                and not is_white_reference_spectrum(scan.resampled_reflectance, model.grid)
            ):
                scan.resampled_reflectance = standardization.transform(scan.resampled_reflectance[None])[0]

    return standardize_scans
