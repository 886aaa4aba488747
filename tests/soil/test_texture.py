"""USDA texture classes, and normalisation of clay, silt and sand."""

import numpy as np
import pytest

from loamlight.soil.texture import (
    classify_texture,
    find_probable_texture_classes,
    infer_usda_silt_fraction,
    normalize_texture,
)


@pytest.mark.parametrize(
    ("clay", "sand", "expected_class"),
    [
        (3, 92, "sand"),
        (6, 82, "loamy sand"),
        (10, 65, "sandy loam"),
        (5, 48, "sandy loam"),
        (18, 40, "loam"),
        (15, 20, "silt loam"),
        (5, 7, "silt"),
        (27, 60, "sandy clay loam"),
        (33, 33, "clay loam"),
        (33, 10, "silty clay loam"),
        (42, 52, "sandy clay"),
        (47, 7, "silty clay"),
        (60, 20, "clay"),
        (22, 49, "loam"),
    ],
)
def test_classifies_usda_texture(clay, sand, expected_class):
    assert classify_texture(clay, 100 - clay - sand, sand) == expected_class


def test_normalizes_fractions_to_non_negative_percentages():
    actual = normalize_texture(np.array([[20.0, 30, 44], [0, 30, 80]]))
    np.testing.assert_allclose(actual, [[22, 32, 46], [0, 25.8, 74.2]])


# Each fraction is (value, lower bound, upper bound).
@pytest.mark.parametrize(
    ("clay", "silt", "sand", "expected_classes"),
    [
        pytest.param((18, 15, 21), (40, 36, 44), (42, 37, 47), ["loam"], id="narrow intervals"),
        pytest.param((26.5, 22, 31), (38, 34, 42), (35.5, 30, 41), ["loam", "clay loam"], id="class boundary"),
        pytest.param((18, 15, 21), (40, 5, 75), (42, 0, 80), [], id="two wide intervals"),
        pytest.param((70, 62, 78), (15, 3, 28), (15, 0, 60), ["clay"], id="one wide interval"),
    ],
)
def test_finds_classes_supported_by_intervals(clay, silt, sand, expected_classes):
    assert find_probable_texture_classes(clay, silt, sand) == expected_classes


@pytest.mark.parametrize(
    ("silt_method", "expected_class"),
    [("Pipette, 2–50 µm", "silt loam"), ("LUCAS: ISO 11277; 2–63 µm", "loam")],
    ids=["USDA", "ISO"],
)
def test_class_depends_on_silt_size_limit(silt_method, expected_class):
    usda_silt_fraction = infer_usda_silt_fraction({"silt": silt_method})
    assert classify_texture(10, 52, 38, usda_silt_fraction) == expected_class


def test_usda_silt_fraction_is_none_for_20_um_limit():
    assert infer_usda_silt_fraction({"silt": "ISSS, 2-20 µm"}) is None
