"""The classical (non-neural) baselines. Each is fitted to a single property, on training rows only."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR

from loamlight.core.arrays import Float64Array, IndexArray
from loamlight_training.comparison.sensitivity import (
    DERIVATIVE_ORDERS,
    compute_band_correlations,
    select_sensitive_bands,
)
from loamlight_training.preprocessing.fractional import build_derivative_matrix

_MAX_FOLD_COUNT = 5
_MAX_PLS_COMPONENT_COUNT = 40
_MAX_PCA_COMPONENT_COUNT = 120

FeatureSet = Literal["channels", "first_derivative", "epo", "snv"]
"""The networks' input channels, the first derivative of absorbance, absorbance after EPO, or SNV of reflectance."""


@dataclass(frozen=True)
class ClassicalBaseline:
    """A baseline's fitting function and the inputs that it needs."""

    fit: Callable[[Float64Array, Float64Array, IndexArray], Any]
    """Takes (features, one property's labels, group indices) and returns a fitted estimator with `predict`."""
    feature_set: FeatureSet
    budget: str
    """The model size or hyperparameter search, as shown in the report. It is part of the trial's cache key."""
    required_package: str = "sklearn"
    uses_raw_labels: bool = False
    """If true, `fit` takes labels in lab units instead of on the fitted scale."""


def fit_plsr(features: Float64Array, labels: Float64Array, groups: IndexArray) -> Any:
    """Fit partial least squares regression (PLSR), selecting the component count by grouped cross-validation."""
    max_component_count = max(1, min(_MAX_PLS_COMPONENT_COUNT, features.shape[1], len(labels) // 3))
    # The predicted residual sum of squares (PRESS) for 1, 2, … components.
    press = np.zeros(max_component_count)
    for train_indices, test_indices in _create_group_splitter(groups).split(features, groups=groups):
        component_count = min(max_component_count, len(train_indices) - 1)
        model = PLSRegression(component_count, scale=False).fit(features[train_indices], labels[train_indices])
        # PLS models are nested: the first k components of this fit equal a k-component fit, so one fit scores every k.
        contributions = model.transform(features[test_indices]) * model.y_loadings_[0]
        predictions = np.cumsum(contributions, axis=1) + labels[train_indices].mean()
        fold_press = ((predictions - labels[test_indices, None]) ** 2).sum(axis=0)
        press += np.pad(fold_press, (0, max_component_count - len(fold_press)), constant_values=np.inf)
    return PLSRegression(int(press.argmin()) + 1, scale=False).fit(features, labels)


def _fit_ridge(features: Float64Array, labels: Float64Array, groups: IndexArray) -> Any:
    search = GridSearchCV(
        Ridge(), {"alpha": np.logspace(-2, 4, 7)}, scoring="neg_mean_squared_error", cv=_create_group_splitter(groups)
    )
    return search.fit(features, labels, groups=groups)


def _fit_svr(features: Float64Array, labels: Float64Array, _groups: IndexArray) -> Any:
    return _add_standardization(SVR(C=10)).fit(features, labels)


def _fit_random_forest(features: Float64Array, labels: Float64Array, _groups: IndexArray) -> Any:
    forest = RandomForestRegressor(n_estimators=150, max_features="sqrt", min_samples_leaf=2, random_state=0)
    return forest.fit(features, labels)


def _fit_xgboost(features: Float64Array, labels: Float64Array, _groups: IndexArray) -> Any:
    from xgboost import XGBRegressor

    regressor = XGBRegressor(
        n_estimators=400,
        learning_rate=0.05,
        max_depth=5,
        subsample=0.7,
        colsample_bytree=0.25,
        max_bin=48,
        n_jobs=1,
        random_state=0,
    )
    return regressor.fit(features, labels)


def _fit_fdt_mlr(spectra: Float64Array, labels: Float64Array, _groups: IndexArray) -> Any:
    return _fit_on_sensitive_bands(LinearRegression(), spectra, labels)


def _fit_fdt_svr(spectra: Float64Array, labels: Float64Array, _groups: IndexArray) -> Any:
    return _fit_on_sensitive_bands(SVR(C=1, epsilon=0.1, gamma=0.1), spectra, labels)


def _fit_on_sensitive_bands(regressor: Any, spectra: Float64Array, labels: Float64Array) -> Any:
    """Fit `regressor` to the fractional derivatives at the most sensitive bands (Agronomy 2023, 13, 2724)."""
    correlations = compute_band_correlations(spectra, labels[:, None])[..., 0]
    order_indices, band_indices = select_sensitive_bands(correlations)
    derivative_weights = np.column_stack(
        [
            build_derivative_matrix(DERIVATIVE_ORDERS[order_index], spectra.shape[1])[:, band_index].numpy()
            for order_index, band_index in zip(order_indices, band_indices, strict=True)
        ]
    )
    band_selector = FunctionTransformer(lambda rows: rows @ derivative_weights)
    return make_pipeline(band_selector, _add_standardization(regressor)).fit(spectra, labels)


def _fit_ossl_recipe(features: Float64Array, labels: Float64Array, _groups: IndexArray) -> Any:
    """Fit the Open Soil Spectral Library's method: PCA, then Cubist, on log(1 + y) if no label is negative."""
    from cubist import Cubist

    pca = PCA(min(_MAX_PCA_COMPONENT_COUNT, *features.shape), svd_solver="full").set_output(transform="pandas")
    pipeline = make_pipeline(StandardScaler(), pca, Cubist(n_committees=20, random_state=0))
    target_transform = {"func": np.log1p, "inverse_func": np.expm1} if labels.min() >= 0 else {}
    return TransformedTargetRegressor(pipeline, check_inverse=False, **target_transform).fit(features, labels)


def _create_group_splitter(groups: IndexArray) -> GroupKFold:
    return GroupKFold(min(_MAX_FOLD_COUNT, len(np.unique(groups))))


def _add_standardization(regressor: Any) -> TransformedTargetRegressor:
    """Wrap `regressor` so that both its features and its target are standardised."""
    return TransformedTargetRegressor(make_pipeline(StandardScaler(), regressor), transformer=StandardScaler())


CLASSICAL_BASELINES = {
    "plsr": ClassicalBaseline(fit_plsr, "first_derivative", "up to 40 components, by five-fold cross-validation"),
    "ridge": ClassicalBaseline(_fit_ridge, "channels", "7 penalties, by five-fold cross-validation"),
    "svr": ClassicalBaseline(_fit_svr, "channels", "RBF, C 10"),
    "random-forest": ClassicalBaseline(_fit_random_forest, "channels", "150 trees"),
    "xgboost": ClassicalBaseline(_fit_xgboost, "channels", "400 trees of depth 5", required_package="xgboost"),
    "fdt-mlr": ClassicalBaseline(_fit_fdt_mlr, "epo", "the ten most sensitive bands"),
    "fdt-svr": ClassicalBaseline(_fit_fdt_svr, "epo", "the ten most sensitive bands; C 1"),
    "ossl": ClassicalBaseline(
        _fit_ossl_recipe, "snv", "120 components, 20 committees", required_package="cubist", uses_raw_labels=True
    ),
}
