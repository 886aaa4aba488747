"""The shipped model bundles: their files, and their descriptions at /v1/models."""

import zipfile

import pytest

from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from tests.support.api_requests import assert_ok_json, get_error_detail
from tests.support.synthetic_spectra import MODEL_NAMES


@pytest.fixture(scope="module")
def cpu_client(shared_client_factory):
    return shared_client_factory(device="cpu")


@pytest.fixture(scope="module")
def model_summaries(cpu_client):
    return assert_ok_json(cpu_client.get("/v1/models"))["models"]


@pytest.fixture(scope="module")
def default_model_detail(cpu_client, model_summaries):
    (version,) = [model["version"] for model in model_summaries if model["name"] == "default"]
    return assert_ok_json(cpu_client.get(f"/v1/models/default@{version}"))


def test_lists_shipped_models(model_summaries):
    assert [model["name"] for model in model_summaries] == MODEL_NAMES


def test_reports_device_of_each_model(model_summaries):
    assert [model["device"] for model in model_summaries] == ["cpu"] * len(MODEL_NAMES)


def test_reports_wavelength_range_of_each_model(model_summaries):
    assert [model["range_nm"] for model in model_summaries] == [[420, 2450]] * len(MODEL_NAMES)


def test_default_model_does_not_grade_potassium_as_quantitative(default_model_detail):
    assert default_model_detail["properties"]["k"]["grade"] != "quantitative"


def test_default_model_credits_training_data(default_model_detail):
    assert "ICRAF" in default_model_detail["credit"]


def test_serves_model_plot_as_png(cpu_client):
    assert cpu_client.get("/v1/models/default/plot").content.startswith(b"\x89PNG")


def test_unknown_version_error_lists_available_models(cpu_client):
    assert "rese-ap@" in get_error_detail(cpu_client.get("/v1/models/default@old"), 404)


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_torchscript_code_has_no_hardcoded_device(model_name):
    with zipfile.ZipFile(SHIPPED_MODELS_DIRECTORY / model_name / "model.pt") as archive:
        code_by_member = {name: archive.read(name) for name in archive.namelist() if name.endswith(".py")}
    assert code_by_member
    assert [name for name, code in code_by_member.items() if b"torch.device(" in code] == []


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_bundle_contains_no_site_packages_path(model_name):
    paths = (SHIPPED_MODELS_DIRECTORY / model_name).iterdir()
    assert [path.name for path in paths if b"site-packages" in path.read_bytes()] == []


def test_total_size_is_under_30_mb():
    assert sum(path.stat().st_size for path in SHIPPED_MODELS_DIRECTORY.rglob("*")) < 30e6
