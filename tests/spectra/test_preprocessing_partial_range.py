"""`prepare_scans` for a model that accepts a partial wavelength range."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from loamlight.core.arrays import to_float32_array
from loamlight.spectra.grid import ASD_GRID, Grid, create_uniform_grid
from loamlight.spectra.grid_requirements import GridRequirements, find_contiguous_ranges
from loamlight.spectra.preprocessing import prepare_scans
from loamlight.spectra.scan import Scan
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM

MODEL_GRID = create_uniform_grid(420, 10, 204)
MIN_COVERAGE_NM = 500
VALUES_BY_QUANTITY = {
    "reflectance": SOIL_SPECTRUM,
    "percent": 100 * SOIL_SPECTRUM,
    "absorbance": -np.log10(SOIL_SPECTRUM),
}


def prepare_scan(values, grid=ASD_GRID, calibration_ranges_nm=None, **scan_fields):
    scan = Scan("a", grid, to_float32_array(values), **scan_fields)
    (prepared_scan,) = prepare_scans([scan], GridRequirements(MODEL_GRID, MIN_COVERAGE_NM, calibration_ranges_nm))
    return prepared_scan


def prepare_cropped_scan(values, range_nm, **scan_fields):
    """Prepare only the bands of `values`, a spectrum on `ASD_GRID`, that are within `range_nm`."""
    band_slice = ASD_GRID.get_band_slice(*range_nm)
    return prepare_scan(values[band_slice], Grid.from_wavelengths(WAVELENGTHS_NM[band_slice]), **scan_fields)


def prepare_padded_scan(values, range_nm):
    """Prepare `values`, a spectrum on `ASD_GRID`, with NaN outside `range_nm`."""
    first_nm, last_nm = range_nm
    return prepare_scan(np.where((first_nm <= WAVELENGTHS_NM) & (last_nm >= WAVELENGTHS_NM), values, np.nan))


def find_observed_ranges(prepared_scan):
    return find_contiguous_ranges(MODEL_GRID, ~np.isnan(prepared_scan.resampled_reflectance))


@pytest.fixture(scope="module")
def full_range_reflectance():
    scan = Scan("a", ASD_GRID, to_float32_array(SOIL_SPECTRUM))
    return prepare_scans([scan], GridRequirements(MODEL_GRID))[0].resampled_reflectance


@pytest.mark.parametrize("range_nm", [(1100, 2500), (1350, 2150), (900, 1700), (350, 1075), (580, 1100)], ids=str)
@pytest.mark.parametrize("quantity", VALUES_BY_QUANTITY)
class TestQuantity:
    def test_is_inferred(self, range_nm, quantity):
        prepared_scan = prepare_cropped_scan(VALUES_BY_QUANTITY[quantity], range_nm)
        assert prepared_scan.error is None
        assert prepared_scan.quantity == quantity

    def test_rejects_wrong_declaration(self, range_nm, quantity):
        wrong_quantity = "reflectance" if quantity == "absorbance" else "absorbance"
        prepared_scan = prepare_cropped_scan(VALUES_BY_QUANTITY[quantity], range_nm, quantity=wrong_quantity)
        assert prepared_scan.error["code"] == "not_reflectance"


def test_requires_declared_quantity_without_diagnostic_bands():
    assert "State the `quantity`" in prepare_cropped_scan(SOIL_SPECTRUM, (1950, 2500)).error["text"]


def test_accepts_declared_quantity_without_diagnostic_bands():
    assert prepare_cropped_scan(SOIL_SPECTRUM, (1950, 2500), quantity="reflectance").error is None


@pytest.mark.parametrize(
    ("range_nm", "expected_range_nm"),
    [((350, 1075), (420, 1070)), ((1351, 2500), (1350, 2450)), ((350, 2441), (420, 2440))],
    ids=str,
)
class TestShortScan:
    def test_cropped_scan_covers_its_range(self, range_nm, expected_range_nm):
        prepared_scan = prepare_cropped_scan(SOIL_SPECTRUM, range_nm)
        assert prepared_scan.error is None
        assert prepared_scan.notes == []
        assert find_observed_ranges(prepared_scan) == [expected_range_nm]

    def test_padded_scan_covers_its_range_within_20_nm(self, range_nm, expected_range_nm):
        prepared_scan = prepare_padded_scan(SOIL_SPECTRUM, range_nm)
        assert find_observed_ranges(prepared_scan) == [pytest.approx(expected_range_nm, abs=20)]


@pytest.mark.parametrize("range_nm", [(350, 1075), (1351, 2500), (350, 2441)], ids=str)
@pytest.mark.parametrize("prepare_short_scan", [prepare_cropped_scan, prepare_padded_scan], ids=["cropped", "padded"])
def test_short_scan_matches_full_range_scan_on_observed_bands(range_nm, prepare_short_scan, full_range_reflectance):
    actual = prepare_short_scan(SOIL_SPECTRUM, range_nm).resampled_reflectance

    is_observed = ~np.isnan(actual)
    assert is_observed.any()
    np.testing.assert_allclose(actual[is_observed], full_range_reflectance[is_observed], rtol=6e-3)


@pytest.mark.parametrize("fill_value", [np.nan, 0, 7.0], ids=["NaN", "zero", "out of range"])
class TestAtmosphericWaterBands:
    @pytest.fixture
    def prepared_scan(self, fill_value):
        is_water_band = (abs(WAVELENGTHS_NM - 1400) < 50) | (abs(WAVELENGTHS_NM - 1880) < 80)
        return prepare_scan(np.where(is_water_band, fill_value, SOIL_SPECTRUM))

    def test_are_excluded(self, prepared_scan):
        assert prepared_scan.error is None
        assert find_observed_ranges(prepared_scan) == [(420, 1330), (1470, 1780), (1980, 2450)]

    def test_are_reported_in_note(self, prepared_scan):
        (note,) = prepared_scan.notes
        assert note["code"] == "bands_left_out"
        assert "1340–1460, 1790–1970 nm" in note["text"]


def test_rejects_grid_below_min_coverage():
    assert prepare_cropped_scan(SOIL_SPECTRUM, (1350, 1650)).error["code"] == "range_too_short"


def test_rejects_observed_bands_below_min_coverage():
    assert prepare_padded_scan(SOIL_SPECTRUM, (350, 800)).error["code"] == "bad_values"


@pytest.mark.parametrize(
    ("range_nm", "splice_nm"), [((350, 1075), 1000), ((1350, 2500), 1800)], ids=["silicon detector", "FT-NIR"]
)
def test_does_not_correct_single_detector_at_asd_splices(range_nm, splice_nm, full_range_reflectance):
    step_gain = 1.02
    values = SOIL_SPECTRUM * np.where(splice_nm < WAVELENGTHS_NM, step_gain, 1)

    actual = prepare_cropped_scan(values, range_nm).resampled_reflectance

    np.testing.assert_array_equal(actual, prepare_cropped_scan(values, range_nm, splices_nm=()).resampled_reflectance)
    band_indices = MODEL_GRID.wavelengths_nm.searchsorted([splice_nm - 20, splice_nm + 20])
    np.testing.assert_allclose(actual[band_indices] / full_range_reflectance[band_indices], [1, step_gain], rtol=1e-3)


# Random inputs are nearly always rejected, so the explicit example is one that is accepted.
@given(
    values=st.lists(st.floats(width=32), min_size=2, max_size=300),
    step_nm=st.floats(0.01, 60),
    first_nm=st.floats(1, 3000),
    calibration_ranges_nm=st.sampled_from([None, ((900, 1300), (1500, 1700))]),
)
@example(values=SOIL_SPECTRUM[:800:10].tolist(), step_nm=10, first_nm=350, calibration_ranges_nm=None)
def test_arbitrary_values_yield_error_or_min_coverage(values, step_nm, first_nm, calibration_ranges_nm):
    grid = Grid.from_wavelengths(first_nm + step_nm * np.arange(len(values)))

    prepared_scan = prepare_scan(values, grid, calibration_ranges_nm, quantity="reflectance", is_quantity_certain=True)

    # `MIN_COVERAGE_NM` is 50 bands of `MODEL_GRID`.
    assert prepared_scan.error or np.isfinite(prepared_scan.resampled_reflectance).sum() >= 50
