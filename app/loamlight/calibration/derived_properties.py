"""Deriving a property without lab values from a calibrated one: nitrogen and carbon, or one pH from another."""

from collections.abc import Collection, Mapping

import numpy as np

from loamlight.core.arrays import Float64Array
from loamlight.models.intervals import EstimateArray
from loamlight.soil.organic_matter import ORGANIC_CARBON, ORGANIC_PROPERTIES, get_organic_factor
from loamlight.soil.properties import PROPERTIES

# Each property's possible sources, nearest first, so that a derived pH keeps its order among the calibrated ones.
_SOURCES_BY_PROPERTY = {
    "n": ORGANIC_PROPERTIES,
    **dict.fromkeys(ORGANIC_PROPERTIES, ("n",)),
    "ph_h2o": ("ph_cacl2", "ph_kcl"),
    "ph_kcl": ("ph_cacl2", "ph_h2o"),
    "ph_cacl2": ("ph_h2o", "ph_kcl"),
}

# The C:N ratio is the model's, clipped to this range, or the default if the model lacks either property.
_MIN_CN_RATIO = 8
_MAX_CN_RATIO = 18
_DEFAULT_CN_RATIO = 11
# The ratio's uncertainty divides the interval's lower bound and multiplies its upper bound by this factor.
_CN_RATIO_ERROR_FACTOR = 1.6
# Avoids division by a predicted nitrogen of 0.
_NITROGEN_EPSILON = 1e-9

# The difference pH(H₂O) − pH(KCl) is the model's, clipped to this range, or the default if the model lacks either.
_MIN_PH_DIFFERENCE = 0.2
_MAX_PH_DIFFERENCE = 1.4
_DEFAULT_PH_DIFFERENCE = 0.9
# The difference's uncertainty, which is added to the interval's half-widths in quadrature.
_PH_DIFFERENCE_HALF_WIDTH = 0.7
# How far each pH lies below pH(H₂O), as a fraction of that difference.
_PH_DIFFERENCE_FRACTIONS = {"ph_h2o": 0, "ph_cacl2": 0.65, "ph_kcl": 1}


def select_derived_properties(
    model_names: Collection[str], fitted_names: Collection[str], corrected_names: Collection[str]
) -> dict[str, str]:
    """Map each model property that is to be derived to its source property.

    Args:
        model_names: The properties that the model predicts.
        fitted_names: The calibration's fitted properties, which are never derived.
        corrected_names: The fitted properties whose values the calibration changes. Only these can be sources.
    """
    has_fitted_carbon = any(name in fitted_names for name in ORGANIC_PROPERTIES)
    source_by_name = {}
    for name, candidate_sources in _SOURCES_BY_PROPERTY.items():
        if name not in model_names or name in fitted_names:
            continue
        # Organic carbon and organic matter are converted from each other in preference to nitrogen.
        if name in ORGANIC_PROPERTIES and has_fitted_carbon:
            continue
        if sources := [source for source in candidate_sources if source in corrected_names]:
            source_by_name[name] = sources[0]
    return source_by_name


def estimate_derived_property(
    name: str, source: str, source_estimates: EstimateArray, model_estimates: Mapping[str, EstimateArray]
) -> EstimateArray:
    """Derive the estimates of `name` from the calibrated `source`, with the model's ratio or difference between them.

    All estimates are (n_samples, 3): the value, the lower bound and the upper bound, in lab units.
    """
    if name in _PH_DIFFERENCE_FRACTIONS:
        estimates = _derive_ph(name, source, source_estimates, model_estimates)
    else:
        estimates = _derive_by_cn_ratio(name, source, source_estimates, model_estimates)
    return estimates.clip(PROPERTIES[name].minimum, PROPERTIES[name].maximum)


def _derive_ph(
    name: str, source: str, source_estimates: EstimateArray, model_estimates: Mapping[str, EstimateArray]
) -> EstimateArray:
    ph_difference: Float64Array | float = _DEFAULT_PH_DIFFERENCE
    if "ph_h2o" in model_estimates and "ph_kcl" in model_estimates:
        model_difference = model_estimates["ph_h2o"][:, :1] - model_estimates["ph_kcl"][:, :1]
        ph_difference = model_difference.clip(_MIN_PH_DIFFERENCE, _MAX_PH_DIFFERENCE)
    source_values = source_estimates[:, :1]
    values = source_values + (_PH_DIFFERENCE_FRACTIONS[source] - _PH_DIFFERENCE_FRACTIONS[name]) * ph_difference
    half_widths = np.hypot(source_estimates - source_values, _PH_DIFFERENCE_HALF_WIDTH)
    return values + [0, -1, 1] * half_widths


def _derive_by_cn_ratio(
    name: str, source: str, source_estimates: EstimateArray, model_estimates: Mapping[str, EstimateArray]
) -> EstimateArray:
    cn_ratio: Float64Array | float = _DEFAULT_CN_RATIO
    if ORGANIC_CARBON in model_estimates and "n" in model_estimates:
        model_ratio = model_estimates[ORGANIC_CARBON][:, :1] / (model_estimates["n"][:, :1] + _NITROGEN_EPSILON)
        cn_ratio = model_ratio.clip(_MIN_CN_RATIO, _MAX_CN_RATIO)
    mass_per_nitrogen = {
        organic_name: get_organic_factor(ORGANIC_CARBON, organic_name) * cn_ratio for organic_name in ORGANIC_PROPERTIES
    }
    mass_per_nitrogen["n"] = 1
    interval_factors = [1, 1 / _CN_RATIO_ERROR_FACTOR, _CN_RATIO_ERROR_FACTOR]
    return source_estimates * mass_per_nitrogen[name] / mass_per_nitrogen[source] * interval_factors
