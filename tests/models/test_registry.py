"""Resolving the names and versions of bundles in a user's `models_dir`."""

import json
import shutil

import pytest

from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from tests.support.api_requests import predict_via_api
from tests.support.synthetic_spectra import SOIL_SPECTRUM

SOURCE_BUNDLE_DIRECTORY = SHIPPED_MODELS_DIRECTORY / "rese-ap"
SOURCE_VERSION = json.loads((SOURCE_BUNDLE_DIRECTORY / "manifest.json").read_text("utf-8"))["version"]


@pytest.fixture(scope="module")
def shared_client(shared_client_factory, tmp_path_factory):
    """A client of a service that has copies of the source bundle in the directories `mine` and `default@old`."""
    models_directory = tmp_path_factory.mktemp("models")
    for directory_name in ("mine", "default@old"):
        shutil.copytree(SOURCE_BUNDLE_DIRECTORY, models_directory / directory_name)
    return shared_client_factory(models_dir=models_directory)


def test_names_user_bundle_after_its_directory(shared_client):
    model = predict_via_api(shared_client, SOIL_SPECTRUM, model="mine")["model"]
    assert model == {"name": "mine", "version": SOURCE_VERSION}


def test_resolves_older_bundle_by_version(shared_client):
    model = predict_via_api(shared_client, SOIL_SPECTRUM, model=f"default@{SOURCE_VERSION}")["model"]
    assert model == {"name": "default", "version": SOURCE_VERSION}


def test_older_bundle_does_not_override_default(shared_client):
    assert predict_via_api(shared_client, SOIL_SPECTRUM)["model"]["version"] != SOURCE_VERSION
