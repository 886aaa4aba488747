"""The verdict and the report for one property, from its cross-validated predictions."""

import numpy as np

from loamlight.calibration.report import CalibrationVerdict, PropertyCalibrationReport
from loamlight.core.arrays import Float64Array, IndexArray
from loamlight.core.rounding import round_significant
from loamlight.inference.metrics import compute_rms
from loamlight.lab.results import LabProperty

# The limit on calibrated RMSE / site-mean RMSE. An uninformative fit can be slightly under 1 by chance.
_MAX_INFORMATIVE_RMSE_RATIO = 0.95


def determine_verdict(
    calibrated_rmse: float, model_rmse: float | None, site_mean_rmse: float
) -> tuple[CalibrationVerdict, str]:
    """Return a property's verdict and its explanation. `model_rmse` is None if the model does not predict it."""
    is_informative = calibrated_rmse < _MAX_INFORMATIVE_RMSE_RATIO * site_mean_rmse
    if model_rmse is None:
        if is_informative:
            return "added", "The model lacks this property. The fit to these samples has a lower error than their mean."
        return (
            "not_offered",
            "The model lacks this property, and the fit to these samples is not clearly better than their mean.",
        )
    if model_rmse <= calibrated_rmse:
        return (
            "model_kept",
            "Calibrating does not help, so the model's values are kept, with intervals from the local errors.",
        )
    if is_informative:
        return "calibrated", "Calibrating lowers the error."
    return "calibrated", "Calibrating lowers the error, but not clearly below that of predicting the site's mean."


def create_empty_property_report(
    lab_property: LabProperty, sample_count: int, explanation: str
) -> PropertyCalibrationReport:
    """Create a report with the verdict `not_offered` and no cross-validation results."""
    return {
        "verdict": "not_offered",
        "text": explanation,
        "unit": lab_property.unit,
        "method": lab_property.method,
        "samples": sample_count,
        "rmse_before": None,
        "rmse_after": None,
        "rmse_site_mean": None,
        "grade": None,
        "suspects": [],
        "points": [],
    }


def add_cross_validation_results(
    report: PropertyCalibrationReport,
    sample_ids: list[str],
    groups: IndexArray,
    lab_values: Float64Array,
    model_predictions: Float64Array | None,
    loo_predictions: Float64Array,
    outlier_indices: set[int],
) -> None:
    """Fill in the RMSEs, `suspects` and `points` of `report`. Arrays are (n_samples,), with values in lab units."""
    if model_predictions is not None:
        report["rmse_before"] = round_significant(compute_rms(lab_values - model_predictions))
    report["rmse_after"] = round_significant(compute_rms(lab_values - loo_predictions))
    report["rmse_site_mean"] = round_significant(compute_site_mean_rmse(lab_values, groups))
    report["suspects"] = [sample_ids[index] for index in sorted(outlier_indices)]
    report["points"] = [
        {
            "sample_id": sample_id,
            "lab": round_significant(lab_values[index]),
            "before": None if model_predictions is None else round_significant(model_predictions[index]),
            "after": round_significant(loo_predictions[index]),
            "suspect": index in outlier_indices,
        }
        for index, sample_id in enumerate(sample_ids)
    ]


def compute_site_mean_rmse(values: Float64Array, groups: IndexArray) -> float:
    """Compute the leave-one-group-out RMSE of the baseline that predicts the mean. Both arrays are (n_samples,)."""
    group_sums = np.bincount(groups, values)[groups]
    group_sizes = np.bincount(groups)[groups]
    out_of_group_means = (values.sum() - group_sums) / (len(values) - group_sizes)
    return compute_rms(values - out_of_group_means)
