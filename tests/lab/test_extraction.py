"""Extracting lab results from a sheet's rows: id matching, detection limits, remarks and invalid cells."""

import pytest

from loamlight.lab.column_mapping import UnresolvedSheetError
from tests.support.sheets import parse_lab_sheet

REMARKS_SHEET = "id,P flag,P ppm,K ppm,CaCO3 %\nLOD,,,10,\nA,<,10,<LOD,<LOD\nB,,2.4*,>500,insufficient sample\nC,,,,1\n"


def parse_resolved_sheet(data, **options):
    """Return the values by sample id and property. Raises UnresolvedSheetError on any question or problem."""
    mapping, values = parse_lab_sheet(data, **options)
    mapping.require_resolved()
    return values


def test_matches_ids_ignoring_leading_zeros_case_and_separator_style():
    values = parse_resolved_sheet("id,SOC %\n7,1\ns 1,2\n", ids=["007", "S-01"])
    assert values == {"007": {"oc": 10}, "S-01": {"oc": 20}}


@pytest.mark.parametrize(
    ("data", "scanned_ids", "expected"),
    [
        pytest.param("id,SOC %\n1.1,1\n1.01,2\n111,3\n", ["1.1", "1-11"], {"1.1": {"oc": 10}}, id="similar numbers"),
        pytest.param("id,SOC %\nA,1\na,2\n", ["007", "A", "B", "C"], {"A": {"oc": 10}}, id="different case"),
    ],
)
def test_does_not_match_two_different_ids_to_one_sample(data, scanned_ids, expected):
    assert parse_resolved_sheet(data, ids=scanned_ids) == expected


def test_parses_detection_limits_and_remarks():
    _, values = parse_lab_sheet(REMARKS_SHEET)
    assert values == {
        "A": {"p": 5, "k": 5, "caco3": None},
        "B": {"p": 2.4, "k": None, "caco3": None},
        "C": {"caco3": 10},
    }


def test_lists_above_range_samples_in_column_notes():
    mapping, _ = parse_lab_sheet(REMARKS_SHEET)
    assert mapping.columns[3].notes[1] == "Above the method's range, and not used: B."


@pytest.mark.parametrize(
    "data",
    ["id,P ppm,P qualifier\nA,4,U\n", "id,Analyte,Result,Unit,Flag\nA,P,4,ppm,U\n"],
    ids=["wide format", "long format"],
)
def test_treats_undetected_qualifier_as_below_detection_limit(data):
    assert parse_resolved_sheet(data) == {"A": {"p": 2}}


def test_reports_all_questions_and_problems_in_one_error():
    with pytest.raises(UnresolvedSheetError) as exception_info:
        parse_resolved_sheet("Sample,SOC,pH,Clay %\nA,1,6,250\nB,1,6,5-10\nC,1,6,2,5\n")
    assert list(exception_info.value.questions) == ["SOC", "pH"]
    extra_cell_problem, out_of_range_problem, non_numeric_problem = exception_info.value.problems
    assert extra_cell_problem.startswith("Row 4 has more cells than the")
    assert out_of_range_problem.startswith("In row 2 of column 'Clay %':")
    assert non_numeric_problem.startswith("In row 3 of column 'Clay %',")
