"""Correlation of soil properties with fractional derivatives by band (Agronomy 2023, 13, 2724, sections 4.2, 4.3)."""

import numpy as np
from numpy.typing import NDArray

from loamlight.core.arrays import Float64Array
from loamlight_training.preprocessing.fractional import build_derivative_matrix

# 0 to 2 in steps of 0.2.
DERIVATIVE_ORDERS = np.arange(11) / 5
SENSITIVE_BAND_COUNT = 10


def compute_fractional_derivative(spectra: Float64Array, order: float) -> Float64Array:
    """Return the Grünwald–Letnikov derivative of `spectra`, of shape (spectra, bands), along the band axis."""
    return spectra @ build_derivative_matrix(order, spectra.shape[1]).numpy()


def compute_band_correlations(spectra: Float64Array, labels: Float64Array) -> Float64Array:
    """Return Pearson's r between each derivative band and each property, of shape (orders, bands, properties).

    `labels` has shape (spectra, properties). Rows with a NaN label are excluded for that property.
    """
    correlations = np.zeros((len(DERIVATIVE_ORDERS), spectra.shape[1], labels.shape[1]))
    for order_index, order in enumerate(DERIVATIVE_ORDERS):
        derivatives = compute_fractional_derivative(spectra, order)
        for column, property_labels in enumerate(labels.T):
            has_label = ~np.isnan(property_labels)
            centered_bands = derivatives[has_label] - derivatives[has_label].mean(axis=0)
            centered_labels = property_labels[has_label] - property_labels[has_label].mean()
            norm_products = np.linalg.norm(centered_bands, axis=0) * np.linalg.norm(centered_labels)
            correlations[order_index, :, column] = centered_labels @ centered_bands / (norm_products + 1e-12)
        # The first ceil(order) bands depend on the implicit zeros before the spectrum, so they measure the
        # spectrum's level and not its derivative.
        correlations[order_index, : int(np.ceil(order))] = 0
    return correlations


def select_sensitive_bands(correlations: Float64Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return (order indices, band indices) of the ten bands with the largest |r|, in descending order of |r|.

    `correlations` has shape (orders, bands). Each band is ranked at the order that maximises its |r|.
    """
    absolute_correlations = np.abs(correlations)
    band_indices = np.argsort(-absolute_correlations.max(axis=0), kind="stable")[:SENSITIVE_BAND_COUNT]
    return absolute_correlations.argmax(axis=0)[band_indices], band_indices
