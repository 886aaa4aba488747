"""A calibration's fitted arrays and their serialisation as `parameters.npz`."""

import io
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from loamlight.calibration.regression.features import FEATURE_BLOCK_COUNT, get_shape_feature_start
from loamlight.core.arrays import BoolArray, Float64Array, IndexArray

# The keys are in users' databases and `.cal` files, and must not change.
_NPZ_KEY_BY_FIELD = {
    "feature_mean": "centre",
    "feature_scale": "scale",
    "block_end_indices": "ends",
    "shape_features": "shapes",
    "linear_coefficients": "linear",
    "dual_coefficients": "nonlinear",
    "intercept": "level",
    "is_skewed": "skewed",
    "lower_bound": "minimum",
    "half_width": "reach",
    "out_of_domain_margin": "margin",
    "relevance_weights": "relevance",
    "training_targets": "targets",
    "blend_weight": "share",
    "training_features": "neighbours",
    "group_indices": "groups",
}


@dataclass(frozen=True)
class CalibrationParameters:
    """The fitted arrays of a calibration.

    n_properties counts the fitted properties, in the report's order. On the fitted scale, the Gaussian process predicts
    `intercept + features @ linear_coefficients + matern_kernel @ dual_coefficients`. The last four fields belong to the
    kernel regression (`regression/kernel_regression.py`), and are None if the calibration has none.
    """

    feature_mean: Float64Array
    """(n_features,)."""
    feature_scale: Float64Array
    """(n_features,)."""
    block_end_indices: IndexArray
    """(n_blocks,): the exclusive end of each feature block."""
    shape_features: Float64Array
    """(n_samples, n_shape_features): the training samples' inputs to the Matérn kernel."""
    linear_coefficients: Float64Array
    """(n_features, n_properties)."""
    dual_coefficients: Float64Array
    """(n_samples, n_properties)."""
    intercept: Float64Array
    """(n_properties,)."""
    is_skewed: BoolArray
    """(n_properties,): whether the fitted scale is the square root of the lab value."""
    lower_bound: Float64Array
    """(n_properties,): the physical minimum in lab units, or −∞."""
    half_width: Float64Array
    """(n_properties,): half the 90% prediction interval on the fitted scale, at a novelty score of 1."""
    out_of_domain_margin: Float64Array
    """(n_properties,): added in quadrature to the half-width of an out-of-domain sample."""
    group_indices: IndexArray
    """(n_samples,): each training sample's cross-validation group."""
    relevance_weights: Float64Array | None = None
    """(n_features, n_properties)."""
    training_targets: Float64Array | None = None
    """(n_samples, n_properties): the lab values on the fitted scale, NaN where missing."""
    blend_weight: Float64Array | None = None
    """(n_properties,): the kernel regression's weight in the prediction."""
    training_features: Float64Array | None = None
    """(n_samples, n_features)."""

    def to_bytes(self) -> bytes:
        """Serialise the arrays as an uncompressed NumPy `.npz` archive."""
        arrays_by_key = {_NPZ_KEY_BY_FIELD[name]: array for name, array in self._get_arrays().items()}
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays_by_key)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Load the result of `to_bytes`, from this or any earlier version."""
        with np.load(io.BytesIO(data), allow_pickle=False) as npz_file:
            arrays = {name: npz_file[key] for name, key in _NPZ_KEY_BY_FIELD.items() if key in npz_file}
        # Version 0.1.0 stored no groups: each sample was its own cross-validation group.
        arrays.setdefault("group_indices", np.arange(len(arrays["shape_features"])))
        return cls(**arrays)

    def is_consistent(self, sample_count: int, property_count: int) -> bool:
        """Return whether the arrays have valid types, shapes and values. Arrays from an imported file may not."""
        if (
            self.block_end_indices.shape != (FEATURE_BLOCK_COUNT,)
            or self.block_end_indices.dtype.kind != "i"
            or self.is_skewed.dtype != bool
        ):
            return False
        arrays = self._get_arrays()
        shapes = {name: array.shape for name, array in arrays.items()}
        if shapes != self._compute_expected_shapes(sample_count, property_count):
            return False
        # `lower_bound` may be −∞, and `training_targets` may be NaN if each property has at least one value.
        arrays["lower_bound"] = self.lower_bound.clip(min=0)
        if self.training_targets is not None:
            arrays["training_targets"] = np.fmax.reduce(abs(self.training_targets))
        has_valid_groups = self.group_indices.dtype.kind == "i" and set(self.group_indices) <= set(range(sample_count))
        is_finite = all(np.isfinite(array).all() for array in arrays.values())
        return is_finite and bool((self.feature_scale > 0).all()) and has_valid_groups

    def _compute_expected_shapes(self, sample_count: int, property_count: int) -> dict[str, tuple[int, ...]]:
        feature_count = int(self.block_end_indices[-1])
        shape_feature_count = feature_count - get_shape_feature_start(self.block_end_indices)
        shapes: dict[str, tuple[int, ...]] = {
            "feature_mean": (feature_count,),
            "feature_scale": (feature_count,),
            "block_end_indices": (FEATURE_BLOCK_COUNT,),
            "shape_features": (sample_count, shape_feature_count),
            "linear_coefficients": (feature_count, property_count),
            "dual_coefficients": (sample_count, property_count),
            "intercept": (property_count,),
            "is_skewed": (property_count,),
            "lower_bound": (property_count,),
            "half_width": (property_count,),
            "out_of_domain_margin": (property_count,),
            "group_indices": (sample_count,),
        }
        if self.training_targets is not None:
            shapes |= {
                "relevance_weights": (feature_count, property_count),
                "training_targets": (sample_count, property_count),
                "blend_weight": (property_count,),
                "training_features": (sample_count, feature_count),
            }
        return shapes

    def _get_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the fields that are not None, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}
