"""Rules for the predictions of calcareous and organic soils, and assignment of the texture class."""

from loamlight.core.messages import Message, create_message
from loamlight.inference.results import PropertyPrediction
from loamlight.soil.organic_matter import ORGANIC_CARBON, ORGANIC_PROPERTIES, get_organic_factor
from loamlight.soil.properties import TEXTURE_FRACTIONS
from loamlight.soil.texture import classify_texture

_MAX_MINERAL_SOIL_OC_G_KG = 120
_MAX_NON_CALCAREOUS_CACO3_G_KG = 20
_MAX_NON_CALCAREOUS_PH = 7.3
_CALCIUM_CAVEAT = (
    "In a calcareous soil the lab's extractant also dissolves carbonate, so this overstates exchangeable calcium."
)


def apply_soil_rules(
    predictions: dict[str, PropertyPrediction], messages: list[Message], usda_silt_fraction: float | None = 1
) -> str | None:
    """Add a caveat to a calcareous soil's calcium and remove an organic soil's texture, in place, with `messages`.

    Return the USDA texture class, or None if clay, silt or sand is missing or `usda_silt_fraction` is None.
    """

    def exceeds_limit(name: str, limit: float) -> bool:
        return name in predictions and predictions[name]["value"] > limit

    if "ca" in predictions and (
        exceeds_limit("caco3", _MAX_NON_CALCAREOUS_CACO3_G_KG) or exceeds_limit("ph_h2o", _MAX_NON_CALCAREOUS_PH)
    ):
        predictions["ca"].setdefault("caveat", _CALCIUM_CAVEAT)
        messages.append(create_message("calcareous", f"The soil looks calcareous. Caveat for `ca`: {_CALCIUM_CAVEAT}"))
    is_organic_soil = any(
        exceeds_limit(name, _MAX_MINERAL_SOIL_OC_G_KG * get_organic_factor(ORGANIC_CARBON, name))
        for name in ORGANIC_PROPERTIES
    )
    if is_organic_soil:
        text = (
            f"With over {_MAX_MINERAL_SOIL_OC_G_KG} g/kg of organic carbon this is an organic soil, which has no "
            "texture. Confirm its carbon in the lab."
        )
        messages.append(create_message("organic_soil", text))
        for name in TEXTURE_FRACTIONS:
            predictions.pop(name, None)
    if usda_silt_fraction and all(name in predictions for name in TEXTURE_FRACTIONS):
        clay, silt, sand = (predictions[name]["value"] for name in TEXTURE_FRACTIONS)
        return classify_texture(clay, silt, sand, usda_silt_fraction)
    return None
