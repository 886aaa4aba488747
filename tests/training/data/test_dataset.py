"""Rejection of tables that cannot be loaded as a training library."""

import pytest

from loamlight.core.errors import LoamlightError
from tests.support.training import LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, make_library

OC_VALUES = LIBRARY_LAB_VALUES["oc"]


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        pytest.param(
            {"spectra": LIBRARY_SPECTRA[:12], "oc": OC_VALUES},
            "oc has 12 training values, and at least 30",
            id="too-few-rows",
        ),
        pytest.param({"oc": [5] * 200}, "oc is constant", id="constant-property"),
        pytest.param({"sample_id": range(200)}, "no column of lab values", id="no-lab-values"),
        pytest.param(
            {"clay": LIBRARY_LAB_VALUES["clay"] * 10}, "put the column's unit in its heading", id="values-out-of-range"
        ),
        pytest.param(
            {"oc": OC_VALUES, "split": ["maybe"] * 200}, "row 2, `split` is 'maybe'", id="invalid-split-value"
        ),
        pytest.param({"oc": OC_VALUES, "group": [1, 2] * 100}, "2 groups", id="too-few-groups"),
        pytest.param(
            {"spectra": LIBRARY_SPECTRA * 1e4, "oc": OC_VALUES}, "200 of 200 spectra are unusable", id="invalid-spectra"
        ),
    ],
)
def test_rejects_unusable_table(tmp_path, columns, expected_message):
    with pytest.raises(LoamlightError, match=expected_message):
        make_library(tmp_path, **columns)
