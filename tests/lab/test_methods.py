"""The comparison of lab methods."""

import pytest

from loamlight.lab.column_overrides import ColumnOverride
from loamlight.lab.methods import UNSPECIFIED_METHOD, MethodMatch, compare_methods
from tests.support.sheets import get_column_questions, parse_lab_sheet


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Walkley-Black", "walkley-black", MethodMatch.SAME),
        (UNSPECIFIED_METHOD, UNSPECIFIED_METHOD, MethodMatch.SAME),
        ("Walkley-Black", UNSPECIFIED_METHOD, MethodMatch.UNKNOWN),
        (UNSPECIFIED_METHOD, "Walkley-Black", MethodMatch.UNKNOWN),
        ("Walkley-Black", "Dry combustion", MethodMatch.DIFFERENT),
    ],
)
def test_compare_methods(first, second, expected):
    assert compare_methods(first, second) is expected


def test_columns_whose_methods_differ_only_by_case_get_a_question():
    overrides = {
        "First": ColumnOverride(property="p", unit="mg/kg", method="Resin X"),
        "Second": ColumnOverride(property="p", unit="mg/kg", method="resin x"),
    }
    mapping, _ = parse_lab_sheet("Sample,First,Second\nA,10,12\nB,20,23\n", columns=overrides)
    assert get_column_questions(mapping).keys() == {"First", "Second"}
