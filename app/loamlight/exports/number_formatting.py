"""Round and format predictions for display. The page, the exports and the report all use these rules."""

from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from typing_extensions import TypedDict

from loamlight.inference.results import PropertyPrediction


class DisplayPrecision(TypedDict):
    """The rounding rules for displayed numbers.

    `decimals_by_magnitude` holds pairs of a minimum absolute value and its number of decimals; the first match applies.
    Smaller numbers get `significant_digits`.
    """

    decimals_by_magnitude: list[tuple[float, int]]
    significant_digits: int


DISPLAY_PRECISION: DisplayPrecision = {"decimals_by_magnitude": [(100, 0), (10, 1), (0.1, 2)], "significant_digits": 2}
"""Also served by `GET /v1/vocabulary`, so that the page can round axis ticks and error metrics in the same way."""


@lru_cache(maxsize=2**16)
def round_for_display(number: float) -> float:
    """Round half up by `DISPLAY_PRECISION`, to about the three significant digits that a prediction can support."""
    magnitude = abs(number)
    # Floats of this magnitude are already integers, and may exceed the precision of `Decimal.quantize`.
    if magnitude >= 2**53:
        return number
    exact_value = Decimal(number)
    decimal_places = next(
        (decimals for minimum, decimals in DISPLAY_PRECISION["decimals_by_magnitude"] if magnitude >= minimum),
        DISPLAY_PRECISION["significant_digits"] - 1 - exact_value.adjusted(),
    )
    # Adding 0.0 converts -0.0 to 0.0.
    return float(exact_value.quantize(Decimal(1).scaleb(-decimal_places), ROUND_HALF_UP)) + 0.0


@lru_cache(maxsize=2**16)
def format_number(number: float | None) -> str:
    """Format an already rounded number without a trailing ".0". None gives an empty string."""
    return "" if number is None else repr(number).removesuffix(".0")


def round_and_format(number: float | None) -> str:
    """Round and format `number` for display. None gives an en dash."""
    return "–" if number is None else format_number(round_for_display(number))


def round_prediction(prediction: PropertyPrediction) -> tuple[float, float, float]:
    """Return the rounded (value, lower, upper). The value stays unrounded if rounding would reach `below_limit`."""
    value = round_for_display(prediction["value"])
    if "below_limit" in prediction and value >= prediction["below_limit"]:
        value = prediction["value"]
    return value, round_for_display(prediction["lower"]), round_for_display(prediction["upper"])


def format_prediction_value(prediction: PropertyPrediction) -> str:
    """Return the rounded value as text, or "< limit" if it is below the lab method's resolution."""
    if "below_limit" in prediction:
        return f"< {format_number(prediction['below_limit'])}"
    return round_and_format(prediction["value"])
