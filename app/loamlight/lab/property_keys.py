"""Parse the keys of a JSON request's `lab` objects, which follow different rules from a sheet's headers."""

from collections.abc import Mapping

from loamlight.core.errors import LoamlightError
from loamlight.lab.headings import parse_column_header
from loamlight.lab.methods import UNSPECIFIED_METHOD
from loamlight.lab.results import LabProperty
from loamlight.soil.properties import PROPERTIES
from loamlight.soil.units import get_conversion_factor, normalize_unit


def parse_property_key(
    key: str, units: Mapping[str, str], methods: Mapping[str, str]
) -> tuple[str, float, LabProperty]:
    """Return the property name for `key`, the conversion factor to its stored unit, and that unit with the method.

    `units` and `methods` are indexed by key. A key without a unit is assumed to be in the property's standard unit.
    Raises LoamlightError if the unit cannot be converted.
    """
    header = parse_column_header(key)
    # A key that includes a method, such as `olsen_p`, names a custom property.
    standard_property = None if header.method else PROPERTIES.get(header.property_name)
    unit = units.get(key) or header.unit
    method = methods.get(key) or header.method or UNSPECIFIED_METHOD
    if not standard_property:
        return key, 1, LabProperty(unit or "", method)
    factor = get_conversion_factor(header.property_name, normalize_unit(unit)) if unit else 1
    if factor is None:
        raise LoamlightError(f"`units`: {key} in {unit} cannot be converted to {standard_property.unit}.")
    return header.property_name, factor, LabProperty(standard_property.unit, method)
