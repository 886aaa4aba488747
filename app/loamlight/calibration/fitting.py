"""Fitting and cross-validating a calibration's regression, one property at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loamlight.calibration.common_range import check_samples_on_common_range
from loamlight.calibration.cross_validation import (
    add_cross_validation_results,
    compute_site_mean_rmse,
    create_empty_property_report,
    determine_verdict,
)
from loamlight.calibration.derived_properties import select_derived_properties
from loamlight.calibration.parameters import CalibrationParameters
from loamlight.calibration.regression.gaussian_process import GaussianProcessFit, fit_gaussian_process
from loamlight.calibration.regression.kernel_regression import (
    MAX_KERNEL_REGRESSION_SAMPLES,
    compute_blend_weight,
    compute_relevance_weights,
    predict_leave_one_group_out,
)
from loamlight.calibration.regression.kernels import KernelSet
from loamlight.calibration.report import (
    CalibrationReport,
    PropertyCalibrationReport,
    clamp_unvalidated_grade,
    get_fitted_properties,
)
from loamlight.calibration.training_set import CalibrationTrainingSet
from loamlight.core.arrays import Float64Array, IndexArray
from loamlight.core.errors import LimitExceededError, LoamlightError
from loamlight.inference.input_validation import ScanStandardizer
from loamlight.inference.metrics import compute_rms
from loamlight.lab.results import ExcludedSample, LabProperty, LabSample
from loamlight.models.intervals import NOMINAL_COVERAGE, Z_SCORE_90
from loamlight.models.manifest import get_grade_for_r2
from loamlight.models.model import Model
from loamlight.soil.fitted_scale import from_fitted_scale, to_fitted_scale
from loamlight.soil.properties import infer_property_scale

MIN_CALIBRATION_SAMPLES = 8
MAX_CALIBRATION_SAMPLES = 3000

_MIN_GROUP_COUNT = 4
# Values with a smaller range count as constant.
_MIN_VALUE_RANGE = 1e-9

# An outlier's novelty-scaled residual exceeds this many robust standard deviations.
_OUTLIER_Z_SCORE = 4
# Its unscaled residual also exceeds this fraction of the target's standard deviation.
_MIN_OUTLIER_RESIDUAL_FRACTION = 0.5
# σ = 1.4826 × the median absolute deviation, for a normal distribution.
_MAD_TO_STD = 1.4826
_MAX_SAMPLES_FOR_OUTLIER_REFIT = 100
_MAX_OUTLIER_REFIT_COUNT = 2

_PropertyParameters = dict[str, NDArray[Any]]
"""One property's slice of the per-property fields of `CalibrationParameters`, by field name."""


@dataclass
class CalibrationFit:
    """The result of `fit_calibration`."""

    parameters: CalibrationParameters
    report: CalibrationReport
    samples: list[LabSample]
    """The samples that were used, each with its accepted scans converted to reflectance."""


def fit_calibration(
    model: Model, samples: list[LabSample], properties: dict[str, LabProperty], standardize_scans: ScanStandardizer
) -> CalibrationFit:
    """Fit each of `properties` to `samples`. Rejected samples are listed in the report's `left_out`.

    Raises LoamlightError if the number of samples is outside the limits, or if no property can be fitted.
    """
    if len(samples) > MAX_CALIBRATION_SAMPLES:
        raise LimitExceededError(
            f"A calibration takes up to {MAX_CALIBRATION_SAMPLES:,} samples, not {len(samples):,}. "
            "Train a model instead."
        )
    checked_samples, accepted_samples, common_ranges_nm = check_samples_on_common_range(
        model, [sample.scans for sample in samples], standardize_scans
    )
    disagreements: dict[int, ExcludedSample] = {
        index: {"sample_id": samples[index].id, "reason": message["text"]}
        for index, checked_sample in enumerate(checked_samples)
        for message in checked_sample.messages
        if message["code"] == "scans_disagree"
    }
    if disagreements:
        # Start again without the samples whose replicate scans disagree, so that they do not affect the common range.
        consistent_samples = [sample for index, sample in enumerate(samples) if index not in disagreements]
        fit = fit_calibration(model, consistent_samples, properties, standardize_scans)
        fit.report["left_out"] += disagreements.values()
        return fit

    training_samples: list[LabSample] = []
    excluded_samples: list[ExcludedSample] = []
    for sample, checked_sample in zip(samples, checked_samples, strict=True):
        if checked_sample.accepted_scans:
            scans = [scan.to_reflectance_scan() for scan in checked_sample.accepted_scans]
            training_samples.append(replace(sample, scans=scans))
        else:
            excluded_samples.append({"sample_id": sample.id, "reason": checked_sample.messages[0]["text"]})
    if not accepted_samples or len(training_samples) < MIN_CALIBRATION_SAMPLES:
        raise _build_too_few_samples_error(len(training_samples), excluded_samples)

    training_set = CalibrationTrainingSet(model, accepted_samples, training_samples, properties)
    property_reports, parameters = _fit_properties(training_set, properties)
    report = _build_report(training_set, property_reports, excluded_samples)
    if common_ranges_nm:
        report["ranges_nm"] = [list(wavelength_range) for wavelength_range in common_ranges_nm]
    return CalibrationFit(parameters, report, training_samples)


def _build_too_few_samples_error(sample_count: int, excluded_samples: list[ExcludedSample]) -> LoamlightError:
    message = (
        f"A calibration needs at least {MIN_CALIBRATION_SAMPLES} samples with a usable scan and lab values, and about "
        f"25 to work well. There are {sample_count}."
    )
    if excluded_samples:
        message += f" Sample {excluded_samples[0]['sample_id']} was rejected: {excluded_samples[0]['reason']}"
    return LoamlightError(message)


def _build_report(
    training_set: CalibrationTrainingSet,
    property_reports: dict[str, PropertyCalibrationReport],
    excluded_samples: list[ExcludedSample],
) -> CalibrationReport:
    report: CalibrationReport = {
        "properties": property_reports,
        "instrument_serials": [],
        "columns": [],
        "left_out": excluded_samples,
        "notes": [],
    }
    corrected_names = [name for name, entry in property_reports.items() if entry["verdict"] in ("calibrated", "added")]
    report["followers"] = select_derived_properties(
        training_set.model.methods, get_fitted_properties(report), corrected_names
    )
    if grouped_ids := training_set.list_grouped_sample_ids():
        report["groups"] = grouped_ids
        report["notes"].append(
            f"{sum(map(len, grouped_ids))} samples share an id or a group, or are near-duplicates, such as "
            f"{' and '.join(grouped_ids[0][:2])}. Cross-validation left them out together, so the errors are those of "
            f"{training_set.group_indices.max() + 1} independent soils or groups."
        )
    return report


def _fit_properties(
    training_set: CalibrationTrainingSet, properties: dict[str, LabProperty]
) -> tuple[dict[str, PropertyCalibrationReport], CalibrationParameters]:
    """Return every property's report, and the parameters of the fitted properties stacked along a last axis."""
    reports = {}
    parameter_sets = []
    for name, lab_property in properties.items():
        reports[name], property_parameters = _fit_property(training_set, name, lab_property)
        if property_parameters:
            parameter_sets.append(property_parameters)
    if not parameter_sets:
        explanations = " ".join(f"{name}: {report['text']}" for name, report in reports.items())
        raise LoamlightError(f"Nothing could be calibrated. {explanations}")
    stacked_parameters = {
        field_name: np.stack([parameter_set[field_name] for parameter_set in parameter_sets], axis=-1)
        for field_name in parameter_sets[0]
    }
    return reports, CalibrationParameters(
        feature_mean=training_set.scaler.mean,
        feature_scale=training_set.scaler.scale,
        block_end_indices=training_set.scaler.block_end_indices,
        shape_features=training_set.shape_features,
        group_indices=training_set.group_indices,
        training_features=training_set.features if "training_targets" in stacked_parameters else None,
        **stacked_parameters,
    )


def _fit_property(
    training_set: CalibrationTrainingSet, name: str, lab_property: LabProperty
) -> tuple[PropertyCalibrationReport, _PropertyParameters | None]:
    """Fit the property `name`. Return its report and its parameters, which are None for the verdict `not_offered`."""
    all_lab_values = training_set.lab_values[name]
    rows = np.flatnonzero(~np.isnan(all_lab_values))
    lab_values, groups = all_lab_values[rows], training_set.group_indices[rows]
    if reason := _describe_insufficient_data(lab_values, groups):
        return create_empty_property_report(lab_property, len(rows), reason), None

    lower_bound, is_skewed = infer_property_scale(name, lab_values)
    target = to_fitted_scale(lab_values, is_skewed)
    prior_weights = training_set.compute_prior_weights(name, is_skewed=is_skewed)
    prior_mean = training_set.model_outputs[rows] @ prior_weights
    kernels = training_set.kernels if len(rows) == len(all_lab_values) else training_set.kernels.select_samples(rows)
    gp_fit = fit_gaussian_process(kernels, prior_mean, target, groups)
    loo_predictions, kernel_regression_parameters = _blend_kernel_regression(
        training_set, rows, to_fitted_scale(all_lab_values, is_skewed), gp_fit.loo_predictions
    )

    # The verdict compares errors on the fitted scale, so that one extreme value, such as a peat's, does not dominate.
    residuals = target - loo_predictions
    model_predictions = model_residuals = model_rmse = None
    if name in training_set.uncalibrated_predictions:
        model_predictions = training_set.uncalibrated_predictions[name][rows]
        model_residuals = target - to_fitted_scale(model_predictions, is_skewed)
        model_rmse = compute_rms(model_residuals)
    verdict, explanation = determine_verdict(compute_rms(residuals), model_rmse, compute_site_mean_rmse(target, groups))
    report = create_empty_property_report(lab_property, len(rows), explanation)
    report["verdict"] = verdict
    novelty_scores = training_set.novelty_scores[rows]
    outliers = _find_outliers(kernels, prior_mean, target, groups, target - gp_fit.loo_predictions, novelty_scores)
    sample_ids = [training_set.sample_ids[row] for row in rows]
    loo_lab_values = from_fitted_scale(loo_predictions, is_skewed).clip(min=lower_bound)
    add_cross_validation_results(report, sample_ids, groups, lab_values, model_predictions, loo_lab_values, outliers)
    if verdict == "not_offered":
        return report, None

    if verdict == "model_kept" and model_residuals is not None:
        residuals = model_residuals
    r2 = 1 - compute_rms(residuals) ** 2 / float(target.var())
    report["grade"] = clamp_unvalidated_grade(get_grade_for_r2(r2))
    model_margins = [spec.unfamiliar_margin for spec in training_set.model.manifest.properties.values()]
    return report, {
        **_compute_prediction_coefficients(training_set, rows, gp_fit, prior_weights),
        **kernel_regression_parameters,
        "is_skewed": np.array(is_skewed),
        "lower_bound": np.array(lower_bound),
        "half_width": np.array(_compute_half_width(residuals / novelty_scores, len(set(groups)))),
        "out_of_domain_margin": np.maximum(Z_SCORE_90 * target.std(), prior_weights @ model_margins),
    }


def _describe_insufficient_data(lab_values: Float64Array, groups: IndexArray) -> str | None:
    """Return why a property with `lab_values` cannot be fitted, or None if it can."""
    if len(lab_values) < MIN_CALIBRATION_SAMPLES:
        return f"It has {len(lab_values)} lab values, and at least {MIN_CALIBRATION_SAMPLES} are needed."
    if np.ptp(lab_values) < _MIN_VALUE_RANGE:
        return f"Every lab value is {lab_values[0]:g}, so there is no variation to fit."
    if (group_count := len(set(groups))) < _MIN_GROUP_COUNT:
        return (
            f"Its samples are of only {group_count} independent soils or groups, and at least {_MIN_GROUP_COUNT} are "
            "needed."
        )
    return None


def _blend_kernel_regression(
    training_set: CalibrationTrainingSet, rows: IndexArray, all_targets: Float64Array, gp_loo_predictions: Float64Array
) -> tuple[Float64Array, _PropertyParameters]:
    """Return the blended leave-one-group-out predictions, (n_rows,), and the kernel regression's parameters.

    `all_targets` is (n_samples,) on the fitted scale, and NaN except at `rows`. With more than
    `MAX_KERNEL_REGRESSION_SAMPLES` samples, the predictions are the Gaussian process's and there are no parameters.
    """
    if len(all_targets) > MAX_KERNEL_REGRESSION_SAMPLES:
        return gp_loo_predictions, {}
    features, target, groups = training_set.features[rows], all_targets[rows], training_set.group_indices[rows]
    blend_weight = compute_blend_weight(len(set(groups)))
    kernel_loo_predictions = predict_leave_one_group_out(features, target, groups)
    return gp_loo_predictions + blend_weight * (kernel_loo_predictions - gp_loo_predictions), {
        "relevance_weights": compute_relevance_weights(features, target),
        "training_targets": all_targets,
        "blend_weight": np.array(blend_weight),
    }


def _compute_prediction_coefficients(
    training_set: CalibrationTrainingSet, rows: IndexArray, gp_fit: GaussianProcessFit, prior_weights: Float64Array
) -> _PropertyParameters:
    """Rewrite the posterior mean as ŷ(x) = b + x · w + Σᵢ k(x, xᵢ) αᵢ, where k is the Matérn kernel.

    The linear kernels and the prior mean are folded into the primal weights w, (n_features,). α is (n_samples,), and
    0 except at `rows`, the samples with a lab value.
    """
    dual_coefficients = np.zeros((len(training_set.kernels), len(training_set.sample_ids)))
    dual_coefficients[:, rows] = gp_fit.dual_coefficients
    *linear_duals, matern_duals = dual_coefficients
    # For the linear kernel on block Xₖ, the primal weights are wₖ = Xₖᵀ αₖ.
    linear_coefficients = np.concatenate(
        [duals @ block for duals, block in zip(linear_duals, training_set.feature_blocks, strict=True)]
    )
    # The prior mean is linear in the model's outputs, which are the first block: output = mean + scale × feature.
    output_columns = slice(len(prior_weights))
    output_coefficients = gp_fit.prior_mean_slope * prior_weights
    linear_coefficients[output_columns] += output_coefficients * training_set.scaler.scale[output_columns]
    intercept = np.array(gp_fit.intercept + output_coefficients @ training_set.scaler.mean[output_columns])
    return {"linear_coefficients": linear_coefficients, "dual_coefficients": matern_duals, "intercept": intercept}


def _find_outliers(
    kernels: KernelSet,
    prior_mean: Float64Array,
    target: Float64Array,
    groups: IndexArray,
    loo_residuals: Float64Array,
    novelty_scores: Float64Array,
) -> set[int]:
    """Return the indices of the lab values with outlying leave-one-group-out residuals. Arrays are (n_samples,).

    One wrong value also inflates its neighbours' residuals (swamping). So if a small training set has several
    candidates, the largest is removed and the process refitted, up to `_MAX_OUTLIER_REFIT_COUNT` times.
    """
    rows = np.arange(len(target))
    removed_rows: set[int] = set()
    while True:
        scaled_residuals = np.abs(loo_residuals) / novelty_scores[rows]
        is_extreme = scaled_residuals > _OUTLIER_Z_SCORE * _MAD_TO_STD * np.median(scaled_residuals)
        is_outlier = is_extreme & (np.abs(loo_residuals) > _MIN_OUTLIER_RESIDUAL_FRACTION * target[rows].std())
        can_refit = len(target) <= _MAX_SAMPLES_FOR_OUTLIER_REFIT and len(removed_rows) < _MAX_OUTLIER_REFIT_COUNT
        if is_outlier.sum() <= 1 or not can_refit:
            return removed_rows | set(rows[is_outlier].tolist())
        largest_outlier_index = int((scaled_residuals * is_outlier).argmax())
        removed_rows.add(int(rows[largest_outlier_index]))
        rows = np.delete(rows, largest_outlier_index)
        if np.ptp(target[rows]) < _MIN_VALUE_RANGE:
            return removed_rows
        gp_fit = fit_gaussian_process(kernels.select_samples(rows), prior_mean[rows], target[rows], groups[rows])
        loo_residuals = target[rows] - gp_fit.loo_predictions


def _compute_half_width(residuals: Float64Array, group_count: int) -> float:
    """Compute the half-width of the 90% prediction interval from cross-validated `residuals`, (n_samples,).

    It is the mean of Student's t half-width, which is stable with few samples, and the conformal half-width, which is
    distribution-free.
    """
    # The first-order Cornish–Fisher expansion for n degrees of freedom: t ≈ z + (z³ + z) / (4n).
    t_quantile = Z_SCORE_90 + (Z_SCORE_90**3 + Z_SCORE_90) / (4 * group_count)
    # The (1 − α)(n + 1) / n quantile of the absolute residuals.
    conformal_level = min(1, NOMINAL_COVERAGE * (group_count + 1) / group_count)
    conformal_half_width = np.quantile(np.abs(residuals), conformal_level, method="interpolated_inverted_cdf")
    return float(t_quantile * compute_rms(residuals) + conformal_half_width) / 2
