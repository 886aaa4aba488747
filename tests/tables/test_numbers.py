"""Parsing band values from text cells."""

import numpy as np
import pytest

from loamlight.tables.numbers import parse_band_values

NON_NUMERIC_CELLS = ["true", "[1]", "1;2", '"2"', "2 NA"]


@pytest.mark.parametrize("cell", NON_NUMERIC_CELLS)
def test_parses_non_numeric_cell_as_nan(cell):
    values, _ = parse_band_values(["0,5", cell, "", "NA", "1E-02", ".25"])
    np.testing.assert_allclose(values, [0.5, np.nan, np.nan, np.nan, 0.01, 0.25])


@pytest.mark.parametrize("cell", NON_NUMERIC_CELLS)
@pytest.mark.parametrize(
    ("first_cell", "trailing_cells"),
    [("1", []), ("0,5", ["", "NA", "1E-02", ".25"])],
    ids=["after an integer", "among missing values"],
)
def test_returns_index_of_non_numeric_cell(cell, first_cell, trailing_cells):
    _, invalid_indices = parse_band_values([first_cell, cell, *trailing_cells])
    assert invalid_indices == [1]
