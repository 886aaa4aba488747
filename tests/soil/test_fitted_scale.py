"""Conversion between lab units and the fitted scale."""

import numpy as np
import pytest

from loamlight.soil.fitted_scale import compute_fitted_scale_slope, from_fitted_scale, to_fitted_scale

for_each_conversion = pytest.mark.parametrize("convert_values", [to_fitted_scale, from_fitted_scale])


def test_to_fitted_scale_takes_square_root_of_skewed_columns():
    np.testing.assert_array_equal(to_fitted_scale([[9, 9], [0.25, 4]], is_skewed=[True, False]), [[3, 9], [0.5, 4]])


def test_from_fitted_scale_squares_skewed_columns():
    np.testing.assert_array_equal(from_fitted_scale([[3, 9], [0.5, 4]], is_skewed=[True, False]), [[9, 9], [0.25, 4]])


@for_each_conversion
def test_clips_only_skewed_negative_values(convert_values):
    np.testing.assert_array_equal(convert_values([-4, -4], is_skewed=[True, False]), [0, -4])


@for_each_conversion
def test_preserves_nan(convert_values):
    assert np.isnan(convert_values([np.nan, np.nan], is_skewed=[True, False])).all()


@pytest.mark.parametrize("fitted_value", [0.5, 3.0])
def test_slope_matches_finite_difference(fitted_value):
    step = 1e-4
    lower_value, upper_value = from_fitted_scale([fitted_value - step, fitted_value + step], is_skewed=True)
    assert compute_fitted_scale_slope(fitted_value) == pytest.approx((upper_value - lower_value) / (2 * step))
