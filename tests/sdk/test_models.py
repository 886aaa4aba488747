"""Resolving the `model` argument of the Python API."""

import shutil

import pytest

import loamlight
from loamlight import LoamlightError
from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from tests.support.synthetic_spectra import SOIL_SPECTRUM


def resolve_model_version(model=None):
    return loamlight.predict(SOIL_SPECTRUM, model).model["version"]


@pytest.fixture(scope="module")
def bundle_directory(tmp_path_factory):
    """A copy of the model rese-ap in a directory named "default"."""
    return shutil.copytree(SHIPPED_MODELS_DIRECTORY / "rese-ap", tmp_path_factory.mktemp("models") / "default")


def test_loads_bundle_by_path(bundle_directory):
    assert resolve_model_version(bundle_directory) == resolve_model_version("rese-ap")


def test_bundle_loaded_by_path_does_not_replace_default_model(bundle_directory):
    bundle_version = resolve_model_version(bundle_directory)
    assert resolve_model_version() != bundle_version


def test_models_directory_setting_overrides_default_model(bundle_directory, monkeypatch):
    expected = resolve_model_version("rese-ap")
    monkeypatch.setenv("LOAMLIGHT_MODELS_DIR", str(bundle_directory.parent))
    assert resolve_model_version() == expected


@pytest.mark.parametrize(
    ("model", "expected_message"),
    [("nope", "no model 'nope'"), ("models/nope", "not a model bundle directory")],
    ids=["name", "path"],
)
def test_rejects_unknown_model(model, expected_message):
    with pytest.raises(LoamlightError, match=expected_message):
        loamlight.predict(SOIL_SPECTRUM, model)
