"""Finite values near the float32 maximum must not overflow. Pytest's configuration turns NumPy warnings into errors."""

import math

import numpy as np
import pytest

from loamlight.core.arrays import to_float32_array
from loamlight.spectra.grid import ASD_GRID, create_uniform_grid
from loamlight.spectra.grid_requirements import GridRequirements
from loamlight.spectra.preprocessing import prepare_scans
from loamlight.spectra.scan import Scan
from loamlight.spectra.white_reference import build_white_reference_report
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM

FLOAT32_MAX = float(np.finfo(np.float32).max)
MODEL_GRID = create_uniform_grid(420, 10, 204)
# This grid lacks the visible range, so the quantity is inferred from absorption bands.
INFRARED_GRID = create_uniform_grid(900, 1, 801)


def prepare_scan(values, grid, quantity=None, min_coverage_nm=500):
    scan = Scan("scan", grid, to_float32_array(values), quantity=quantity)
    (prepared_scan,) = prepare_scans([scan], GridRequirements(MODEL_GRID, min_coverage_nm))
    return prepared_scan


@pytest.mark.parametrize(
    "values",
    [[0.0, 1.7014118346046923e38, 0.0], [-FLOAT32_MAX, FLOAT32_MAX]],
    ids=["second difference", "percentile range"],
)
def test_extreme_values_outside_vis_nir_are_rejected_without_overflow(values):
    prepared_scan = prepare_scan(values, create_uniform_grid(1, 1, len(values)))
    assert prepared_scan.error["code"] == "not_vis_nir"


@pytest.mark.parametrize("quantity", [None, "reflectance", "percent", "absorbance", "per-10000", "kubelka-munk"])
@pytest.mark.parametrize("grid", [INFRARED_GRID, ASD_GRID], ids=["partial range", "full range"])
@pytest.mark.parametrize("min_coverage_nm", [500, None])
def test_alternating_extreme_values_are_rejected_without_overflow(quantity, grid, min_coverage_nm):
    values = np.resize([FLOAT32_MAX, -FLOAT32_MAX], len(grid))
    prepared_scan = prepare_scan(values, grid, quantity, min_coverage_nm)
    assert prepared_scan.error["code"] == "not_reflectance"


@pytest.mark.parametrize("extreme_value", [FLOAT32_MAX, -FLOAT32_MAX])
def test_one_extreme_band_in_a_partial_range_is_repaired(extreme_value):
    band_slice = ASD_GRID.get_band_slice(INFRARED_GRID.first_nm, INFRARED_GRID.last_nm)
    values = np.where(WAVELENGTHS_NM == 1234, extreme_value, SOIL_SPECTRUM)[band_slice]

    prepared_scan = prepare_scan(values, INFRARED_GRID)

    expected_reflectance = prepare_scan(SOIL_SPECTRUM[band_slice], INFRARED_GRID).resampled_reflectance
    assert prepared_scan.error is None
    np.testing.assert_allclose(prepared_scan.resampled_reflectance, expected_reflectance, atol=1e-5)


@pytest.mark.parametrize("extreme_value", [FLOAT32_MAX, -FLOAT32_MAX])
def test_white_reference_with_extreme_values_fails_with_a_finite_reflectance(extreme_value):
    values = to_float32_array(np.where(WAVELENGTHS_NM >= 1500, extreme_value, 1))

    report = build_white_reference_report([Scan("white", ASD_GRID, values)])

    assert report["passed"] is False
    assert math.isfinite(report["white_references"][0]["reflectance"])
