"""Parsing one lab sheet cell into a number."""

import math

import pytest

from loamlight.lab.cell_parsing import detect_decimal_separator, parse_lab_value


@pytest.mark.parametrize(
    ("cell", "decimal_separator", "expected"),
    [
        pytest.param("1,5", None, 1.5, id="decimal comma"),
        pytest.param("1.234", None, 1.234, id="ambiguous point defaults to decimal"),
        pytest.param(1.234, ",", 1.234, id="numeric cell ignores separator"),
        pytest.param("1.234", ",", 1234, id="thousands point in decimal comma sheet"),
        pytest.param("1,234", ",", 1.234, id="decimal comma in decimal comma sheet"),
        pytest.param("1,234", ".", 1234, id="thousands comma in decimal point sheet"),
        pytest.param("0,123", None, 0.123, id="leading zero implies decimal comma"),
        pytest.param("1 234,5", None, 1234.5, id="thousands space"),
        pytest.param("1,234.5", None, 1234.5, id="both separators"),
        pytest.param("1.234.567", None, 1234567, id="repeated thousands point"),
        pytest.param("12 %", None, 12, id="percent sign"),
        pytest.param("1,2E-02", None, 0.012, id="exponent"),
        pytest.param("2.4*", None, 2.4, id="flag"),
    ],
)
def test_parses_number_format(cell, decimal_separator, expected):
    assert parse_lab_value(cell, decimal_separator) == pytest.approx(expected)


@pytest.mark.parametrize(("cell", "decimal_separator"), [("<0.5", None), ("< 0,5", ","), ("<LOQ (0.5)", None)])
def test_substitutes_half_the_detection_limit(cell, decimal_separator):
    assert parse_lab_value(cell, decimal_separator) == pytest.approx(0.25)


def test_parses_missing_value_token_as_nan():
    assert math.isnan(parse_lab_value("n/a", None))


@pytest.mark.parametrize("cell", ["1,234", ">50", "trace", "1.2.3", "5-10"])
def test_rejects_cell_without_unambiguous_value(cell):
    with pytest.raises(ValueError, match=r"number|separator"):
        parse_lab_value(cell, detect_decimal_separator([cell]))
