"""Inferring the role of a lab sheet's columns: the questions for ambiguous ones, and the overrides that answer them."""

import pytest

from loamlight.core.errors import LoamlightError
from loamlight.lab.column_mapping import UnresolvedSheetError
from loamlight.lab.column_overrides import ColumnOverride
from tests.support.files import make_xlsx_file
from tests.support.sheets import get_column_questions, parse_lab_sheet

UNAMBIGUOUS_SHEET = "Sample,SOC %,Clay g/kg\nA,1.25,200\nB,0.8,350\n"
NUMERIC_IDS = ["1", "2", "3"]
TWO_ID_COLUMNS_SHEET = "Lab No,Client ID,SOC %\n1,3,1\n2,1,2\n3,2,3\n"
TWO_DEPTHS_SHEET = "Sample,Depth cm,SOC %\nA,0-15,2\nA,15-30,1\nB,0-15,3\n"
REPEATED_ID_WORKBOOK = make_xlsx_file([["Sample", "SOC %"], ["A", 2]], [["Sample", "SOC %"], ["A", 2.1]])


def parse_resolved_sheet(data, **options):
    """Return the values by sample id and property. Raises UnresolvedSheetError on any question or problem."""
    mapping, values = parse_lab_sheet(data, **options)
    mapping.require_resolved()
    return values


def collect_questions(data, **options):
    mapping, _ = parse_lab_sheet(data, **options)
    return get_column_questions(mapping)


class TestAmbiguousHeaders:
    @pytest.mark.parametrize("header", ["OM", "pH", "1:1 Soil pH", "K mg/L", "K2O", "Total carbon %", "K %"])
    def test_asks_about_ambiguous_header(self, header):
        assert list(collect_questions(f"Sample,{header}\nA,6\n")) == [header]

    @pytest.mark.parametrize(
        ("header", "answer", "expected"),
        [
            pytest.param("OM", "%", {"om": 60}, id="unit"),
            pytest.param("OM", "OM %", {"om": 60}, id="same property and unit"),
            pytest.param("OM", "SOC %", {"oc": 60}, id="different property and unit"),
            pytest.param("OM", ColumnOverride(unit="g kg-1"), {"om": 6}, id="ColumnOverride"),
            pytest.param("pH", "CaCl2", {"ph_cacl2": 6}, id="pH in CaCl2"),
            pytest.param("1:1 Soil pH", "water", {"ph_h2o": 6}, id="pH in water"),
            pytest.param("K mg/L", "mg/kg", {"k": 6}, id="replacement unit"),
            pytest.param("K2O", "mg/100 g", {"k": 49.809}, id="unit of oxide"),
            pytest.param("Total carbon %", "oc", {"oc": 60}, id="property"),
            pytest.param("Total carbon %", "Total carbon %", {"total_carbon": 6}, id="header confirmed"),
            pytest.param("K %", "K saturation %", {"k_saturation": 6}, id="custom property"),
        ],
    )
    def test_answer_resolves_ambiguous_header(self, header, answer, expected):
        assert parse_resolved_sheet(f"Sample,{header}\nA,6\n", columns={header: answer}) == {"A": expected}

    def test_asks_again_if_answer_leaves_property_ambiguous(self):
        questions = collect_questions("Sample,Total carbon\nA,6\n", columns={"Total carbon": "%"})
        assert list(questions) == ["Total carbon"]

    def test_asks_about_both_columns_with_duplicate_header(self):
        assert list(collect_questions("id,SOC %,SOC %\nA,1,2\n")) == ["SOC %", "SOC % (column C)"]

    def test_rejects_override_for_unknown_column(self):
        with pytest.raises(LoamlightError, match="no column 'OC'"):
            parse_lab_sheet(UNAMBIGUOUS_SHEET, columns={"OC": "%"})


class TestIdColumn:
    def test_asks_if_two_columns_match_scanned_ids_differently(self):
        assert list(collect_questions(TWO_ID_COLUMNS_SHEET, ids=NUMERIC_IDS)) == ["Lab No", "Client ID"]

    def test_answer_selects_id_column(self):
        values = parse_resolved_sheet(TWO_ID_COLUMNS_SHEET, ids=NUMERIC_IDS, columns={"Client ID": "sample id"})
        assert values == {"3": {"oc": 10}, "1": {"oc": 20}, "2": {"oc": 30}}

    def test_accepts_two_identical_id_columns(self):
        values = parse_resolved_sheet("Lab No,Client ID,SOC %\n1,1,1\n2,2,2\n", ids=NUMERIC_IDS)
        assert values == {"1": {"oc": 10}, "2": {"oc": 20}}

    def test_asks_if_only_lab_numbers_match_scanned_ids(self):
        assert "Lab No" in collect_questions("Lab No,Client ID,SOC %\n1,N7,1\n2,N9,2\n", ids=NUMERIC_IDS)


class TestRepeatedIds:
    def test_suggests_filter_if_id_repeats_across_depths(self):
        assert "only 0-15" in collect_questions(TWO_DEPTHS_SHEET)["Depth cm"]

    def test_filter_selects_one_depth(self):
        assert parse_resolved_sheet(TWO_DEPTHS_SHEET, columns={"Depth cm": "only 15-30"}) == {"A": {"oc": 10}}

    def test_excludes_sample_with_conflicting_values_if_depth_is_ignored(self):
        assert parse_resolved_sheet(TWO_DEPTHS_SHEET, columns={"Depth cm": "ignore"}) == {"B": {"oc": 30}}

    def test_matches_scanned_ids_that_include_depth(self):
        values = parse_resolved_sheet(TWO_DEPTHS_SHEET, ids=["A_0-15", "A_15-30"])
        assert values == {"A_0-15": {"oc": 20}, "A_15-30": {"oc": 10}}

    def test_asks_if_id_repeats_across_fields(self):
        assert "Field" in collect_questions("Field,Sample,SOC %\nNorth,A,2\nSouth,A,2.1\n")

    def test_asks_if_id_repeats_across_worksheets(self):
        assert "Worksheet" in collect_questions(REPEATED_ID_WORKBOOK)

    def test_filter_selects_one_worksheet(self):
        assert parse_resolved_sheet(REPEATED_ID_WORKBOOK, columns={"Worksheet": "only Sheet2"}) == {"A": {"oc": 21}}


class TestLabMethods:
    @pytest.mark.parametrize(
        ("data", "expected"),
        [
            pytest.param(
                "id,Bray P1 ppm,Bray P2 ppm\nA,1,2\n", {"A": {"p_bray_1": 1, "p_bray_2": 2}}, id="wide format"
            ),
            pytest.param(
                "id,Test,Result,Units,Method\nA,P,1,ppm,Olsen\nB,P,2,ppm,Colwell\n",
                {"A": {"p_olsen": 1}, "B": {"p_colwell": 2}},
                id="long format",
            ),
        ],
    )
    def test_splits_property_by_method(self, data, expected):
        assert parse_resolved_sheet(data) == expected

    def test_asks_if_method_column_has_several_methods(self):
        questions = collect_questions("id,P ppm,P method\nA,1,Olsen\nB,2,Bray\n")
        assert "several methods" in questions["P method"]

    def test_method_override_sets_column_method(self):
        mapping, _ = parse_lab_sheet(UNAMBIGUOUS_SHEET, methods={"SOC": "Dumas"})
        assert mapping.columns[1].method == "Dumas"

    def test_rejects_method_override_for_absent_property(self):
        with pytest.raises(UnresolvedSheetError, match="'om', which the sheet lacks"):
            parse_resolved_sheet(UNAMBIGUOUS_SHEET, methods={"om": "Dumas"})
