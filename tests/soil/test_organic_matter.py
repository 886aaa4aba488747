"""Conversion between organic carbon (`oc`) and organic matter (`om`)."""

import numpy as np
import pytest

from loamlight.soil.organic_matter import (
    convert_to_counterpart,
    describe_derived_method,
    find_derivable_source,
    get_organic_factor,
    is_matter_derived,
)


@pytest.mark.parametrize(("source", "target", "expected"), [("oc", "om", 1.724), ("om", "oc", 1 / 1.724)])
def test_factor_between_counterparts_is_van_bemmelen_factor(source, target, expected):
    assert get_organic_factor(source, target) == pytest.approx(expected)


@pytest.mark.parametrize(("source", "target"), [("oc", "oc"), ("om", "om"), ("oc", "clay"), ("clay", "om")])
def test_factor_between_other_properties_is_one(source, target):
    assert get_organic_factor(source, target) == 1


@pytest.mark.parametrize(("source", "value", "expected"), [("oc", 10, 17.24), ("om", 17.24, 10)])
def test_converts_values_to_counterpart(source, value, expected):
    np.testing.assert_allclose(convert_to_counterpart(np.array([0, value, np.nan]), source), [0, expected, np.nan])


def test_caps_derived_organic_matter_at_1000_g_per_kg():
    assert convert_to_counterpart(np.array([600.0]), "oc").tolist() == [1000]


@pytest.mark.parametrize(
    ("property_names", "expected"),
    [(["oc", "clay"], "oc"), (["om"], "om"), (["oc", "om"], None), (["clay"], None)],
    ids=str,
)
def test_finds_property_whose_counterpart_is_missing(property_names, expected):
    assert find_derivable_source(property_names) == expected


@pytest.mark.parametrize(
    ("property_names", "expected"), [(["oc"], True), (["om"], False), (["oc", "om"], False), (["clay"], False)], ids=str
)
def test_model_derives_only_matter_from_carbon(property_names, expected):
    assert is_matter_derived(property_names) is expected


@pytest.mark.parametrize(
    ("source", "source_method", "expected"),
    [
        ("oc", "Walkley-Black", "Derived: 1.724 × organic carbon (Walkley-Black)"),
        ("om", "Loss on ignition", "Derived: 0.58 × organic matter (Loss on ignition)"),
    ],
    ids=["oc", "om"],
)
def test_describes_derived_method(source, source_method, expected):
    assert describe_derived_method(source, source_method) == expected
