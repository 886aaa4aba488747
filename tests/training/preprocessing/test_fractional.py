"""Grünwald–Letnikov fractional derivatives, checked against identities and closed forms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import binom, gamma

from loamlight_training.preprocessing.fractional import build_derivative_matrix, compute_grunwald_letnikov_weights

DERIVATIVE_ORDERS = st.floats(0, 2)


@given(DERIVATIVE_ORDERS)
def test_weights_are_signed_binomial_coefficients(order):
    lags = np.arange(40)
    expected = (-1.0) ** lags * binom(order, lags)
    np.testing.assert_allclose(compute_grunwald_letnikov_weights(order, 40), expected, atol=1e-12)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_integer_order_equals_finite_difference(order):
    spectra = torch.tensor(np.random.default_rng(0).normal(size=(3, 50)))
    derivatives = spectra @ build_derivative_matrix(order, 50)
    np.testing.assert_allclose(derivatives[:, order:], np.diff(spectra, order), atol=1e-12)


@given(DERIVATIVE_ORDERS, DERIVATIVE_ORDERS)
def test_composition_adds_orders(first_order, second_order):
    composition = build_derivative_matrix(first_order, 30) @ build_derivative_matrix(second_order, 30)
    np.testing.assert_allclose(composition, build_derivative_matrix(first_order + second_order, 30), atol=1e-10)


@pytest.mark.parametrize("order", [0.2, 0.5, 1.4])
def test_derivative_of_parabola_converges_to_closed_form(order):
    parabola = torch.arange(2000.0).double() ** 2
    derivative = parabola @ build_derivative_matrix(order, 2000)
    expected = gamma(3) / gamma(3 - order) * 1999 ** (2 - order)
    assert float(derivative[-1]) == pytest.approx(expected, rel=1e-3)
