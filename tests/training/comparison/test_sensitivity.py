"""Correlation of a property with derivative bands, and selection of the most sensitive bands."""

import numpy as np
import pytest
from scipy import stats

from loamlight_training.comparison.sensitivity import compute_band_correlations, select_sensitive_bands

SPECTRA = np.random.default_rng(0).normal(size=(300, 40))
# The label is the first derivative at band 21, and is missing in the first 50 rows.
LABELS = np.where(np.arange(300) < 50, np.nan, SPECTRA[:, 21] - SPECTRA[:, 20])
FIRST_DERIVATIVE_ORDER_INDEX = 5


@pytest.fixture(scope="module")
def correlations():
    return compute_band_correlations(SPECTRA, LABELS[:, None])[..., 0]


def test_correlation_matches_scipy_on_labeled_rows(correlations):
    assert correlations[0, 20] == pytest.approx(stats.pearsonr(SPECTRA[50:, 20], LABELS[50:]).statistic)


def test_ranks_band_and_order_that_determine_label_first(correlations):
    order_indices, band_indices = select_sensitive_bands(correlations)

    assert band_indices[0] == 21
    assert order_indices[0] == FIRST_DERIVATIVE_ORDER_INDEX


def test_selects_ten_distinct_bands(correlations):
    _, band_indices = select_sensitive_bands(correlations)
    assert len(set(band_indices)) == 10
