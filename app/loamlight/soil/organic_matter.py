"""Conversion between organic carbon and organic matter with the van Bemmelen factor."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from loamlight.soil.properties import PROPERTIES

ORGANIC_CARBON = "oc"
ORGANIC_MATTER = "om"
OM_PER_OC = 1.724

_MASS_PER_CARBON = {ORGANIC_CARBON: 1.0, ORGANIC_MATTER: OM_PER_OC}
ORGANIC_PROPERTIES = tuple(_MASS_PER_CARBON)

COUNTERPARTS = {ORGANIC_CARBON: ORGANIC_MATTER, ORGANIC_MATTER: ORGANIC_CARBON}


def get_organic_factor(source: str, target: str) -> float:
    """Return the factor that converts `source` to `target`. It is 1 unless one is carbon and the other matter."""
    return _MASS_PER_CARBON[target] / _MASS_PER_CARBON[source] if COUNTERPARTS.get(source) == target else 1.0


def convert_to_counterpart(values: NDArray[np.float64], source: str) -> NDArray[np.float64]:
    """Convert `values` of `source`, in g/kg, to its counterpart, capped at that property's physical maximum."""
    target = COUNTERPARTS[source]
    return np.minimum(values * get_organic_factor(source, target), PROPERTIES[target].maximum)


def find_derivable_source(names: Collection[str]) -> str | None:
    """Return "oc" or "om" if `names` has it but not its counterpart, which can then be derived. Otherwise None."""
    return next((source for source, target in COUNTERPARTS.items() if source in names and target not in names), None)


def is_matter_derived(names: Collection[str]) -> bool:
    """Return whether a model of the properties `names` derives "om" from "oc". A model never derives the reverse."""
    return find_derivable_source(names) == ORGANIC_CARBON


def describe_derived_method(source: str, source_method: str) -> str:
    """Return the lab method to report for the counterpart of `source`."""
    factor = get_organic_factor(source, COUNTERPARTS[source])
    return f"Derived: {factor:.4g} × {PROPERTIES[source].label.lower()} ({source_method})"
