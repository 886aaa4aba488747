"""The built-in soil properties, with their units and physical limits."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TEXTURE_FRACTIONS = ("clay", "silt", "sand")


@dataclass(frozen=True)
class SoilProperty:
    """A built-in property. All of its limits are in `unit`."""

    label: str
    unit: str
    plausible_range: tuple[float, float] = (-math.inf, math.inf)
    """The range of a data set's upper quartile, from sands to peats. A quartile outside it suggests a wrong unit."""
    minimum: float = 0.0
    maximum: float = math.inf
    is_skewed: bool = True
    """Whether values are fitted, and intervals computed, on the square-root scale."""


PROPERTIES = {
    "clay": SoilProperty("Clay", "%", (1, 98), maximum=100, is_skewed=False),
    "silt": SoilProperty("Silt", "%", (1, 98), maximum=100, is_skewed=False),
    "sand": SoilProperty("Sand", "%", (1, 100), maximum=100, is_skewed=False),
    "ph_h2o": SoilProperty("pH in water", "pH", (3, 10.5), 2, 11, is_skewed=False),
    "ph_cacl2": SoilProperty("pH in CaCl2", "pH", (2.5, 10), 2, 11, is_skewed=False),
    "ph_kcl": SoilProperty("pH in KCl", "pH", (2.5, 10), 2, 11, is_skewed=False),
    "oc": SoilProperty("Organic carbon", "g/kg", (0.7, 600), maximum=650),
    "om": SoilProperty("Organic matter", "g/kg", (1.2, 1000), maximum=1000),
    "n": SoilProperty("Total nitrogen", "g/kg", (0.1, 40), maximum=100),
    "caco3": SoilProperty("Calcium carbonate", "g/kg", (0, 950), maximum=1000),
    "p_total": SoilProperty("Total phosphorus", "g/kg", (0.02, 10), maximum=200),
    "k_total": SoilProperty("Total potassium", "g/kg", (0.1, 60), maximum=150),
    "p": SoilProperty("Extractable phosphorus", "mg/kg", (0.5, 1000)),
    "k": SoilProperty("Exchangeable potassium", "mg/kg", (5, 3000)),
    "ca": SoilProperty("Exchangeable calcium", "mg/kg", (15, 25_000)),
    "mg": SoilProperty("Exchangeable magnesium", "mg/kg", (5, 5000)),
    "cec": SoilProperty("Cation exchange capacity", "cmol(+)/kg", (0.7, 200)),
}


def infer_property_scale(name: str, values: NDArray[np.float64]) -> tuple[float, bool]:
    """Return a property's `(minimum, is_skewed)`. For a user-defined property, infer them from `values`."""
    if soil_property := PROPERTIES.get(name):
        return soil_property.minimum, soil_property.is_skewed
    if values.min() < 0:
        return -math.inf, False
    # The property is skewed if its sample skewness exceeds 1.
    third_central_moment = np.mean((values - values.mean()) ** 3)
    return 0.0, bool(third_central_moment > values.std() ** 3)
