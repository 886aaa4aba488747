"""Parsing of the units in lab reports, and conversion factors to each property's standard unit."""

import re
import unicodedata

from loamlight.soil.properties import PROPERTIES

_PER_KG_PATTERN = r"(?:\s*/\s*kg|[\s._]*kg[\s^]*-?1?)"
_PER_100_G_PATTERN = r"(?:\s*/\s*100\s*g|[\s._]*100\s*g[\s^]*-?1?)"
_UNIT_PATTERNS = {
    "cmol(+)/kg": rf"cmol\s*(?:\(?[+c]\)?)?{_PER_KG_PATTERN}|m\.?eq?\.?(?:{_PER_100_G_PATTERN}|\s*%)",
    "mmol(+)/kg": rf"mmol\s*(?:\(?[+c]\)?)?{_PER_KG_PATTERN}|meq{_PER_KG_PATTERN}",
    "mg/100 g": rf"mg{_PER_100_G_PATTERN}",
    "mg/kg": rf"mg{_PER_KG_PATTERN}|ppm|[μu]g\s*/\s*g",
    "%": rf"%|percent(?:age)?|perc|pct|g{_PER_100_G_PATTERN}|dag{_PER_KG_PATTERN}",
    "g/kg": rf"g{_PER_KG_PATTERN}|mg\s*/\s*g|‰",
    "mg/L": r"mg\s*/\s*(?:l|dm3)",
}
# Matches a unit that contains the substance, such as the "g C" of "g C/kg".
_SUBSTANCE_IN_UNIT_PATTERN = re.compile(
    r"\b(m?g)[\s_]+(o?c|om|n|p|k|ca|mg|caco3|p2o5|k2o|cao|mgo)\s*(?=/|(?:kg|100\s*g)\b)"
)
_MG_PER_KG_BY_UNIT = {"%": 1e4, "g/kg": 1e3, "mg/100 g": 10, "mg/kg": 1}
_CMOL_PER_KG_BY_UNIT = {"cmol(+)/kg": 1, "mmol(+)/kg": 0.1}
_MG_PER_CMOL_BY_CATION = {"k": 390.98, "ca": 200.39, "mg": 121.53}

OXIDES = {"P2O5": ("p", 0.43642), "K2O": ("k", 0.83015), "CaO": ("ca", 0.71469), "MgO": ("mg", 0.60304)}
"""The element of each oxide, and that element's mass fraction."""


def extract_unit(text: str) -> tuple[str | None, str]:
    """Return the unit in `text` in its standard spelling, or None, and the normalised lower-case text without it."""
    normalized_text = unicodedata.normalize("NFKC", text).replace("−", "-").lower()
    normalized_text = _SUBSTANCE_IN_UNIT_PATTERN.sub(r"\2 \1 ", normalized_text)
    for unit, pattern in _UNIT_PATTERNS.items():
        delimited_pattern = rf"(?:(?<![a-z])|(?=%))(?:{pattern})(?![a-z])"
        remaining_text, match_count = re.subn(delimited_pattern, " ", normalized_text, count=1)
        if match_count:
            return unit, remaining_text
    return None, normalized_text


def find_oxide(text: str) -> str | None:
    """Return the first key of `OXIDES` that is a word of `text`, ignoring case, or None."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower())
    return next((oxide for oxide in OXIDES if oxide.lower() in words), None)


def normalize_unit(text: str) -> str:
    """Return the standard spelling of the unit in `text`, such as "mg/kg as K2O", or `text` if none is recognised."""
    unit, _ = extract_unit(text)
    if not unit:
        return text
    oxide = find_oxide(text)
    return f"{unit} as {oxide}" if oxide else unit


def get_conversion_factors_by_unit(property_name: str) -> dict[str, float]:
    """Return the conversion factor of every unit that a built-in property can be converted from."""
    oxide_units = (f"{unit} as {oxide}" for oxide in OXIDES for unit in _MG_PER_KG_BY_UNIT)
    units = [PROPERTIES[property_name].unit, *_UNIT_PATTERNS, *oxide_units]
    return {unit: factor for unit in units if (factor := get_conversion_factor(property_name, unit))}


def get_conversion_factor(property_name: str, unit: str) -> float | None:
    """Return the factor from `unit` to a built-in property's standard unit, or None if they are not convertible."""
    target_unit = PROPERTIES[property_name].unit
    source_unit, _, oxide = unit.partition(" as ")
    if oxide:
        element, mass_fraction = OXIDES.get(oxide, ("", 0))
        if source_unit not in _MG_PER_KG_BY_UNIT or property_name.removesuffix("_total") != element:
            return None
        return mass_fraction * _MG_PER_KG_BY_UNIT[source_unit] / _MG_PER_KG_BY_UNIT[target_unit]
    if source_unit == target_unit:
        return 1
    for factors in (_MG_PER_KG_BY_UNIT, _CMOL_PER_KG_BY_UNIT):
        if source_unit in factors and target_unit in factors:
            return factors[source_unit] / factors[target_unit]
    if source_unit in _CMOL_PER_KG_BY_UNIT and property_name in _MG_PER_CMOL_BY_CATION:
        return _CMOL_PER_KG_BY_UNIT[source_unit] * _MG_PER_CMOL_BY_CATION[property_name]
    return None
