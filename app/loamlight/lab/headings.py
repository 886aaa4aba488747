"""Parse a column header into a property, a unit and a lab method."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from loamlight.lab import vocabulary
from loamlight.lab.vocabulary import METHOD_PATTERNS, OTHER_QUANTITY_PATTERN, PROPERTY_RULES, TERM_PATTERNS
from loamlight.soil.properties import PROPERTIES, TEXTURE_FRACTIONS
from loamlight.soil.units import extract_unit, find_oxide

MAX_HEADER_LENGTH = 300

# One named group per term, so that `Match.lastgroup` identifies the term that matched.
_TERM_BY_GROUP_NAME = {f"term{index}": term for index, term in enumerate(TERM_PATTERNS)}
_TERM_ALTERNATIVES = "|".join(f"(?P<{group}>{TERM_PATTERNS[term]})" for group, term in _TERM_BY_GROUP_NAME.items())
_ANY_TERM_PATTERN = re.compile(rf"\b(?:{_TERM_ALTERNATIVES})\b")
_NUMBER_PATTERN = r"\d+(?:[.,]\d+)?"
# Matches "2-50 μm", "<2 um" and ">0.05 mm".
_PARTICLE_SIZE_PATTERN = re.compile(
    rf"(?:(?P<start>{_NUMBER_PATTERN})\s*(?:[μu]m|mm)?\s*(?:-|–|to)\s*|(?P<sign>[<>≤])\s*)?"
    rf"(?P<end>{_NUMBER_PATTERN})\s*(?P<unit>[μu]m|microns?|mm)\b"
)
_SOIL_SOLUTION_RATIO_PATTERN = re.compile(r"(?<![\d.,])1\s*:\s*\d+(?:[.,]\d)?")
_MOLARITY_PATTERN = re.compile(rf"(?<![a-z\d]){_NUMBER_PATTERN}\s*(?:m|n|mol\s*/\s*l)\b")
_MAX_SAND_SIZE_UM = 2000
# The accepted (minimum, maximum) of each fraction's lower and upper size limit. The limit between silt and sand is
# 20 to 63 μm, depending on the classification system.
_FRACTION_SIZE_LIMITS_UM = {
    "clay": ((0, 0), (2, 2)),
    "silt": ((2, 2), (20, 63)),
    "sand": ((20, 63), (_MAX_SAND_SIZE_UM, _MAX_SAND_SIZE_UM)),
}
_ELEMENT_TERMS = frozenset(["c", "n", "p", "k", "ca", "mg", "oc"])


@dataclass(frozen=True)
class ParsedHeader:
    """The property, unit and lab method that a column header names."""

    property_name: str
    """A key of `PROPERTIES`, or for a custom property the header's words joined by underscores."""
    unit: str | None
    method: str | None
    is_descriptive: bool = False
    """Whether the column holds sample metadata, such as a depth or a date, instead of lab results."""
    ambiguity: str | None = None
    """The question to ask the user if the header could name more than one property."""


def normalize_words(text: str) -> str:
    """Return the words of `text` in lower case, without accents, and separated by single spaces."""
    decomposed_text = unicodedata.normalize("NFKD", text[:MAX_HEADER_LENGTH]).lower()
    unaccented_text = "".join(character for character in decomposed_text if not unicodedata.combining(character))
    return " ".join(_split_words(unaccented_text))


def matches_header(pattern: str, text: str) -> bool:
    """Return whether the normalised words of `text` match `pattern` in full."""
    return bool(re.fullmatch(pattern, normalize_words(text)))


def detect_lab_method(text: str) -> str | None:
    """Return the first key of `METHOD_PATTERNS` whose pattern occurs in `text`, or None."""
    words = normalize_words(text)
    return next((method for method, pattern in METHOD_PATTERNS.items() if re.search(rf"\b({pattern})\b", words)), None)


@lru_cache(maxsize=4096)
def parse_column_header(header: str) -> ParsedHeader:
    """Parse a header such as "SOC %" or "pH 1:5 CaCl2". One that matches no property rule names a custom property."""
    header = header[:MAX_HEADER_LENGTH]
    unit, label = extract_unit(header)
    method = detect_lab_method(label)
    label = re.sub(r"\bp h\b", "ph", label)
    terms = _extract_terms(label, method)
    property_name, unmatched_terms = _match_property_rule(terms)
    size_range = _PARTICLE_SIZE_PATTERN.search(label) if property_name in TEXTURE_FRACTIONS else None
    oxide = find_oxide(label)
    if (
        property_name
        and not unmatched_terms
        and (unit or not oxide)
        and (not size_range or _covers_whole_fraction(property_name, size_range))
    ):
        method = _add_method_details(method, property_name, label, size_range)
        ambiguity = _describe_unit_ambiguity(property_name, unit, terms, method)
        return ParsedHeader(property_name, f"{unit} as {oxide}" if oxide else unit, method, ambiguity=ambiguity)

    custom_name, unit = _parse_custom_name_and_unit(header, label, unit)
    is_descriptive = matches_header(vocabulary.DESCRIPTIVE_HEADER_PATTERN, custom_name)
    if custom_name in PROPERTIES:
        custom_name += "_other"
    ambiguity = None if is_descriptive else _describe_name_ambiguity(property_name, terms, unmatched_terms, method)
    return ParsedHeader(custom_name, unit, method, is_descriptive, ambiguity)


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _extract_terms(label: str, method: str | None) -> set[str]:
    """Return the canonical terms in `label`, without particle sizes, ratios, molarities, the method and stop words."""
    for pattern in (_PARTICLE_SIZE_PATTERN, _SOIL_SOLUTION_RATIO_PATTERN, _MOLARITY_PATTERN):
        label = pattern.sub(" ", label)
    words = normalize_words(label)
    if method:
        words = re.sub(rf"\b({METHOD_PATTERNS[method]})\b", " ", words)
    words = _ANY_TERM_PATTERN.sub(lambda match: _TERM_BY_GROUP_NAME[match.lastgroup or ""], words)
    terms = {term for term in words.split() if not vocabulary.STOP_WORD_PATTERN.fullmatch(term)}
    if method in vocabulary.TOTAL_ELEMENT_METHODS and terms & _ELEMENT_TERMS:
        terms.add("total")
    if not terms and method in vocabulary.PHOSPHORUS_METHODS:
        terms.add("p")
    return terms


def _match_property_rule(terms: set[str]) -> tuple[str | None, set[str]]:
    """Return the first property whose required terms are all in `terms`, and the terms that its rule does not allow."""
    for property_name, rule in PROPERTY_RULES.items():
        for required_terms in map(str.split, rule.required_term_sets):
            if terms.issuperset(required_terms):
                return property_name, terms.difference(required_terms, rule.optional_terms.split())
    return None, terms


def _covers_whole_fraction(fraction_name: str, size_range: re.Match[str]) -> bool:
    """Return whether `size_range` spans the whole texture fraction, and not a subfraction such as fine sand."""
    factor_to_um = 1000 if size_range["unit"] == "mm" else 1
    start_um = factor_to_um * float((size_range["start"] or "0").replace(",", "."))
    end_um = factor_to_um * float(size_range["end"].replace(",", "."))
    limits_um = (end_um, _MAX_SAND_SIZE_UM) if size_range["sign"] == ">" else sorted((start_um, end_um))
    return all(
        minimum <= round(limit_um) <= maximum
        for limit_um, (minimum, maximum) in zip(limits_um, _FRACTION_SIZE_LIMITS_UM[fraction_name], strict=True)
    )


def _add_method_details(
    method: str | None, property_name: str, label: str, size_range: re.Match[str] | None
) -> str | None:
    """Return the method, including the soil-to-solution ratio for pH and the size range for silt and sand."""
    if property_name.startswith("ph") and (ratio := _SOIL_SOLUTION_RATIO_PATTERN.search(label)):
        return f"pH at {ratio[0]}"
    if size_range and property_name != "clay":
        return ", ".join(filter(None, [method, size_range[0].strip()]))
    return method


def _parse_custom_name_and_unit(header: str, label: str, unit: str | None) -> tuple[str, str | None]:
    """Return the name and unit of a custom property. Without a recognised `unit`, trailing brackets give the unit."""
    if not unit and (brackets := re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", header)):
        name = "_".join(_split_words(header[: brackets.start()].lower()))
        if name not in PROPERTIES:
            return name, brackets[1].strip()
    return "_".join(_split_words(label)), unit


def _describe_unit_ambiguity(property_name: str, unit: str | None, terms: set[str], method: str | None) -> str | None:
    """Return a question if `unit` is more typical of another form of the element, or else None."""
    if property_name == "n" and unit in ("mg/kg", "mg/100 g") and "total" not in terms:
        return f"is this total nitrogen? Values in {unit} are more often mineral or available nitrogen."
    is_typical_of_total = unit == "%" or (unit == "g/kg" and "available" not in terms and not method)
    if property_name in ("p", "k", "ca", "mg") and is_typical_of_total:
        label = PROPERTIES[property_name].label.lower()
        return f"is this {label}? Values in {unit} are more often a total content or a base saturation."
    return None


def _describe_name_ambiguity(
    property_name: str | None, terms: set[str], unmatched_terms: set[str], method: str | None
) -> str | None:
    """Return a question if a header that matches no property rule exactly could still name a standard property."""
    is_other_quantity = any(map(OTHER_QUANTITY_PATTERN.fullmatch, terms))
    is_element_ratio = len(terms & _ELEMENT_TERMS) > 1 and property_name != "oc"
    is_other_form = property_name and unmatched_terms & {"available", "total", "organic", "h2o"}
    if is_other_quantity or is_element_ratio or is_other_form:
        return None
    if "ph" in terms and not (property_name or "").startswith("ph"):
        return "is this pH in water, in CaCl2 or in KCl?"
    if property_name:
        candidate_name = property_name
    elif "c" in terms:
        candidate_name = "oc"
    elif method == "Loss on ignition":
        candidate_name = "om"
    else:
        return None
    return f"is this {PROPERTIES[candidate_name].label.lower()} (`{candidate_name}`), or a custom property?"
