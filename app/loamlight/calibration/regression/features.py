"""Feature extraction and block scaling for the calibration's regression.

A feature block is one representation of the samples, of shape (n_samples, block_width):

    Block  Contents                                      Columns standardised
    0      the model's outputs                           yes
    1      absorbance                                    no
    2      first derivative of absorbance                no
    3      first derivative of absorbance                yes
    4      second derivative of absorbance, wide window  yes
    5      first derivative of SNV absorbance            yes
    6      second derivative of SNV absorbance           yes

SNV is the standard normal variate. Blocks 3 to 6 are the shape features, which measure the similarity of two samples.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from loamlight.core.arrays import Float32Array, Float64Array, IndexArray

# In a block whose columns are not standardised, the bands with the highest variance have the most weight.
_IS_BLOCK_STANDARDIZED = (True, False, False, True, True, True, True)
FEATURE_BLOCK_COUNT = len(_IS_BLOCK_STANDARDIZED)
_SHAPE_BLOCK_COUNT = 4

_MAX_SMOOTHED_BAND_COUNT = 256
# Standard deviations of the Gaussian smoothing windows, in bands of the smoothed spectrum.
_NARROW_WINDOW_STD = 0.7
_MEDIUM_WINDOW_STD = 1.0
_WIDE_WINDOW_STD = 2.6
# Keeps the absorbance finite.
_MIN_REFLECTANCE = 1e-3
# This fraction of a block's mean standard deviation is added to each column's, so that nearly constant columns are not
# amplified.
_STD_REGULARIZATION = 0.1
# Guards against division by zero.
_SNV_EPSILON = 1e-6
_SCALE_EPSILON = 1e-12


@lru_cache(maxsize=8)
def _build_smoothing_matrix(band_count: int, window_std: float) -> Float64Array:
    """Build the (band_count, n_smoothed_bands) matrix that smooths and downsamples spectra with a Gaussian window."""
    centers = np.linspace(0, band_count - 1, min(band_count, _MAX_SMOOTHED_BAND_COUNT))
    std_in_input_bands = window_std * band_count / len(centers)
    weights = np.exp(-0.5 * ((np.arange(band_count)[:, None] - centers) / std_in_input_bands) ** 2)
    return weights / weights.sum(axis=0)


def compute_feature_blocks(reflectance: Float32Array, model_outputs: Float32Array) -> list[Float64Array]:
    """Compute the unscaled feature blocks that the module docstring lists.

    Args:
        reflectance: (n_samples, n_bands). Missing bands are NaN, and must be the same in every row.
        model_outputs: (n_samples, n_model_properties), on the fitted scale.
    """
    reflectance = reflectance[:, ~np.isnan(reflectance[0])]
    band_count = reflectance.shape[1]
    absorbance = -np.log10(np.maximum(reflectance, _MIN_REFLECTANCE, dtype=np.float64))
    narrow_window_absorbance = absorbance @ _build_smoothing_matrix(band_count, _NARROW_WINDOW_STD)
    medium_window_absorbance = absorbance @ _build_smoothing_matrix(band_count, _MEDIUM_WINDOW_STD)
    wide_window_absorbance = absorbance @ _build_smoothing_matrix(band_count, _WIDE_WINDOW_STD)
    first_derivative = np.diff(narrow_window_absorbance)
    # SNV(A) = (A − mean(A)) / std(A). Differentiation removes the mean, so only the division remains.
    absorbance_std = narrow_window_absorbance.std(axis=1, keepdims=True) + _SNV_EPSILON
    return [
        model_outputs.astype(np.float64),
        narrow_window_absorbance,
        first_derivative,
        first_derivative,
        np.diff(wide_window_absorbance, 2),
        first_derivative / absorbance_std,
        np.diff(medium_window_absorbance, 2) / absorbance_std,
    ]


def get_shape_feature_start(block_end_indices: IndexArray) -> int:
    """Return the index of the first shape feature in the concatenated blocks."""
    return int(block_end_indices[-_SHAPE_BLOCK_COUNT - 1])


@dataclass(frozen=True)
class BlockScaler:
    """Block scaling: centres the features and gives each block a total variance of 1 over the training samples."""

    mean: Float64Array
    """(n_features,)."""
    scale: Float64Array
    """(n_features,)."""
    block_end_indices: IndexArray
    """(n_blocks,): the exclusive end of each block in the concatenated features."""

    @classmethod
    def fit(cls, blocks: list[Float64Array]) -> "BlockScaler":
        """Fit the scaler to the training samples' feature blocks."""
        block_scales = []
        for block, is_standardized in zip(blocks, _IS_BLOCK_STANDARDIZED, strict=True):
            column_stds = block.std(axis=0)
            if is_standardized:
                column_scales = column_stds + _STD_REGULARIZATION * column_stds.mean() + _SCALE_EPSILON
            else:
                column_scales = np.ones_like(column_stds)
            total_std = max(float(np.linalg.norm(column_stds / column_scales)), _SCALE_EPSILON)
            block_scales.append(column_scales * total_std)
        block_end_indices = np.cumsum([len(scales) for scales in block_scales])
        return cls(np.hstack(blocks).mean(axis=0), np.concatenate(block_scales), block_end_indices)

    def transform(self, blocks: list[Float64Array]) -> Float64Array:
        """Concatenate and scale the blocks, giving (n_samples, n_features)."""
        return (np.hstack(blocks) - self.mean) / self.scale

    def split_blocks(self, features: Float64Array) -> list[Float64Array]:
        """Split the result of `transform` into its blocks."""
        return np.split(features, self.block_end_indices[:-1].astype(int), axis=-1)

    def extract_shape_features(self, features: Float64Array) -> Float64Array:
        """Return the (n_samples, n_shape_features) part of the result of `transform`, with a total variance of 1."""
        return features[:, get_shape_feature_start(self.block_end_indices) :] / _SHAPE_BLOCK_COUNT**0.5
