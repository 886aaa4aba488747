"""The `Results` class of the Python API, and its conversion to a DataFrame."""

import numpy as np
import pandas
import pytest

import loamlight
from tests.support.calibration_requests import SITE_SPECTRA
from tests.support.synthetic_spectra import WAVELENGTHS_NM

SPECTRA = pandas.DataFrame(SITE_SPECTRA[:5], pandas.Index(["007", "b", "c", "d", "e"], name="soil"), WAVELENGTHS_NM)


@pytest.fixture(scope="module")
def results():
    """Sample "b" is rejected for a non-numeric cell at 1050 nm."""
    spectra = SPECTRA.astype(object)
    spectra.loc["b", 1050] = "oops"
    return loamlight.predict(spectra)


@pytest.fixture(scope="module")
def table(results):
    return results.to_pandas()


def test_units_include_derived_property(results):
    assert results.units["om"] == "g/kg"


def test_table_preserves_input_index(table):
    assert table.index.tolist() == SPECTRA.index.tolist()


@pytest.mark.parametrize(
    ("column", "key"), [("oc", "value"), ("oc_lower", "lower"), ("oc_upper", "upper"), ("oc_grade", "grade")]
)
def test_table_has_column_per_prediction_field(results, table, column, key):
    assert table.loc["007", column] == results[0]["predictions"]["oc"][key]


def test_rejected_row_has_nan_prediction(table):
    assert table.loc["b", "status"] == "rejected"
    assert np.isnan(table.loc["b", "oc"])


def test_rejected_row_message_names_invalid_cell(table):
    assert "Column 1050.0 holds 'oops'" in table.loc["b", "messages"]


def test_table_has_same_columns_without_any_prediction(table):
    white_reference_table = loamlight.predict(np.ones(2151)).to_pandas()
    assert white_reference_table.columns.tolist() == table.columns.tolist()
