"""Leave-lab-out estimates of the error at a lab that is absent from the training data.

The rows of one lab share its bias, so labs are weighted equally, and so are the properties within a lab. There are too
few labs to estimate a margin per property, so all properties use one margin, in standard deviations of the main
library's labels. The interval of an unfamiliar scan adds the margin twice, in quadrature.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from loamlight.inference.metrics import MIN_TEST_SAMPLE_COUNT, compute_regression_metrics
from loamlight.models.intervals import NOMINAL_COVERAGE
from loamlight.models.manifest import OtherLabMetrics
from loamlight.models.outputs import PROBABILITY_THRESHOLD
from loamlight.soil.fitted_scale import from_fitted_scale
from loamlight_training.fitting.graph import EnsembleGraph
from loamlight_training.fitting.uncertainty import HeldOutSet, select_half_widths_by_error_sign


class HeldOutLabErrors(NamedTuple):
    """Predictions for the rows of held-out labs. Every tensor but `lab_indices` has shape (rows, properties)."""

    lab_indices: Tensor
    predictions: Tensor
    """On the fitted scale."""
    labels: Tensor
    """On the fitted scale. NaN marks a value that was not measured."""
    required_margins: Tensor
    """The smallest margin with which the interval covers the label, or NaN where there is no label."""

    @classmethod
    def from_held_out(
        cls, graph: EnsembleGraph, held_out: HeldOutSet, lab_indices: Tensor, interval_factors: list[float]
    ) -> Self:
        """Predict `held_out`, and compute the margins that its conformally calibrated intervals require."""
        prediction = held_out.predict(graph)
        errors = held_out.labels - prediction.values
        half_widths = select_half_widths_by_error_sign(prediction, errors) * torch.tensor(interval_factors)
        # The interval of a moist scan adds the margin twice.
        margin_counts = 1 + (prediction.moisture[:, None] > PROBABILITY_THRESHOLD)
        excess_squared_errors = (errors.square() - half_widths.square()).clamp(min=0)
        required_margins = (excess_squared_errors / margin_counts).sqrt() / graph.label_std
        return cls(lab_indices, prediction.values, held_out.labels, required_margins)

    def compute_margin(self, excluded_lab_index: int | None = None) -> float:
        """Return the smallest margin that achieves `NOMINAL_COVERAGE`, optionally ignoring one lab."""
        weights = torch.zeros_like(self.required_margins)
        has_label = ~self.required_margins.isnan()
        for lab_index in set(self.lab_indices.tolist()) - {excluded_lab_index}:
            row_mask = self.lab_indices == lab_index
            label_counts = has_label[row_mask].sum(dim=0)
            weights[row_mask] = has_label[row_mask] / label_counts.clamp(min=1) / (label_counts > 0).sum()
        return compute_weighted_quantile(self.required_margins[has_label], weights[has_label], NOMINAL_COVERAGE)

    def compute_metrics(self, property_index: int, label_std: float, *, is_skewed: bool) -> OtherLabMetrics | None:
        """Summarise one property over the labs with at least `MIN_TEST_SAMPLE_COUNT` labels, or return None if none.

        Each lab's coverage uses the margin estimated from the other labs, unless it is the only lab.
        """
        distinct_lab_indices = self.lab_indices.unique().tolist()
        has_label = ~self.labels[:, property_index].isnan()
        lab_metrics, normalized_mses, coverages = [], [], []
        sample_count = 0
        for lab_index in distinct_lab_indices:
            row_mask = (self.lab_indices == lab_index) & has_label
            if row_mask.sum() < MIN_TEST_SAMPLE_COUNT:
                continue
            predictions = self.predictions[row_mask, property_index].double().numpy()
            labels = self.labels[row_mask, property_index].double().numpy()
            sample_count += len(labels)
            lab_metrics.append(compute_regression_metrics(*from_fitted_scale([predictions, labels], is_skewed)))
            normalized_mses.append(np.mean((predictions - labels) ** 2) / label_std**2)
            margin = self.compute_margin(lab_index if len(distinct_lab_indices) > 1 else None)
            coverages.append(float((self.required_margins[row_mask, property_index] <= margin).float().mean()))
        if not lab_metrics:
            return None
        return OtherLabMetrics(
            labs=len(lab_metrics),
            samples=sample_count,
            rmse=float(np.median([metrics["rmse"] for metrics in lab_metrics])),
            worst_rmse=max(metrics["rmse"] for metrics in lab_metrics),
            absolute_bias=float(np.median([abs(metrics["bias"]) for metrics in lab_metrics])),
            r2_fitted_scale=1 - float(np.mean(normalized_mses)),
            coverage=float(np.mean(coverages)),
            worst_coverage=min(coverages),
        )


def compute_weighted_quantile(values: Tensor, weights: Tensor, quantile: float) -> float:
    """Return the smallest of `values` at which the weighted empirical CDF reaches `quantile`."""
    return float(np.quantile(values.numpy(), quantile, weights=weights.numpy(), method="inverted_cdf"))
