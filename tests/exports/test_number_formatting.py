"""Rounding and formatting numbers for display."""

import pytest

from loamlight.exports.number_formatting import round_and_format, round_prediction


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (102.5, "103"),
        (12.25, "12.3"),
        (9.996, "10"),
        (0.456, "0.46"),
        (0.004567, "0.0046"),
        (0, "0"),
        (-0.126, "-0.13"),
    ],
)
def test_rounds_half_up_to_display_precision(number, expected):
    assert round_and_format(number) == expected


def test_does_not_round_value_up_to_its_below_limit():
    prediction = {"value": 38.98, "lower": 0.02, "upper": 410.4, "below_limit": 39}
    assert round_prediction(prediction) == (38.98, 0.02, 410)
