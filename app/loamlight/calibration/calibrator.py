"""Applying a fitted calibration to a model's estimates."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from loamlight.calibration.applicability_domain import CalibrationApplicabilityDomain
from loamlight.calibration.derived_properties import estimate_derived_property, select_derived_properties
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.regression.features import BlockScaler, compute_feature_blocks
from loamlight.calibration.regression.kernel_regression import predict_nadaraya_watson
from loamlight.calibration.regression.kernels import ShapeKernels
from loamlight.calibration.report import get_fitted_properties, get_wavelength_ranges
from loamlight.calibration.transfer.routing import InstrumentRouter
from loamlight.calibration.transfer.standardization import build_standardizer, build_transfer_pairs
from loamlight.core.arrays import BoolArray, Float32Array, Float64Array
from loamlight.core.errors import ConflictError
from loamlight.inference.estimates import EstimateTable, PropertyColumn, add_organic_matter, build_estimate_table
from loamlight.inference.input_validation import AcceptedSamples, check_input_samples
from loamlight.models.intervals import EstimateArray
from loamlight.models.model import Model
from loamlight.soil.fitted_scale import from_fitted_scale, to_fitted_scale
from loamlight.soil.organic_matter import (
    COUNTERPARTS,
    ORGANIC_MATTER,
    convert_to_counterpart,
    describe_derived_method,
    find_derivable_source,
)
from loamlight.soil.properties import PROPERTIES, TEXTURE_FRACTIONS
from loamlight.soil.texture import normalize_texture
from loamlight.spectra.preprocessing import PreparedScan

# The second-derivative features need three bands.
_MIN_BAND_COUNT = 3
# The moisture and roughness thresholds come from an evenly spaced subsample of the training samples.
_MAX_DOMAIN_SUBSAMPLE_SIZE = 200
_TEXTURE_TOTAL_PERCENT = 100
# Avoids 0 / 0 when every uncalibrated texture fraction is 0.
_TEXTURE_EPSILON = 1e-6


class LocalCalibrator:
    """Replaces a model's estimates with those of a fitted calibration.

    In array shapes, n_properties counts the fitted properties, in the order of `get_fitted_properties`. A fitted
    property is corrected unless its verdict is `model_kept`, which keeps the model's value with a local interval.
    """

    def __init__(self, model: Model, record: CalibrationRecord) -> None:
        """Prepare `record` for prediction.

        Raises ConflictError if it does not match the outputs and bands of `model`, as in an edited `.cal` file.
        """
        parameters = record.parameters
        report = record.summary["report"]
        self.calibration_id = record.summary["id"]
        self.model_reference = record.summary["model"]
        self.wavelength_ranges = get_wavelength_ranges(report)
        self.instrument_router = InstrumentRouter(report)
        self._model = model
        self._parameters = parameters
        self._required_bands = replace(
            model.grid_requirements, calibration_ranges_nm=self.wavelength_ranges
        ).required_bands
        self._property_reports = get_fitted_properties(report)
        self._corrected_names = {
            name for name, entry in self._property_reports.items() if entry["verdict"] != "model_kept"
        }
        self._source_by_derived_name = report.get("followers", {})
        self._should_withhold_contradicted = record.should_withhold_contradicted
        self._transfers = report.get("transfers", {})

        primary_samples = [
            sample for sample in record.training_samples if sample.scans[0].instrument not in self._transfers
        ]
        pairs_by_instrument = build_transfer_pairs(model, primary_samples, record.transfer_rescans)
        self._standardizer = build_standardizer(model, pairs_by_instrument, self.instrument_router.resolve_route)
        accepted_subsample = None
        if self._is_compatible_with(model, pairs_by_instrument):
            stride = len(primary_samples) // _MAX_DOMAIN_SUBSAMPLE_SIZE + 1
            subsample = [sample.scans for sample in primary_samples[::stride]]
            _, accepted_subsample = check_input_samples(model, subsample, self.wavelength_ranges)
        if not accepted_subsample:
            raise ConflictError(f"The calibration's parameters do not fit {model.name}@{model.version}. Refit it.")

        self._scaler = BlockScaler(parameters.feature_mean, parameters.feature_scale, parameters.block_end_indices)
        self._shape_kernels = ShapeKernels(parameters.shape_features)
        gram_matrices = self._shape_kernels.compute_matrices(parameters.shape_features)
        self._applicability_domain = CalibrationApplicabilityDomain(
            report, gram_matrices, parameters.group_indices, accepted_subsample.outputs, parameters.is_skewed
        )
        self._upper_bound = np.array(
            [PROPERTIES[name].maximum if name in PROPERTIES else np.inf for name in self._property_reports]
        )
        self.units = {name: entry["unit"] for name, entry in self._property_reports.items()}
        # If only one of organic carbon and organic matter is fitted, the other is derived from it.
        self._organic_source = find_derivable_source(self._property_reports)

    @cached_property
    def methods(self) -> dict[str, str]:
        """The lab method of each predicted property."""
        methods = self._model.methods | {
            name: entry["method"] for name, entry in self._property_reports.items() if name in self._corrected_names
        }
        if (source := self._organic_source) and source in self._corrected_names:
            methods[COUNTERPARTS[source]] = describe_derived_method(source, methods[source])
        return methods | {
            name: f"Derived: moves with the calibrated {PROPERTIES[source_name].label}"
            for name, source_name in self._source_by_derived_name.items()
        }

    def standardize_scans(self, scans: list[PreparedScan]) -> None:
        """Map the scans from secondary instruments to the primary instrument, in place."""
        self._standardizer(scans)

    def calibrate_estimates(self, model_table: EstimateTable, accepted_samples: AcceptedSamples) -> EstimateTable:
        """Return `model_table`, the model's estimates for `accepted_samples`, with the calibration applied."""
        model_estimates = _get_estimates_by_name(model_table)
        blocks = compute_feature_blocks(accepted_samples.reflectance, accepted_samples.outputs.values)
        features = self._scaler.transform(blocks)
        kernels = self._shape_kernels.compute_matrices(self._scaler.extract_shape_features(features))
        fitted_values = self._predict_fitted_values(features, kernels.matern, model_estimates)
        novelty_scores = self._applicability_domain.novelty_scorer.compute_scores(kernels)
        out_of_domain_reasons = self._applicability_domain.flag_out_of_domain(
            model_table, accepted_samples, kernels, novelty_scores, fitted_values
        )
        is_out_of_domain = np.array([reason is not None for reason in out_of_domain_reasons])
        calibrated_estimates = self._compute_estimates(
            fitted_values, novelty_scores, is_out_of_domain, self._get_transfer_half_widths(accepted_samples)
        )

        columns = {column.name: column for column in model_table.columns}
        estimates = dict(model_estimates)
        for index, (name, property_report) in enumerate(self._property_reports.items()):
            if name in self._corrected_names:
                columns[name] = PropertyColumn(name, property_report["unit"], "screening only", is_calibrated=True)
            columns[name] = replace(
                columns[name],
                grade=property_report["grade"] or "screening only",
                caveat=property_report.get("doubt"),
                has_calibration_interval=True,
            )
            estimates[name] = calibrated_estimates[:, index]
        self._add_derived_properties(columns, estimates, model_estimates)
        if all(name in estimates for name in TEXTURE_FRACTIONS):
            _renormalize_texture(
                [estimates[name] for name in TEXTURE_FRACTIONS],
                [name in self._corrected_names for name in TEXTURE_FRACTIONS],
            )
        return replace(
            model_table,
            columns=list(columns.values()),
            estimates=np.stack([estimates[name] for name in columns], axis=1),
            unfamiliar_reasons=out_of_domain_reasons,
            should_withhold_contradicted=self._should_withhold_contradicted,
        )

    def predict_on_fitted_scale(self, reflectance: Float32Array) -> tuple[Float64Array, Float64Array]:
        """Predict from `reflectance`, (n_queries, n_bands) on the model's grid, with missing bands interpolated.

        Returns the (n_queries, n_properties) values on the fitted scale, and the (n_queries,) spectral residuals.
        """
        reflectance = reflectance.copy()
        band_indices = np.arange(reflectance.shape[1])
        for spectrum in reflectance:
            is_observed = ~np.isnan(spectrum)
            interpolated_spectrum = np.interp(band_indices, band_indices[is_observed], spectrum[is_observed])
            spectrum[:] = np.where(self._required_bands, interpolated_spectrum, np.nan)
        outputs = self._model.run(reflectance)
        model_estimates = _get_estimates_by_name(add_organic_matter(build_estimate_table(self._model, outputs)))
        features = self._scaler.transform(compute_feature_blocks(reflectance, outputs.values))
        kernels = self._shape_kernels.compute_matrices(self._scaler.extract_shape_features(features))
        return self._predict_fitted_values(
            features, kernels.matern, model_estimates
        ), self._applicability_domain.compute_spectral_residuals(kernels)

    def _add_derived_properties(
        self,
        columns: dict[str, PropertyColumn],
        estimates: dict[str, EstimateArray],
        model_estimates: Mapping[str, EstimateArray],
    ) -> None:
        """Add or replace, in `columns` and `estimates`, the properties that are derived from a fitted one."""
        if source := self._organic_source:
            name = COUNTERPARTS[source]
            is_derived = columns[source].is_calibrated or name == ORGANIC_MATTER
            columns[name] = replace(columns[source], name=name, is_derived=is_derived, resolution=None)
            estimates[name] = convert_to_counterpart(estimates[source], source)
        for name, source in self._source_by_derived_name.items():
            columns[name] = replace(
                columns[name], grade="screening only", is_derived=True, has_calibration_interval=True
            )
            estimates[name] = estimate_derived_property(name, source, estimates[source], model_estimates)

    def _get_transfer_half_widths(self, accepted_samples: AcceptedSamples) -> Float64Array:
        """Return the (n_queries, n_properties) half-widths of the transfer error, 0 for the primary instrument."""
        half_widths = np.zeros((len(accepted_samples.samples), len(self._property_reports)))
        if not self._transfers:
            return half_widths
        for row, sample in enumerate(accepted_samples.samples):
            route = self.instrument_router.resolve_route(sample.accepted_scans[0].scan)
            if transfer := self._transfers.get(route or ""):
                half_widths[row] = [transfer["properties"][name]["half_width"] for name in self._property_reports]
        return half_widths

    def _is_compatible_with(self, model: Model, paired_instruments: Collection[str]) -> bool:
        """Return whether the bands, features and properties match `model`, and every transfer has its pairs."""
        band_count = int(self._required_bands.sum())
        if band_count < _MIN_BAND_COUNT or (self.wavelength_ranges and not model.grid_requirements.min_coverage_nm):
            return False
        dummy_blocks = compute_feature_blocks(
            np.ones((1, band_count), np.float32), np.ones((1, len(model.manifest.properties)), np.float32)
        )
        expected_block_end_indices = np.cumsum([block.shape[1] for block in dummy_blocks])
        valid_derivations = select_derived_properties(model.methods, self._property_reports, self._corrected_names)
        return (
            np.array_equal(expected_block_end_indices, self._parameters.block_end_indices)
            and self._property_reports.keys() <= {*self._corrected_names, *model.methods}
            and self._source_by_derived_name.items() <= valid_derivations.items()
            and all(
                instrument in paired_instruments and transfer["properties"].keys() == self._property_reports.keys()
                for instrument, transfer in self._transfers.items()
            )
        )

    def _predict_fitted_values(
        self, features: Float64Array, matern_kernel: Float64Array, model_estimates: Mapping[str, EstimateArray]
    ) -> Float64Array:
        """Predict the (n_queries, n_properties) values on the fitted scale, clipped to their physical bounds.

        `features` is (n_queries, n_features), and `matern_kernel` is (n_queries, n_samples).
        """
        parameters = self._parameters
        # The Gaussian process's posterior mean: ŷ = b + x · w + Σᵢ k(x, xᵢ) αᵢ.
        values = (
            parameters.intercept
            + features @ parameters.linear_coefficients
            + matern_kernel @ parameters.dual_coefficients
        )
        for index, name in enumerate(self._property_reports):
            if name not in self._corrected_names:
                values[:, index] = to_fitted_scale(model_estimates[name][:, 0], parameters.is_skewed[index])
            elif (
                parameters.training_targets is not None
                and parameters.training_features is not None
                and parameters.relevance_weights is not None
                and parameters.blend_weight is not None
            ):
                target = parameters.training_targets[:, index]
                has_target = ~np.isnan(target)
                kernel_regression_values = predict_nadaraya_watson(
                    features,
                    parameters.training_features[has_target],
                    target[has_target],
                    parameters.relevance_weights[:, index],
                )
                values[:, index] += parameters.blend_weight[index] * (kernel_regression_values - values[:, index])
        # The bounds are in lab units, so on the square-root scale only the bound at 0 applies.
        return np.where(
            parameters.is_skewed, np.maximum(values, 0), values.clip(parameters.lower_bound, self._upper_bound)
        )

    def _compute_estimates(
        self,
        fitted_values: Float64Array,
        novelty_scores: Float64Array,
        is_out_of_domain: BoolArray,
        transfer_half_widths: Float64Array | float = 0,
    ) -> EstimateArray:
        """Add 90% prediction intervals to `fitted_values`, giving (n_queries, n_properties, 3) in lab units.

        `novelty_scores` and `is_out_of_domain` are (n_queries,). The other arrays are (n_queries, n_properties).
        """
        parameters = self._parameters
        # h² = (half_width × novelty)² + out_of_domain_margin² + transfer_half_width²
        in_domain_half_widths = parameters.half_width * novelty_scores[:, None]
        out_of_domain_margins = parameters.out_of_domain_margin * is_out_of_domain[:, None]
        half_widths = np.hypot(in_domain_half_widths, np.hypot(out_of_domain_margins, transfer_half_widths))
        fitted_estimates = np.stack([fitted_values, fitted_values - half_widths, fitted_values + half_widths])
        lab_estimates = from_fitted_scale(fitted_estimates, parameters.is_skewed)
        return np.moveaxis(lab_estimates.clip(parameters.lower_bound, self._upper_bound), 0, 2)


def _get_estimates_by_name(table: EstimateTable) -> dict[str, EstimateArray]:
    """Return an (n_queries, 3) view of each property's value, lower bound and upper bound."""
    return {column.name: table.estimates[:, index] for index, column in enumerate(table.columns)}


def _renormalize_texture(fraction_estimates: list[EstimateArray], is_corrected: list[bool]) -> None:
    """Shift the (n_queries, 3) estimates of clay, silt and sand in place, so that their values sum to 100%.

    The uncorrected fractions divide the remainder in proportion to their values. Each interval shifts with its value.
    """
    values = np.column_stack([estimates[:, 0] for estimates in fraction_estimates])
    is_adjustable = ~np.array(is_corrected)
    adjusted_values = values.copy()
    if is_adjustable.any():
        remainder = np.maximum(_TEXTURE_TOTAL_PERCENT - values[:, ~is_adjustable].sum(axis=1, keepdims=True), 0)
        weights = values[:, is_adjustable] + _TEXTURE_EPSILON
        adjusted_values[:, is_adjustable] = weights * remainder / weights.sum(axis=1, keepdims=True)
    shifts = normalize_texture(adjusted_values) - values
    for index, estimates in enumerate(fraction_estimates):
        estimates[:] = (estimates + shifts[:, index, None]).clip(0, _TEXTURE_TOTAL_PERCENT)
