"""The classical baselines, checked against scikit-learn."""

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from loamlight_training.comparison.classical import fit_plsr
from tests.support.training import LIBRARY_LAB_VALUES, LIBRARY_SPECTRA


def test_plsr_component_count_minimizes_grouped_cross_validation_error():
    features = LIBRARY_SPECTRA[:24]
    labels = LIBRARY_LAB_VALUES["iron"][:24]
    groups = np.arange(24) // 2

    def compute_squared_error(component_count):
        estimator = PLSRegression(component_count, scale=False)
        predictions = cross_val_predict(estimator, features, labels, groups=groups, cv=GroupKFold(5))
        return ((predictions - labels) ** 2).sum()

    assert fit_plsr(features, labels, groups).n_components == min(range(1, 9), key=compute_squared_error)
