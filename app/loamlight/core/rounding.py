"""Rounding the statistics in reports."""


def round_significant(number: float) -> float:
    """Round `number` to four significant digits."""
    return float(f"{number:.4g}")
