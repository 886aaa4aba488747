"""Merging of tables with different wavelength ranges, properties and lab methods into one library."""

import numpy as np
import pandas
import pytest

from loamlight.core.errors import LoamlightError
from loamlight_training.commands.inputs import read_training_inputs
from tests.support.training import FAST_RECIPE, LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, LIBRARY_WAVELENGTHS_NM

PARTIAL_RANGE_RECIPE = FAST_RECIPE.model_copy(update={"narrowest_nm": 500})
OC_VALUES = LIBRARY_LAB_VALUES["oc"]
ABOUT_TOML = """
credit = "Local lab."
quantity = "absorbance"
properties.oc.method = "Dumas"

[tables."table 2"]
credit = "Public library."
properties.oc.method = "Walkley-Black"
"""


def make_table(row_slice, first_nm=400, **columns):
    spectra = pandas.DataFrame(LIBRARY_SPECTRA[row_slice], columns=LIBRARY_WAVELENGTHS_NM)
    return spectra.loc[:, first_nm:].assign(**columns)


@pytest.fixture(scope="module")
def merged_library(tmp_path_factory):
    """Three merged tables. The training rows are 120 of table 2, then all 30 of table 3, then all 20 of table 1."""
    about_path = tmp_path_factory.mktemp("merge") / "about.toml"
    about_path.write_text(ABOUT_TOML)
    absorbance = -np.log10(make_table(slice(20), first_nm=1950))
    tables = [
        absorbance.assign(**{"SOC %": OC_VALUES[:20] / 10}),
        make_table(slice(50, 200), oc=OC_VALUES[50:], clay=LIBRARY_LAB_VALUES["clay"][50:]),
        make_table(slice(20, 50), om=1.724 * OC_VALUES[20:50]),
    ]
    (library,) = read_training_inputs(tables, PARTIAL_RANGE_RECIPE, about=about_path).libraries
    return library


def test_orders_sources_by_descending_size(merged_library):
    assert [source.name for source in merged_library.sources] == ["table 2", "table 3", "table 1"]


@pytest.mark.parametrize(
    ("field_name", "expected"),
    [
        pytest.param("rows", [120, 30, 20], id="training-row-count"),
        pytest.param("range_nm", [(420, 2450), (420, 2450), (1950, 2450)], id="wavelength-range"),
        pytest.param("credit", ["Public library.", "Not stated.", "Local lab."], id="credit"),
    ],
)
def test_summarizes_each_source(merged_library, field_name, expected):
    assert [getattr(source, field_name) for source in merged_library.sources] == expected


def test_source_summary_has_its_own_lab_method(merged_library):
    assert merged_library.sources[2].methods == {"oc": "Dumas"}


def test_property_with_differing_methods_is_marked_as_pooled(merged_library):
    assert merged_library.properties["oc"].method == "Walkley-Black, pooled with other labs' methods"


def test_properties_are_union_without_organic_matter(merged_library):
    assert list(merged_library.properties) == ["oc", "clay"]


def test_holds_out_one_fifth_of_largest_table_only(merged_library):
    assert len(merged_library.test) == 30


def test_converts_organic_matter_to_carbon(merged_library):
    np.testing.assert_allclose(merged_library.train.labels[120:150, 0], OC_VALUES[20:50])


def test_converts_percent_to_standard_unit(merged_library):
    np.testing.assert_allclose(merged_library.train.labels[150:, 0], OC_VALUES[:20])


def test_converts_absorbance_table_to_reflectance(merged_library):
    # Both slices are the 51 bands from 1950 to 2450 nm.
    np.testing.assert_allclose(merged_library.train.reflectance[-20:, -51:], LIBRARY_SPECTRA[:20, 155:206], rtol=1e-5)


def test_labels_are_nan_for_tables_without_property(merged_library):
    np.testing.assert_array_equal(merged_library.train.labels[120:, 1], np.full(50, np.nan))


def test_full_range_recipe_uses_intersection_of_wavelength_ranges():
    tables = [
        make_table(slice(150), oc=OC_VALUES[:150]),
        make_table(slice(150, 200), first_nm=1100, oc=OC_VALUES[150:]),
    ]

    (library,) = read_training_inputs(tables, FAST_RECIPE).libraries

    assert str(library.grid) == "1100–2450"


@pytest.mark.parametrize(
    ("second_table_columns", "expected_message"),
    [
        pytest.param({"Iron mg/kg": range(50)}, "iron in different units", id="different-units"),
        pytest.param({"depth": range(50)}, "table 2: It has no lab values", id="no-lab-values"),
    ],
)
def test_rejects_incompatible_table(second_table_columns, expected_message):
    tables = [make_table(slice(150), **{"Iron %": range(150)}), make_table(slice(150, 200), **second_table_columns)]
    with pytest.raises(LoamlightError, match=expected_message):
        read_training_inputs(tables, PARTIAL_RANGE_RECIPE)
