"""Agreement of the TorchScript runtime with ONNX Runtime."""

import pytest

from tests.support.api_requests import assert_predictions_close, predict_via_api
from tests.support.synthetic_spectra import MODEL_NAMES, make_synthetic_site


@pytest.fixture(scope="module")
def clients_by_runtime(shared_client_factory):
    return {runtime: shared_client_factory(runtime=runtime) for runtime in ("onnx", "torchscript")}


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_torchscript_predictions_match_onnx(clients_by_runtime, model_name):
    spectra, _ = make_synthetic_site(5)
    onnx_results = predict_via_api(clients_by_runtime["onnx"], *spectra, model=model_name)["results"]

    torchscript_results = predict_via_api(clients_by_runtime["torchscript"], *spectra, model=model_name)["results"]

    assert len(torchscript_results) == len(spectra)
    for onnx_result, torchscript_result in zip(onnx_results, torchscript_results, strict=True):
        assert_predictions_close(onnx_result, torchscript_result, interval_fraction=0.01)
