"""Extract WGS 84 coordinates from a sample's metadata."""

import re
from functools import lru_cache
from typing import Any

from loamlight.core.errors import LoamlightError
from loamlight.inference.results import SampleResult
from loamlight.lab.cell_parsing import is_missing_value
from loamlight.lab.headings import normalize_words

_KEY_PATTERN_TEMPLATE = r"(gps |decimal)?(?:{})( (dd|deg|degrees|wgs ?84))*"
_KEY_PATTERN_BY_AXIS = {
    "longitude": _KEY_PATTERN_TEMPLATE.format("lon|lng|long|longitude"),
    "latitude": _KEY_PATTERN_TEMPLATE.format("lat|latitude"),
}
_MAX_DEGREES_BY_AXIS = {"longitude": 180, "latitude": 90}
_DEGREES_PATTERN = re.compile(r"(?P<number>[-+−]?\d{1,12}(?:[.,]\d+)?)\s*°?\s*(?P<hemisphere>[NESW]?)", re.IGNORECASE)


@lru_cache(maxsize=1024)
def detect_coordinate_axis(key: str) -> str | None:
    """Return "longitude" or "latitude" if the metadata `key` names that axis, or else None."""
    words = normalize_words(key)
    return next((axis for axis, pattern in _KEY_PATTERN_BY_AXIS.items() if re.fullmatch(pattern, words)), None)


def parse_degrees(value: Any, axis: str) -> float | None:
    """Parse decimal degrees such as "-33,5" or "12.5° S". Return None if `value` is invalid or out of range."""
    # Fixed-point formatting avoids exponents such as 1e-05, which the pattern does not accept.
    text = f"{value:.9f}" if isinstance(value, float) else str(value).strip()
    match = _DEGREES_PATTERN.fullmatch(text)
    if not match:
        return None
    degrees = float(match["number"].replace(",", ".").replace("−", "-"))
    if abs(degrees) > _MAX_DEGREES_BY_AXIS[axis]:
        return None
    return -abs(degrees) if match["hemisphere"].upper() in ("S", "W") else degrees


def extract_coordinates(result: SampleResult) -> list[float] | None:
    """Return [longitude, latitude], or None if either is missing. Raises LoamlightError for an invalid value."""
    metadata = result["metadata"] or {}
    coordinates = []
    for axis in ("longitude", "latitude"):
        raw_value = next((value for key, value in metadata.items() if detect_coordinate_axis(key) == axis), None)
        if raw_value is None or is_missing_value(raw_value):
            return None
        degrees = parse_degrees(raw_value, axis)
        if degrees is None:
            raise LoamlightError(
                f"The {axis} of {result['id']} is {str(raw_value)[:40]!r}. It must be in decimal degrees of WGS 84."
            )
        coordinates.append(degrees)
    return coordinates
