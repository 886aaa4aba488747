"""The `spectra` argument of the Python API, and the arguments that describe it."""

import numpy as np
import pandas
import pytest

import loamlight
from loamlight import LoamlightError
from tests.support.api_requests import assert_predictions_close, get_message_codes
from tests.support.calibration_requests import SITE_SPECTRA
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM

SPECTRA = pandas.DataFrame(SITE_SPECTRA[:5], pandas.Index(["007", "b", "c", "d", "e"], name="soil"), WAVELENGTHS_NM)


@pytest.mark.parametrize(
    ("spectra", "options", "expected_ids"),
    [
        pytest.param(SPECTRA.reset_index(drop=True)[2:4], {}, [2, 3], id="sliced range index"),
        pytest.param(SPECTRA.reset_index(names="Sample ID")[:2], {}, ["007", "b"], id="id column"),
        pytest.param(
            SPECTRA[:2].set_axis(pandas.MultiIndex.from_tuples([("A", 1), ("A", 2)])),
            {},
            [("A", 1), ("A", 2)],
            id="MultiIndex",
        ),
        pytest.param(
            SPECTRA[:3].set_axis(pandas.Index([7, 8, 7], name="plot")), {"group_by": "id"}, [7, 8], id="grouped by id"
        ),
        pytest.param(SPECTRA.loc["c"], {}, ["c"], id="Series name"),
        pytest.param(SITE_SPECTRA[:2], {}, [0, 1], id="array row indices"),
        pytest.param(SOIL_SPECTRUM, {"ids": "one"}, ["one"], id="string as ids argument"),
    ],
)
def test_derives_ids_from_input(spectra, options, expected_ids):
    assert loamlight.predict(spectra, **options).to_pandas().index.tolist() == expected_ids


def test_repairs_masked_band_as_missing():
    (result,) = loamlight.predict(np.ma.masked_where(WAVELENGTHS_NM == 900, SOIL_SPECTRUM))
    assert "bands_repaired" in get_message_codes(result)


def test_corrects_step_at_splices_nm():
    stepped_spectrum = SOIL_SPECTRUM * np.where(WAVELENGTHS_NM <= 1234, 1.1, 1)
    original_result, stepped_result = loamlight.predict([SOIL_SPECTRUM, stepped_spectrum], splices_nm=[1234])
    assert_predictions_close(original_result, stepped_result, interval_fraction=0.01)


@pytest.mark.parametrize(
    ("spectra", "options", "expected_message"),
    [
        pytest.param(SPECTRA.T, {}, "Transpose it", id="transposed DataFrame"),
        pytest.param(SPECTRA[:0], {}, "no spectra", id="empty DataFrame"),
        pytest.param(None, {}, "no spectra", id="None"),
        pytest.param(SITE_SPECTRA[:5, :100], {}, "Give `wavelengths`", id="unknown band count"),
        pytest.param(
            SITE_SPECTRA[:5].T, {"wavelengths": WAVELENGTHS_NM}, "5 values, for 2151 wavelengths", id="transposed array"
        ),
        pytest.param(
            SOIL_SPECTRUM,
            {"wavelengths": np.where(WAVELENGTHS_NM == 900, np.nan, WAVELENGTHS_NM)},
            "above 0",
            id="NaN wavelength",
        ),
        pytest.param([[0.1, 0.2], [0.1]], {}, "one row per spectrum", id="ragged list"),
        pytest.param(SITE_SPECTRA[:5], {"ids": ["a"]}, "1 `ids` for 5 spectra", id="too few ids"),
        pytest.param(SOIL_SPECTRUM, {"quantity": "counts"}, "`quantity` is 'counts'", id="unknown quantity"),
        pytest.param("missing/*.asd", {}, "matches no file", id="unmatched glob pattern"),
    ],
)
def test_rejects_invalid_input(spectra, options, expected_message):
    with pytest.raises(LoamlightError, match=expected_message):
        loamlight.predict(spectra, **options)
