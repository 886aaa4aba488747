"""Cross-validating the transfer of a calibration to a secondary instrument."""

import numpy as np

from loamlight.calibration.calibrator import LocalCalibrator
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import TransferMetrics, TransferReport, get_fitted_properties
from loamlight.calibration.transfer.standardization import SpectralStandardization, TransferPairs
from loamlight.core.arrays import Float32Array
from loamlight.core.rounding import round_significant
from loamlight.inference.metrics import compute_rms
from loamlight.models.intervals import Z_SCORE_90
from loamlight.models.model import Model
from loamlight.soil.fitted_scale import from_fitted_scale


def evaluate_transfer(
    model: Model, record: CalibrationRecord, pairs: TransferPairs, serials: list[str]
) -> TransferReport:
    """Compare the predictions from the secondary spectra, raw and standardised, with those from the primary spectra.

    `serials` are the secondary instrument's serial numbers, which are copied to the report.
    """
    calibrator = LocalCalibrator(model, record)
    standardized_spectra = _standardize_leave_one_out(pairs)
    primary_values, primary_residuals = calibrator.predict_on_fitted_scale(pairs.primary_spectra)
    raw_values, _ = calibrator.predict_on_fitted_scale(pairs.secondary_spectra)
    standardized_values, standardized_residuals = calibrator.predict_on_fitted_scale(standardized_spectra)

    # The errors are (n_pairs, n_properties).
    is_skewed = record.parameters.is_skewed
    primary_lab_values = from_fitted_scale(primary_values, is_skewed)
    raw_errors = from_fitted_scale(raw_values, is_skewed) - primary_lab_values
    standardized_errors = from_fitted_scale(standardized_values, is_skewed) - primary_lab_values
    fitted_scale_errors = standardized_values - primary_values
    metrics: dict[str, TransferMetrics] = {
        name: {
            "rmse_before": round_significant(compute_rms(raw_errors[:, index])),
            "rmse_after": round_significant(compute_rms(standardized_errors[:, index])),
            "half_width": round_significant(Z_SCORE_90 * compute_rms(fitted_scale_errors[:, index])),
        }
        for index, name in enumerate(get_fitted_properties(record.summary["report"]))
    }
    # Spectral residuals add in quadrature.
    excess_residuals = np.sqrt(np.maximum(standardized_residuals**2 - primary_residuals**2, 0))
    return {
        "serials": serials,
        "sample_ids": pairs.sample_ids,
        "residual": round_significant(compute_rms(excess_residuals)),
        "properties": metrics,
    }


def _standardize_leave_one_out(pairs: TransferPairs) -> Float32Array:
    """Standardise each secondary spectrum with a fit to the pairs of all other ids, giving (n_pairs, n_bands)."""
    sample_ids = np.array(pairs.sample_ids)
    standardized_spectra = []
    for row, sample_id in enumerate(sample_ids):
        is_training_pair = sample_ids != sample_id
        standardization = SpectralStandardization.fit(
            pairs.primary_spectra[is_training_pair], pairs.secondary_spectra[is_training_pair]
        )
        standardized_spectra.append(standardization.transform(pairs.secondary_spectra[row, None]))
    return np.vstack(standardized_spectra)
