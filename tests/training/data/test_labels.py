"""Selection of label columns when a property has several lab methods."""

import pandas
import pytest

from loamlight.core.errors import LoamlightError
from loamlight_training.commands.inputs import read_training_inputs
from tests.support.training import FAST_RECIPE, LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, LIBRARY_WAVELENGTHS_NM

SPECTRA = pandas.DataFrame(LIBRARY_SPECTRA, columns=LIBRARY_WAVELENGTHS_NM)
P_VALUES = LIBRARY_LAB_VALUES["clay"]
TWO_METHOD_TABLE = SPECTRA.assign(p=P_VALUES, p_mehlich3=1000 + P_VALUES)


def load_library(tables, **options):
    (library,) = read_training_inputs(tables, FAST_RECIPE, **options).libraries
    return library


@pytest.mark.parametrize(
    ("requested_properties", "expected_methods"),
    [
        (None, {"p": "Not stated", "p_mehlich_3": "Mehlich 3"}),
        (["p", "p_mehlich3"], {"p": "Not stated", "p_mehlich_3": "Mehlich 3"}),
        (["p"], {"p": "Not stated"}),
        (["p_mehlich3"], {"p": "Mehlich 3"}),
    ],
)
def test_each_lab_method_is_its_own_property(requested_properties, expected_methods):
    library = load_library(TWO_METHOD_TABLE, properties=requested_properties)
    assert {name: spec.method for name, spec in library.properties.items()} == expected_methods


def test_method_specific_property_is_converted_to_the_standard_unit():
    library = load_library(SPECTRA.assign(**{"p": P_VALUES, "P Olsen (mg/100 g)": P_VALUES}))
    assert library.train.labels[:, 1] == pytest.approx(10 * library.train.labels[:, 0])


@pytest.mark.parametrize("requested_properties", [None, ["p", "p_mehlich3"]])
def test_merged_table_with_one_method_does_not_add_to_the_other_method(requested_properties):
    tables = [TWO_METHOD_TABLE[:140], TWO_METHOD_TABLE[140:].drop(columns="p")]
    library = load_library(tables, properties=requested_properties)
    labels = pandas.DataFrame(library.train.labels, columns=list(library.properties))
    assert labels["p"].max() < 1000
    assert labels["p_mehlich_3"].notna().all()


def test_merged_tables_accept_a_request_for_two_stated_methods():
    table = SPECTRA.assign(p_olsen=P_VALUES, p_mehlich3=2 * P_VALUES)
    library = load_library([table[:140], table[140:]], properties=["p_olsen", "p_mehlich3"])
    assert list(library.properties) == ["p_olsen", "p_mehlich_3"]


def test_rejects_two_columns_with_the_same_method():
    with pytest.raises(LoamlightError, match="Two columns contain p"):
        load_library(SPECTRA.assign(p_olsen=P_VALUES, olsen_p=P_VALUES))
