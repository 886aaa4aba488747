"""Patterns for the headers of lab sheets in English, German, French, Spanish, Portuguese and Dutch.

All patterns match the output of `normalize_words`: lower-case words without accents, separated by single spaces.
"""

import re
from typing import NamedTuple

TERM_PATTERNS = {
    "": r"(in |of |on )?(oven |air )?dry (matter|weight|wt|basis|soil|mass)|w w|m m|by (weight|mass)|fine earth",
    "cec": r"cec|c e c|cation exchange( capacity)?|kak(pot)?|ctc|cic",
    "caco3": r"caco3|(calcium )?carbonat[eo]?s?|cce|calcaire|kalk",
    "om": r"s?om|o m|org(anic)? matter|humus|mo|mati?er(e|ia) organi(que|ca)|organische (substanz|stof)",
    "oc": r"[st]?oc|o c|corg|orgc",
    "cacl2": r"cacl2?|calcium chloride",
    "kcl": r"kcl|potassium chloride",
    "h2o": r"h2o|h20|water|eau|agua|wasser|aq",
    "ph h2o": r"ph(w|h2o)",
    "ph cacl2": r"phca(cl2)?",
    "ph kcl": r"phkcl",
    "total n": r"tn|nt|ntot|nges|tkn|gesamtstickstoff",
    "total p": r"tp|ptot",
    "total k": r"tk|ktot",
    "total c": r"tc|ct|ctot",
    "total": r"tot(al[e]?|aal)?|ges(amt)?",
    "available": r"exch(angeable)?|ex|ext(r|ractable)?|(plant )?av(ail(able)?)?|echangeable|trocavel|disponi[bv]le?",
    "organic": r"org(anic[oa]?|anique|anischer?)?",
    "c": r"carbon[eo]?|kohlenstoff|koolstof",
    "n": r"nitrogen(o|io)?|stickstoff|azote|stikstof",
    "p": r"phosphor(o?us|e)?|fosforo?|p2o5",
    "k": r"potassium|kalium|potass?io|k2o",
    "ca": r"calcium|calcio|cao|ca2",
    "mg": r"magnesium|magnesio|mgo|mg2",
    "clay": r"ton|argil[ea]s?|arcilla|klei|lutum",
    "silt": r"schluff|limons?|limo|silte",
    "sand": r"sables?|arena|areia|zand",
}
"""The synonyms of each canonical term. The first matching pattern applies, and matches of the key "" are removed."""

STOP_WORD_PATTERN = re.compile(
    r"soil|contents?|conc(entration)?|lab|measured|value|result|fraction|eq(uiv(alent)?)?|as|in|of|by|the|method|wt|"
    r"weight|mass|dm|dw|ts|tm|gehalt|boden|sol|suelo|solo|de|du|en|em|teneur|units?|su|extract"
)


class PropertyRule(NamedTuple):
    """The terms that identify a property, as space-separated strings.

    A header matches if it has every term of one of `required_term_sets`, and no other terms except `optional_terms`.
    """

    required_term_sets: tuple[str, ...]
    optional_terms: str = ""


PROPERTY_RULES = {
    "ph_cacl2": PropertyRule(("ph cacl2", "ph ca")),
    "ph_kcl": PropertyRule(("ph kcl",)),
    "ph_h2o": PropertyRule(("ph h2o", "ph w")),
    "oc": PropertyRule(("oc", "organic c"), "oc organic c total"),
    "om": PropertyRule(("om",), "total"),
    "caco3": PropertyRule(("caco3",), "total"),
    "cec": PropertyRule(("cec",), "total"),
    "clay": PropertyRule(("clay",), "total"),
    "silt": PropertyRule(("silt",), "total"),
    "sand": PropertyRule(("sand",), "total"),
    "n": PropertyRule(("n",), "total"),
    "p_total": PropertyRule(("total p",)),
    "k_total": PropertyRule(("total k",)),
    "p": PropertyRule(("p",), "available"),
    "k": PropertyRule(("k",), "available"),
    "ca": PropertyRule(("ca",), "available"),
    "mg": PropertyRule(("mg",), "available"),
}
"""The rules are tried in order, so that "pH Ca" does not match `ca` and "total P" does not match `p`."""

OTHER_QUANTITY_PATTERN = re.compile(
    r"ratio|sat(uration)?|bs|inorganic|min(eral(i[sz]able)?)?|active|labile|microbial|biomass|particulate|dissolved|"
    r"soluble|permanganate|pox|fine|coarse|medium|very|dispersible|buffer|smp|sikora|stock|no3|nh4|nitrate|ammonium|"
    r"hydroly[sz]able|retention|sorption"
)
"""Terms that mark a header as a quantity other than the standard property, as in "fine sand" or "K saturation"."""

METHOD_PATTERNS = {
    "Walkley-Black": r"walkley( and)? black|wb|w b",
    "Dry combustion": r"(dry )?combustion|dumas|leco",
    "Loss on ignition": r"loi|loss on ignition",
    "Kjeldahl": r"kjeldahl",
    "Olsen": r"olsen",
    "Bray 2": r"bray( ?p)? ?(2|ii)|p2( strong)? bray|strong bray( p2)?",
    "Bray 1": r"p1( weak)? bray|(weak )?bray(( ?p)? ?(1|i))?",
    "Colwell": r"colwell",
    "Mehlich 1": r"mehlich ?(1|i)",
    "Mehlich 3": r"mehlich ?(3|iii)|m3",
    "Ammonium acetate": r"nh4 ?o?ac|ammonium acetate",
    "Aqua regia": r"aqua regia",
    "X-ray fluorescence": r"xrf",
    "Pipette": r"pipette",
    "Hydrometer": r"hydrometer",
    "Laser diffraction": r"laser( diffraction)?",
}
# These methods measure the total content of an element, not its extractable fraction.
TOTAL_ELEMENT_METHODS = ("Aqua regia", "X-ray fluorescence", "Kjeldahl", "Dry combustion")
# A header that consists only of one of these methods means extractable phosphorus.
PHOSPHORUS_METHODS = ("Olsen", "Bray 1", "Bray 2")

DEPTH_HEADER_PATTERN = (
    r"(.* )?(depth|top|bottom|upper|lower|horizon|layer|tiefe|profondeur|profundidade?|diepte)( .*)?|(from|to)( cm)?"
)
LOCATION_HEADER_PATTERN = r"(site|field|farm|paddock|plot|client|customer|location|year)( (id|no|name|code))?"
GROUP_HEADER_PATTERN = r"(group|core|profile|pedon|pit|borehole)( (id|no|nr|number|name|code))?"
ID_HEADER_PATTERN = (
    r"(.* )?(id|no|nr|number|code|name|ref|reference|label|sample|probe|muestra|amostra|echantillon)|lab"
)
# Headers of sample metadata. The first alternative matches an empty header.
DESCRIPTIVE_HEADER_PATTERN = (
    rf"|{DEPTH_HEADER_PATTERN}|{GROUP_HEADER_PATTERN}|"
    r"(.* )?(id|no|nr|number|code|name|date|year|time|lat(itude)?|lon(g|gitude)?|elevation|altitude|"
    r"easting|northing|flag|qualifier|method|sd|stdev|error|uncertainty|lod|loq)( .*)?|[xyz]|split|fold|country|state|"
    r"site|field|plot|sample|batch|rep(licate)?|index|row|unnamed.*|index level.*|notes?|comments?|remarks?"
)
