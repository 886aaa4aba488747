"""Rules for the predictions of organic and calcareous soils."""

import pytest

from loamlight.inference.soil_rules import apply_soil_rules


@pytest.fixture
def predictions():
    """The predictions of a soil that is both organic and calcareous."""
    values = {"clay": 20, "silt": 40, "sand": 40, "oc": 200, "ca": 9000, "caco3": 150}
    return {name: {"value": value} for name, value in values.items()}


def test_organic_soil_has_no_texture_class(predictions):
    assert apply_soil_rules(predictions, messages=[]) is None


def test_removes_texture_fractions_of_organic_soil(predictions):
    apply_soil_rules(predictions, messages=[])
    assert predictions.keys() == {"oc", "ca", "caco3"}


def test_adds_caveat_to_calcium_of_calcareous_soil(predictions):
    apply_soil_rules(predictions, messages=[])
    assert "carbonate" in predictions["ca"]["caveat"]


def test_appends_one_message_per_matching_rule(predictions):
    messages = []
    apply_soil_rules(predictions, messages)
    assert [message["code"] for message in messages] == ["calcareous", "organic_soil"]
