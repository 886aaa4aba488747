"""A calibration's applicability domain: the samples for which its cross-validated errors are valid."""

from typing import NamedTuple

import numpy as np

from loamlight.calibration.novelty import NoveltyScorer, SpectralResidualScorer
from loamlight.calibration.regression.kernels import KernelMatrices
from loamlight.calibration.report import CalibrationReport, get_fitted_properties
from loamlight.calibration.transfer.routing import InstrumentRouter
from loamlight.core.arrays import BoolArray, Float32Array, Float64Array, IndexArray
from loamlight.core.messages import Message, create_message
from loamlight.inference.estimates import EstimateTable
from loamlight.inference.input_validation import AcceptedSamples
from loamlight.models.outputs import PROBABILITY_THRESHOLD, ModelOutputs, compute_roughness
from loamlight.soil.fitted_scale import to_fitted_scale
from loamlight.spectra.scan import Scan


class _ThresholdRule(NamedTuple):
    """A threshold of max(minimum, factor × the `quantile` of the training samples' scores)."""

    minimum: float
    factor: float
    quantile: float

    def compute_threshold(self, training_scores: Float64Array | Float32Array) -> float:
        return max(self.minimum, self.factor * float(np.quantile(training_scores, self.quantile)))


_NOVELTY_RULE = _ThresholdRule(minimum=2.5, factor=1.5, quantile=0.95)
_RESIDUAL_RULE = _ThresholdRule(minimum=1.8, factor=1.2, quantile=0.9)
_MOISTURE_RULE = _ThresholdRule(minimum=0.07, factor=2.2, quantile=0.96)
# The roughness threshold is this factor times this quantile of the training samples' roughness.
_ROUGHNESS_FACTOR = 1.5
_ROUGHNESS_QUANTILE = 0.9
# A moisture state, dry or moist, is in the domain if at least this fraction of the training samples is in it.
_MIN_MOISTURE_STATE_FRACTION = 0.15
# With more samples, the spectral residual would take much of a prediction's time, and their spectra span most others.
_MAX_SAMPLES_FOR_RESIDUAL = 600
# How far a prediction may lie outside the lab values, as a fraction of their range on the fitted scale.
_MAX_EXTRAPOLATION_FRACTION = 0.25

_EXTENSION_ADVICE = "The intervals are wider. Send it to the lab, and extend the calibration with it."
_MOIST_MESSAGE = create_message(
    "moist",
    "The soil looks moister than the calibration's dry samples, so the intervals are wider. Air-dry and scan it "
    "again, or calibrate with scans in this state.",
)
_DRY_MESSAGE = create_message(
    "other_moisture",
    "The soil looks dry, and the calibration's samples were moist, so the intervals are wider. Calibrate with scans in "
    "this state.",
)
_NOISY_MESSAGE = create_message(
    "noisy", "The scan is noisier than the calibration's, so the intervals are wider. Average more readings."
)
_SPECTRAL_OUTLIER_MESSAGE = create_message(
    "outside_calibration",
    f"The sample is unlike those in the calibration: another site, soil or instrument. {_EXTENSION_ADVICE}",
)


class CalibrationApplicabilityDomain:
    """Flags samples that differ from the training samples in moisture, instrument, noise, spectrum or value."""

    def __init__(
        self,
        report: CalibrationReport,
        gram_matrices: KernelMatrices,
        groups: IndexArray,
        training_outputs: ModelOutputs,
        is_skewed: BoolArray,
    ) -> None:
        """Derive the thresholds from the training samples.

        Args:
            report: The calibration's report.
            gram_matrices: The training samples' Gram matrices.
            groups: (n_samples,): their cross-validation groups.
            training_outputs: The model's outputs for the training samples, or for a subsample of them.
            is_skewed: (n_properties,): whether each fitted property is on the square-root scale.
        """
        self._instrument_router = InstrumentRouter(report)
        self._property_reports = get_fitted_properties(report)
        self._transfer_residuals = {
            instrument: transfer["residual"] for instrument, transfer in report.get("transfers", {}).items()
        }

        self.novelty_scorer = NoveltyScorer(gram_matrices, groups)
        self._max_novelty = _NOVELTY_RULE.compute_threshold(self.novelty_scorer.training_scores)
        self._residual_scorer: SpectralResidualScorer | None = None
        self._max_residual = np.inf
        if len(groups) <= _MAX_SAMPLES_FOR_RESIDUAL:
            self._residual_scorer = SpectralResidualScorer(gram_matrices, groups)
            self._max_residual = _RESIDUAL_RULE.compute_threshold(self._residual_scorer.training_scores)

        self._min_moisture_probability, self._max_moisture_probability = _compute_moisture_bounds(
            training_outputs.moisture_probability
        )
        training_roughness = compute_roughness(training_outputs.band_misfit)
        self._max_roughness = _ROUGHNESS_FACTOR * float(np.quantile(training_roughness, _ROUGHNESS_QUANTILE))

        lab_values_by_property = (
            [point["lab"] for point in property_report["points"]] or [np.nan]
            for property_report in self._property_reports.values()
        )
        # (2, n_properties): the minimum and the maximum, in lab units.
        self._lab_ranges = np.array([(min(values), max(values)) for values in lab_values_by_property]).T
        lab_minima, lab_maxima = to_fitted_scale(self._lab_ranges, is_skewed)
        extrapolation_margins = _MAX_EXTRAPOLATION_FRACTION * (lab_maxima - lab_minima)
        self._min_values = lab_minima - extrapolation_margins
        self._max_values = lab_maxima + extrapolation_margins

    def flag_out_of_domain(
        self,
        model_table: EstimateTable,
        accepted_samples: AcceptedSamples,
        kernels: KernelMatrices,
        novelty_scores: Float64Array,
        fitted_values: Float64Array,
    ) -> list[Message | None]:
        """Return the reason that each sample is out of domain, or None if it is in domain.

        Of several reasons, the first in this order is returned: moist, other instrument, dry, noisy, spectral outlier,
        extrapolated value.

        Args:
            model_table: The model's uncalibrated estimates.
            accepted_samples: The query samples.
            kernels: The kernels between the query and the training samples.
            novelty_scores: (n_queries,).
            fitted_values: (n_queries, n_properties): the calibrated predictions, on the fitted scale.
        """
        # The checks run in order of increasing priority, and each overwrites the reasons before it.
        reasons: list[Message | None] = [None] * len(fitted_values)
        is_extrapolated = (fitted_values < self._min_values) | (fitted_values > self._max_values)
        for row, property_index in np.argwhere(is_extrapolated).tolist():
            reasons[row] = reasons[row] or self._build_extrapolation_message(property_index)

        routes_by_row = [
            {self._instrument_router.resolve_route(prepared_scan.scan) for prepared_scan in sample.accepted_scans}
            for sample in accepted_samples.samples
        ]
        outputs = accepted_samples.outputs
        is_noisy_for_model = np.array(
            [reason is not None and reason["code"] == "noisy" for reason in model_table.unfamiliar_reasons]
        )
        for message, is_flagged in (
            (_SPECTRAL_OUTLIER_MESSAGE, self._flag_spectral_outliers(kernels, novelty_scores, routes_by_row)),
            (_NOISY_MESSAGE, is_noisy_for_model & (compute_roughness(outputs.band_misfit) > self._max_roughness)),
            (_DRY_MESSAGE, outputs.moisture_probability < self._min_moisture_probability),
            (_MOIST_MESSAGE, outputs.moisture_probability > self._max_moisture_probability),
        ):
            for row in np.flatnonzero(is_flagged).tolist():
                reasons[row] = message

        for row, sample in enumerate(accepted_samples.samples):
            if None in routes_by_row[row] and reasons[row] is not _MOIST_MESSAGE:
                scans = (prepared_scan.scan for prepared_scan in sample.accepted_scans)
                unrouted_scan = next(scan for scan in scans if self._instrument_router.resolve_route(scan) is None)
                reasons[row] = self._build_other_instrument_message(unrouted_scan)
        return reasons

    def compute_spectral_residuals(self, kernels: KernelMatrices) -> Float64Array:
        """Compute the (n_queries,) spectral residuals. They are 0 above `_MAX_SAMPLES_FOR_RESIDUAL` samples."""
        if self._residual_scorer is None:
            return np.zeros(len(kernels.linear))
        return self._residual_scorer.compute_scores(kernels)

    def _flag_spectral_outliers(
        self, kernels: KernelMatrices, novelty_scores: Float64Array, routes_by_row: list[set[str | None]]
    ) -> BoolArray:
        """Return whether each sample exceeds the novelty threshold or the spectral residual threshold."""
        transfer_residuals = np.array(
            [max(self._transfer_residuals.get(route or "", 0) for route in routes) for routes in routes_by_row]
        )
        # An instrument transfer adds its residual in quadrature to the typical residual of 1.
        max_residuals = self._max_residual * np.hypot(1, transfer_residuals)
        return (novelty_scores > self._max_novelty) | (self.compute_spectral_residuals(kernels) > max_residuals)

    def _build_extrapolation_message(self, property_index: int) -> Message:
        name, property_report = list(self._property_reports.items())[property_index]
        minimum, maximum = self._lab_ranges[:, property_index]
        lab_range = f"{minimum:g} to {maximum:g} {property_report['unit']}".strip()
        return create_message(
            "outside_calibration",
            f"The predicted {name} lies far outside the calibration's lab values, {lab_range}. {_EXTENSION_ADVICE}",
        )

    def _build_other_instrument_message(self, scan: Scan) -> Message:
        instrument = scan.instrument_name
        # A serial number alone is ambiguous if both the primary instrument and a transfer have it.
        if not instrument or (not scan.instrument and self._instrument_router.is_primary(instrument)):
            cause = "The scan does not identify its instrument"
            remedy = "Name the instrument."
        else:
            cause = f"The scan is from instrument {instrument}"
            remedy = "Name the instrument if it is one of those, or rescan ten of the calibration's soils on it."
        return create_message(
            "other_instrument",
            f"{cause}, and the calibration is for {self._instrument_router}. The intervals are wider. {remedy}",
        )


def _compute_moisture_bounds(training_probabilities: Float32Array) -> tuple[float, float]:
    """Return the minimum and maximum moisture probability in the domain. An unbounded side is infinite."""
    moist_fraction = float(np.mean(training_probabilities > PROBABILITY_THRESHOLD))
    minimum, maximum = -np.inf, np.inf
    if 1 - moist_fraction < _MIN_MOISTURE_STATE_FRACTION:
        minimum = PROBABILITY_THRESHOLD
    if moist_fraction < _MIN_MOISTURE_STATE_FRACTION:
        # Compared with one site's dry samples, moisture is detectable below the model's general threshold.
        maximum = min(PROBABILITY_THRESHOLD, _MOISTURE_RULE.compute_threshold(training_probabilities))
    return minimum, maximum
