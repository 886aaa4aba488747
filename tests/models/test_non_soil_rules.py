"""Rejecting the spectra of non-soil materials."""

import numpy as np
import pytest

import loamlight
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM


def make_soil_with_absorption_band(center_nm, width_nm, depth):
    return SOIL_SPECTRUM * (1 - depth * np.exp(-(((WAVELENGTHS_NM - center_nm) / width_nm) ** 2)))


@pytest.mark.parametrize(
    ("spectrum", "expected_text"),
    [
        pytest.param(make_soil_with_absorption_band(680, 30, 0.25), "lichen", id="chlorophyll"),
        pytest.param(make_soil_with_absorption_band(1725, 25, 0.25), "plastic", id="hydrocarbon"),
        pytest.param(
            np.interp(WAVELENGTHS_NM, [350, 800, 1100, 1300, 1570, 2500], [0.2, 0.65, 0.75, 0.65, 0.42, 0.2]),
            "grain",
            id="plant tissue",
        ),
        pytest.param(
            np.interp(WAVELENGTHS_NM, [350, 1100, 1700, 2500], [0.4, 0.52, 0.45, 0.05]),
            "reverse order",
            id="reversed bands",
        ),
    ],
)
def test_rejects_non_soil_material(spectrum, expected_text):
    (result,) = loamlight.predict(spectrum, quantity="reflectance")
    assert result["predictions"] is None
    assert result["messages"][0]["code"] == "not_soil"
    assert expected_text in result["messages"][0]["text"]
