"""Consistency of the shipped recipes with the shipped bundles."""

import json

import pytest

from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from loamlight_training.recipes.recipe import MemberConfig, load_recipe

SHIPPED_TRAINING_ROW_COUNT = 2741


@pytest.mark.parametrize("name", ["default", "rese-ap", "att-bigru-rnn"])
def test_shipped_recipe_selects_members_of_shipped_bundle(name):
    manifest = json.loads((SHIPPED_MODELS_DIRECTORY / name / "manifest.json").read_text("utf-8"))
    expected_members = [MemberConfig(**member) for member in manifest["recipe"]["members"]]

    recipe = load_recipe(name).select_members(SHIPPED_TRAINING_ROW_COUNT, has_moisture_pairs=True)

    assert recipe.members == expected_members
