"""Reading lab sheets in each supported file format and table layout."""

import io

import pytest
import xlsxwriter

from tests.support.files import LAB_SHEET_FILES, make_xlsx_file
from tests.support.sheets import parse_lab_sheet

EXPECTED_VALUES = {"A": {"oc": 12.5, "clay": 20}, "B": {"oc": 8, "clay": 35}}
SHEETS_BY_LAYOUT = {
    "one row per sample": "Sample,SOC %,Clay g/kg\nA,1.25,200\nB,0.8,350\n",
    "title, unit row, method row, blank row and footer": (
        "Soil report,Clay and SOC in %\nClient:,Smith\nSample,SOC,Clay\nUnit,%,g/kg\nMethod,Dumas,Pipette\n"
        "A,1.25,200\n,,\nB,0.8,350\nMean,1.0,275\nResults are on dry soil, under 2 mm, sieved, as received\n"
    ),
    "units in footer": "Sample,SOC,Clay\nA,1.25,20\nB,0.8,35\nUnits,%,%\n",
    "repeated header row": "Sample,SOC %,Clay %\nA,1.25,20\nSample,SOC %,Clay %\nB,0.8,35\n",
    "long format": "Sample ID,Analyte,Result,Unit\nA,SOC,1.25,%\nA,Clay,20,%\nB,SOC,8,g/kg\nB,Clay,35,%\n",
    "long format, id in first row only": (
        "Probe;Parameter;Wert;Einheit\nA;Corg;1,25;%\n;Ton;20;%\nB;Corg;0,8;%\n;Ton;35;%\n"
    ),
    "transposed": "Analyte,Unit,Method,A,B\nOrganic carbon,%,Dumas,1.25,0.8\nClay,%,Pipette,20,35\n",
    "transposed, with lab numbers": "Lab No,,701,702\nClient ID,,A,B\nSOC,%,1.25,0.8\nClay,%,20,35\n",
    "one worksheet per property": make_xlsx_file(
        [["Notes"], ["Dry soil"]],
        [["Sample", "SOC %"], ["A", 1.25], ["B", 0.8]],
        [["ID", "Clay %"], ["B", 35], ["A", 20]],
    ),
    "one worksheet per delivery": make_xlsx_file(
        [["Sample", "SOC %", "Clay %"], ["A", 1.25, 20]], [["Sample", "SOC %", "Clay %"], ["B", 0.8, 35]]
    ),
    "non-standard id header": "Lab,Your ref.,SOC %,Clay %\n701,a,1.25,20\n702,b,0.8,35\n",
    "units in cells": "Sample,SOC,Clay\nA,1.25%,20%\nB,0.8%,35%\n",
}
METHOD_ROW_SHEET = "Sample,pH,P\nUnit,-,mg/kg\nMethod,1:5 CaCl2,Bray II\nA,6,12\n"


def parse_resolved_sheet(data, **options):
    """Return the values by sample id and property. Raises UnresolvedSheetError on any question or problem."""
    mapping, values = parse_lab_sheet(data, **options)
    mapping.require_resolved()
    return values


@pytest.mark.parametrize("data", LAB_SHEET_FILES, ids=["CSV", "European CSV", "Excel with unit row"])
def test_reads_same_values_from_each_file_format(data):
    assert parse_resolved_sheet(data) == {"007": {"oc": 12.5, "ph_h2o": 6.5}, "B": {"oc": 1}}


@pytest.mark.parametrize("layout", SHEETS_BY_LAYOUT)
def test_reads_same_values_from_each_layout(layout):
    assert parse_resolved_sheet(SHEETS_BY_LAYOUT[layout]) == EXPECTED_VALUES


def test_merges_two_row_header():
    values = parse_resolved_sheet("Sample,pH,,Clay\n,H2O,KCl,%\nA,6.5,5.6,20\n")
    assert values == {"A": {"ph_h2o": 6.5, "ph_kcl": 5.6, "clay": 20}}


def test_method_row_disambiguates_property():
    _, values = parse_lab_sheet(METHOD_ROW_SHEET)
    assert values["A"] == {"ph_cacl2": 6, "p": 12}


def test_method_row_sets_column_method():
    mapping, _ = parse_lab_sheet(METHOD_ROW_SHEET)
    assert mapping.columns[2].method == "Bray 2"


def test_reads_excel_percent_cells_as_displayed():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        worksheet = workbook.add_worksheet()
        # Excel multiplies the stored value by 100 for the first format, and only appends "%" for the second.
        percent_format = workbook.add_format({"num_format": "0.0%"})
        literal_suffix_format = workbook.add_format({"num_format": '0"%"'})
        worksheet.write_row(2, 1, ["Sample", "SOC", "Clay %"])
        for row_index, (sample_id, lab_values) in enumerate(EXPECTED_VALUES.items(), 3):
            worksheet.write(row_index, 1, sample_id)
            worksheet.write(row_index, 2, lab_values["oc"] / 1000, percent_format)
            worksheet.write(row_index, 3, lab_values["clay"], literal_suffix_format)
    assert parse_resolved_sheet(file.getvalue()) == EXPECTED_VALUES


def test_detects_utf8_from_single_non_ascii_character():
    # U+039C is the upper case of the micro sign. A single-byte encoding would decode it as two characters.
    data = "Sample,CLAY <2 \u039cM (%)\nA,20\n".encode()
    assert parse_resolved_sheet(data) == {"A": {"clay": 20}}
