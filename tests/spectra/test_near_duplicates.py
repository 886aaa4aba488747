"""Clustering near-duplicate samples by their spectra and lab values."""

import numpy as np
import pytest

from loamlight.spectra.near_duplicates import cluster_near_duplicates
from tests.support.synthetic_spectra import make_synthetic_site

SAMPLE_COUNT = 20
SPECTRA, LAB_VALUES_BY_PROPERTY = make_synthetic_site(SAMPLE_COUNT, wavelengths_nm=np.arange(420.0, 2451, 10))
LAB_VALUES = np.column_stack(list(LAB_VALUES_BY_PROPERTY.values()))
CARBON_VALUES = LAB_VALUES[:, :1]


@pytest.mark.parametrize(
    "lab_values",
    [LAB_VALUES, CARBON_VALUES.round(1), CARBON_VALUES.round()],
    ids=["three properties", "one property with one decimal", "one integer property"],
)
def test_clusters_rescans_by_equal_lab_values(lab_values):
    # The gain and offset simulate a new lamp.
    rescans = 0.8 * SPECTRA + 0.05

    clusters = cluster_near_duplicates(np.vstack([SPECTRA, rescans]), np.vstack([lab_values, lab_values]))

    np.testing.assert_array_equal(clusters[SAMPLE_COUNT:], clusters[:SAMPLE_COUNT])
    assert len(set(clusters)) > 10


def test_clusters_split_samples_by_similar_spectra():
    clusters = cluster_near_duplicates(
        np.vstack([SPECTRA, 1.03 * SPECTRA[:3]]), np.vstack([LAB_VALUES, 1.02 * LAB_VALUES[:3]])
    )
    np.testing.assert_array_equal(clusters[SAMPLE_COUNT:], clusters[:3])
    assert len(set(clusters[:3])) == 3


@pytest.mark.parametrize(
    "lab_values", [CARBON_VALUES.round(), np.where(CARBON_VALUES < 22, 0, CARBON_VALUES)], ids=["rounded", "zeros"]
)
def test_does_not_cluster_coincidental_ties(lab_values):
    assert len(set(cluster_near_duplicates(SPECTRA, lab_values))) >= 17
