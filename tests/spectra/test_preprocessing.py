"""`prepare_scans` for a model that requires the full wavelength range."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from loamlight.core.arrays import to_float32_array
from loamlight.formats.synthetic import simulate_soil_reflectance
from loamlight.spectra.grid import ASD_GRID, Grid, create_uniform_grid
from loamlight.spectra.grid_requirements import GridRequirements
from loamlight.spectra.preprocessing import prepare_scans
from loamlight.spectra.scan import Scan
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM

MODEL_GRID = create_uniform_grid(420, 10, 204)
IS_IN_GAP = (WAVELENGTHS_NM > 1350) & (WAVELENGTHS_NM < 1450)


def prepare_scan(values, grid=ASD_GRID, quantity=None):
    scan = Scan("a", grid, to_float32_array(values), quantity=quantity)
    (prepared_scan,) = prepare_scans([scan], GridRequirements(MODEL_GRID))
    return prepared_scan


@pytest.fixture(scope="module")
def expected_reflectance():
    """The resampled reflectance of the unmodified soil spectrum."""
    return prepare_scan(SOIL_SPECTRUM).resampled_reflectance


@given(
    humus=st.floats(0, 1),
    clay=st.floats(0, 1),
    iron=st.floats(0, 1),
    gain=st.floats(0.1, 1.3),
    quantity=st.sampled_from(["reflectance", "percent", "absorbance"]),
)
def test_converts_inferred_quantity_to_reflectance(humus, clay, iron, gain, quantity):
    reflectance = simulate_soil_reflectance(WAVELENGTHS_NM, humus, clay, iron) * gain
    values = {"reflectance": reflectance, "percent": 100 * reflectance, "absorbance": -np.log10(reflectance)}[quantity]

    prepared_scan = prepare_scan(values)

    assert prepared_scan.error is None
    assert prepared_scan.quantity == quantity
    np.testing.assert_allclose(prepared_scan.reflectance, reflectance, rtol=1e-5)


@pytest.mark.parametrize(
    ("values", "declared_quantity", "expected_text"),
    [
        pytest.param(100 * SOIL_SPECTRUM, "reflectance", "percent", id="percent as reflectance"),
        pytest.param(100 * SOIL_SPECTRUM, "absorbance", "percent", id="percent as absorbance"),
        pytest.param(SOIL_SPECTRUM, "percent", "from 0 to 1", id="reflectance as percent"),
        pytest.param(SOIL_SPECTRUM, "absorbance", "as reflectance", id="reflectance as absorbance"),
        pytest.param(-np.log10(SOIL_SPECTRUM), "reflectance", "as absorbance", id="absorbance as reflectance"),
        pytest.param(30000 * SOIL_SPECTRUM, None, "counts", id="raw counts"),
    ],
)
def test_rejects_values_inconsistent_with_quantity(values, declared_quantity, expected_text):
    error = prepare_scan(values, quantity=declared_quantity).error
    assert error["code"] == "not_reflectance"
    assert expected_text in error["text"]


@pytest.mark.parametrize("invalid_value", [np.nan, 0.9, -3.0, 1e30], ids=["NaN", "spike", "negative", "huge"])
class TestSingleInvalidBand:
    @pytest.fixture
    def prepared_scan(self, invalid_value):
        return prepare_scan(np.where(WAVELENGTHS_NM == 1234, invalid_value, SOIL_SPECTRUM))

    def test_is_interpolated(self, prepared_scan, expected_reflectance):
        np.testing.assert_allclose(prepared_scan.resampled_reflectance, expected_reflectance, atol=1e-5)

    def test_is_reported_in_note(self, prepared_scan):
        assert "1234 nm" in prepared_scan.notes[0]["text"]


def test_ignores_missing_bands_outside_model_range(expected_reflectance):
    prepared_scan = prepare_scan(np.where((WAVELENGTHS_NM < 410) | (WAVELENGTHS_NM > 2470), np.nan, SOIL_SPECTRUM))
    assert prepared_scan.error is None
    assert prepared_scan.notes == []
    np.testing.assert_allclose(prepared_scan.resampled_reflectance, expected_reflectance, atol=1e-6)


@pytest.mark.parametrize(
    ("values", "grid"),
    [
        pytest.param(np.where(IS_IN_GAP, np.nan, SOIL_SPECTRUM), ASD_GRID, id="NaN bands"),
        pytest.param(SOIL_SPECTRUM[~IS_IN_GAP], Grid.from_wavelengths(WAVELENGTHS_NM[~IS_IN_GAP]), id="omitted bands"),
    ],
)
def test_rejects_wide_gap_with_its_range(values, grid):
    error = prepare_scan(values, grid).error
    assert error["code"] == "bad_values"
    assert "1350–1450 nm" in error["text"]


def test_reports_missing_visible_range_before_unknown_quantity():
    error = prepare_scan(np.where(WAVELENGTHS_NM < 600, np.nan, SOIL_SPECTRUM)).error
    assert "420–600 nm" in error["text"]


# Random inputs are nearly always rejected, so each of these tests has an explicit example that is accepted.
@given(
    values=st.lists(st.floats(width=32), min_size=2, max_size=300),
    step_nm=st.floats(0.01, 1500),
    first_nm=st.floats(1, 3000),
)
@example(values=SOIL_SPECTRUM[::10].tolist(), step_nm=10, first_nm=350)
def test_arbitrary_values_yield_error_or_finite_reflectance(values, step_nm, first_nm):
    prepared_scan = prepare_scan(values, Grid.from_wavelengths(first_nm + step_nm * np.arange(len(values))))
    assert prepared_scan.error or np.isfinite(prepared_scan.resampled_reflectance).all()


@given(
    inner_wavelengths_nm=st.lists(st.floats(351, 2499), max_size=200),
    quantity=st.sampled_from([None, "reflectance"]),
)
@example(inner_wavelengths_nm=np.geomspace(351, 2499, 600).tolist(), quantity=None)
def test_arbitrary_full_range_grid_yields_gap_error_or_finite_reflectance(inner_wavelengths_nm, quantity):
    wavelengths_nm = np.unique([350, *inner_wavelengths_nm, 2500])

    prepared_scan = prepare_scan(
        simulate_soil_reflectance(wavelengths_nm), Grid.from_wavelengths(wavelengths_nm), quantity
    )

    if prepared_scan.error:
        assert prepared_scan.error["code"] == "bad_values"
    else:
        assert np.isfinite(prepared_scan.resampled_reflectance).all()
