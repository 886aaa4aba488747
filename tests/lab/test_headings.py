"""Parsing a column header into a property, a unit and a lab method."""

import pytest

from loamlight.lab.headings import parse_column_header
from loamlight.soil.units import get_conversion_factor

# (header, property name, conversion factor to the stored unit, method). pH and custom properties have no factor.
UNAMBIGUOUS_HEADERS = [
    ("SOC %", "oc", 10, None),
    ("Corg [g kg-1]", "oc", 1, None),
    ("Organic Carbon (Walkley-Black) %", "oc", 10, "Walkley-Black"),
    ("OM% LOI", "om", 10, "Loss on ignition"),
    ("Clay g/kg", "clay", 0.1, None),
    ("sand_pct", "sand", 1, None),
    ("CaCO₃ (%)", "caco3", 10, None),
    ("Total N (mg/kg)", "n", 0.001, None),
    ("Olsen P (ppm)", "p", 1, "Olsen"),
    ("Total P, g/kg", "p_total", 1, None),
    ("Exch. K (cmol(+)/kg)", "k", 390.98, None),
    ("Mg (mg/kg)", "mg", 1, None),
    ("Mg mg/100g", "mg", 10, None),
    ("CEC meq/100g", "cec", 1, None),
    ("CEC (mmolc/kg)", "cec", 0.1, None),
    ("pH (H2O)", "ph_h2o", None, None),
    ("pH.in.CaCl2", "ph_cacl2", None, None),
    ("pH 1:5 water", "ph_h2o", None, "pH at 1:5"),
    ("K2O mg/kg", "k", 0.83015, None),
    ("P (mg P2O5/100 g)", "p", 4.3642, None),
    ("Total P2O5 %", "p_total", 4.3642, None),
    ("Total Organic Carbon (%)", "oc", 10, None),
    ("Total organic carbon (TOC), % w/w", "oc", 10, None),
    ("SOC (g C/kg)", "oc", 1, None),
    ("OC_perc", "oc", 10, None),
    ("Total N (% DM)", "n", 10, None),
    ("TKN mg/kg", "n", 0.001, None),
    ("Clay (<2 µm) %", "clay", 1, None),
    ("Clay < 0.002 mm, wt%", "clay", 1, None),
    ("Silt 2-63 µm (%)", "silt", 1, "2-63 μm"),
    ("Sand 0,05–2 mm g/kg", "sand", 0.1, "0,05–2 mm"),
    ("Potassium ppm K", "k", 1, None),
    ("Magnesium (Mg) mg/kg", "mg", 1, None),
    ("Exch. Ca me%", "ca", 200.39, None),
    ("CEC (m.e./100 g)", "cec", 1, None),
    ("Bray P2 ppm", "p", 1, "Bray 2"),
    ("Bray-1 P ppm", "p", 1, "Bray 1"),
    ("P1 (Weak Bray) ppm", "p", 1, "Bray 1"),
    ("Mehlich-3 K (ppm)", "k", 1, "Mehlich 3"),
    ("K (aqua regia) mg/kg", "k_total", 0.001, "Aqua regia"),
    ("pH 0.01 M CaCl2", "ph_cacl2", None, None),
    ("pHw", "ph_h2o", None, None),
    ("Ton %", "clay", 1, None),
    ("Matière organique (g/kg)", "om", 1, None),
    ("Carbono orgânico g kg⁻¹", "oc", 1, None),
    ("Available N (mg/kg)", "available_n", None, None),
    ("NO3-N ppm", "no3_n", None, None),
    ("Fine sand %", "fine_sand", None, None),
    ("Ca saturation %", "ca_saturation", None, None),
    ("Inorganic carbon %", "inorganic_carbon", None, None),
    ("Total Ca %", "total_ca", None, None),
    ("C/N", "c_n", None, None),
    ("EC (dS/m)", "ec", None, None),
]
EXPECTED_PROPERTY_NAMES = {header: name for header, name, _, _ in UNAMBIGUOUS_HEADERS}
EXPECTED_FACTORS = {header: factor for header, _, factor, _ in UNAMBIGUOUS_HEADERS if factor is not None}
EXPECTED_METHODS = {header: method for header, _, _, method in UNAMBIGUOUS_HEADERS}


@pytest.mark.parametrize("header", EXPECTED_PROPERTY_NAMES)
def test_identifies_property_without_ambiguity(header):
    parsed_header = parse_column_header(header)
    assert parsed_header.property_name == EXPECTED_PROPERTY_NAMES[header]
    assert parsed_header.ambiguity is None


@pytest.mark.parametrize("header", EXPECTED_FACTORS)
def test_extracts_unit_with_expected_conversion_factor(header):
    factor = get_conversion_factor(EXPECTED_PROPERTY_NAMES[header], parse_column_header(header).unit)
    assert factor == pytest.approx(EXPECTED_FACTORS[header])


@pytest.mark.parametrize("header", EXPECTED_METHODS)
def test_extracts_lab_method(header):
    assert parse_column_header(header).method == EXPECTED_METHODS[header]


@pytest.mark.parametrize(
    "header",
    [
        "pH",
        "1:1 Soil pH",
        "Total carbon %",
        "C (%)",
        "LOI %",
        "N (mg/kg)",
        "K %",
        "P g/kg",
        "Silt 20-50 µm %",
        "SOC t/ha",
        "Clay (ISO 11277) %",
        "K2O",
    ],
)
def test_reports_ambiguity_if_header_may_name_standard_property(header):
    assert parse_column_header(header).ambiguity


@pytest.mark.parametrize("header", ["Depth (cm)", "Lab No", "SOC sd (%)", "P flag", "Core"])
def test_marks_sample_metadata_header_as_descriptive(header):
    assert parse_column_header(header).is_descriptive
