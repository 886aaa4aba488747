"""Compare lab methods, to decide whether their values can be pooled or compared."""

import re
from enum import Enum, auto

UNSPECIFIED_METHOD = "Local lab, method not stated"


class MethodMatch(Enum):
    """Values are pooled only if their methods are `SAME`, and compared unless their methods are `DIFFERENT`."""

    SAME = auto()
    UNKNOWN = auto()
    """Exactly one of the two methods is `UNSPECIFIED_METHOD`."""
    DIFFERENT = auto()


def compare_methods(first_method: str, second_method: str) -> MethodMatch:
    """Compare two method names case-insensitively."""
    if first_method.casefold() == second_method.casefold():
        return MethodMatch.SAME
    return MethodMatch.UNKNOWN if UNSPECIFIED_METHOD in (first_method, second_method) else MethodMatch.DIFFERENT


def build_method_specific_name(property_name: str, method: str) -> str:
    """Return the name, such as `p_olsen`, that separates this method's values from other methods' values."""
    return re.sub(r"\W+", "_", f"{property_name} {method}".lower()).strip("_")
