"""The version and integrity checks of a model bundle."""

import json
import shutil

import pytest

from loamlight.core.errors import LoamlightError
from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from loamlight.models.bundle import open_bundle
from loamlight.service.container import ServiceContainer
from loamlight.service.settings import Settings


def copy_shipped_bundle(model_name, models_directory):
    return shutil.copytree(SHIPPED_MODELS_DIRECTORY / model_name, models_directory / "mine")


def read_manifest(bundle_directory):
    return json.loads((bundle_directory / "manifest.json").read_text("utf-8"))


def test_copied_bundle_has_manifest_version(tmp_path):
    bundle_directory = copy_shipped_bundle("default", tmp_path)
    assert open_bundle(bundle_directory).version == read_manifest(bundle_directory)["version"]


def test_editing_manifest_changes_version(tmp_path):
    bundle_directory = copy_shipped_bundle("default", tmp_path)
    manifest = read_manifest(bundle_directory)
    manifest["properties"]["oc"]["interval_factor"] *= 2
    (bundle_directory / "manifest.json").write_text(json.dumps(manifest))

    assert open_bundle(bundle_directory).version != manifest["version"]


@pytest.mark.parametrize(
    ("file_name", "content", "expected_text"),
    [
        pytest.param("model.onnx", "junk", "model.onnx is missing or has changed", id="modified network"),
        pytest.param("manifest.json", "{", "is damaged", id="invalid JSON"),
        pytest.param("manifest.json", "{}", "is damaged", id="empty manifest"),
        pytest.param("manifest.json", '{"format_version": 99}', "has format 99", id="newer format"),
        pytest.param(
            "manifest.json", '{"preprocessing_revision": 99}', "has preprocessing 99", id="newer preprocessing"
        ),
    ],
)
def test_invalid_bundle_fails_service_startup(tmp_path, file_name, content, expected_text):
    models_directory = tmp_path / "models"
    bundle_directory = copy_shipped_bundle("rese-ap", models_directory)
    (bundle_directory / file_name).write_text(content)

    with pytest.raises(LoamlightError, match=f"mine .*{expected_text}"):
        ServiceContainer(Settings(models_dir=models_directory))
