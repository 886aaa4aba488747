"""Inference and training on a GPU, and the fallback to the CPU. Tests that need a GPU are skipped without one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch

from loamlight.core.errors import LoamlightError
from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from loamlight.formats import read_file
from loamlight.models.bundle import open_bundle
from loamlight.models.cuda_graph_runner import PADDED_BATCH_SIZES, CudaGraphRunner
from loamlight.models.onnx_runtime import OnnxRuntime, get_cuda_unavailable_reason
from loamlight.service.container import ServiceContainer
from loamlight.service.settings import Settings
from loamlight.spectra.preprocessing import prepare_scans
from loamlight_training.data.library import MoisturePairs
from loamlight_training.fitting import loop
from loamlight_training.fitting.ensemble import EnsembleTrainer
from loamlight_training.fitting.pipeline import fit_model
from loamlight_training.networks import NETWORK_VARIANTS
from loamlight_training.recipes.recipe import MemberConfig, Recipe
from tests.support.api_requests import assert_ok_json, assert_predictions_close, predict_via_api
from tests.support.synthetic_spectra import MODEL_NAMES, make_synthetic_site
from tests.support.training import LIBRARY_LAB_VALUES, make_library

HAS_GPU_BY_RUNTIME = {"onnx": get_cuda_unavailable_reason() is None, "torchscript": torch.cuda.is_available()}
MODEL_WAVELENGTHS_NM = np.arange(420.0, 2451, 10)
SPECTRA = make_synthetic_site(300, wavelengths_nm=MODEL_WAVELENGTHS_NM)[0].astype(np.float32)
RESE_AP_DIRECTORY = SHIPPED_MODELS_DIRECTORY / "rese-ap"

requires_onnx_gpu = pytest.mark.skipif(not HAS_GPU_BY_RUNTIME["onnx"], reason="This test needs a GPU.")
requires_torch_gpu = pytest.mark.skipif(not HAS_GPU_BY_RUNTIME["torchscript"], reason="This test needs a GPU.")
GPU_RUNTIMES = [pytest.param("onnx", marks=requires_onnx_gpu), pytest.param("torchscript", marks=requires_torch_gpu)]


@pytest.mark.parametrize("runtime", HAS_GPU_BY_RUNTIME)
def test_cuda_device_without_gpu_raises_with_reason(runtime):
    if HAS_GPU_BY_RUNTIME[runtime]:
        pytest.skip("This computer has a GPU.")
    with pytest.raises(LoamlightError, match=r"LOAMLIGHT_DEVICE is cuda, but .*(driver|CUDA|GPU)"):
        ServiceContainer(Settings(device="cuda", runtime=runtime))


@pytest.fixture
def fake_graphs():
    """A `CudaGraphRunner` whose graphs double their input, and the batch sizes that it has captured."""
    captured_sizes = []

    def capture_graph(example_batch):
        captured_sizes.append(len(example_batch))
        # Like a CUDA graph, `reshape` fails for a batch of another size.
        return lambda batch: [batch.reshape(example_batch.shape) * 2] * 8

    runner = CudaGraphRunner(capture_graph, len(MODEL_WAVELENGTHS_NM))
    return SimpleNamespace(runner=runner, captured_sizes=captured_sizes)


@pytest.mark.parametrize("row_count", [1, 2, 16, 17, 128, 129, 300])
class TestCudaGraphRunner:
    def test_removes_padding_from_outputs(self, fake_graphs, row_count):
        outputs = fake_graphs.runner(SPECTRA[:row_count])
        assert np.array_equal(outputs[0], SPECTRA[:row_count] * 2)

    def test_captures_only_padded_batch_sizes(self, fake_graphs, row_count):
        fake_graphs.runner(SPECTRA[:row_count])
        assert fake_graphs.captured_sizes == list(PADDED_BATCH_SIZES)


def predict_in_lab_units(model, spectra):
    """Return an array of shape (spectra, 3, properties): each value, lower bound and upper bound."""
    outputs = model.run(spectra)
    property_specs = model.manifest.properties.values()
    interval_factors = np.array([spec.interval_factor for spec in property_specs])
    bound_offsets = outputs.half_widths * interval_factors * [[-1], [1]]
    # The padding is an offset of 0 for the value itself.
    fitted_values = outputs.values[:, None] + np.pad(bound_offsets, ((0, 0), (1, 0), (0, 0)))
    return np.where([spec.skewed for spec in property_specs], fitted_values**2, fitted_values)


@pytest.mark.parametrize("runtime", GPU_RUNTIMES)
@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_gpu_matches_cpu_on_real_soils(runtime, model_name, reference_data_directory):
    short_range_path = reference_data_directory / "instruments" / "soil_neospectra_wide.csv"
    scans = read_file("library", (reference_data_directory / "library.parquet").read_bytes())
    scans += read_file("short range", short_range_path.read_bytes())
    cpu_model = open_bundle(SHIPPED_MODELS_DIRECTORY / model_name, runtime, "cpu")
    gpu_model = open_bundle(SHIPPED_MODELS_DIRECTORY / model_name, runtime, "cuda")
    prepared_scans = prepare_scans(scans, cpu_model.grid_requirements)
    spectra = np.array([scan.resampled_reflectance for scan in prepared_scans if not scan.error])
    assert gpu_model.runtime.device == "cuda"
    assert gpu_model.runtime.cpu_operators == []

    expected = predict_in_lab_units(cpu_model, spectra)
    # The batches run concurrently, and use every padded batch size.
    batches = np.split(spectra, np.cumsum([1, 1, 5, 16, 17, 130]))
    with ThreadPoolExecutor(len(batches)) as executor:
        actual = np.concatenate(list(executor.map(partial(predict_in_lab_units, gpu_model), batches)))

    value_ranges = np.ptp(expected[:, 0], axis=0)
    max_relative_error = (np.abs(actual - expected) / value_ranges).max()
    print(f"{model_name} with {runtime}: {max_relative_error:.1e} of a property's range")
    assert max_relative_error < 1e-4


@pytest.fixture(scope="module", params=GPU_RUNTIMES)
def clients_by_device(request, shared_client_factory):
    return {device: shared_client_factory(device=device, runtime=request.param) for device in ("auto", "cpu")}


def test_service_reports_models_running_entirely_on_gpu(clients_by_device):
    models = assert_ok_json(clients_by_device["auto"].get("/v1/models"))["models"]

    assert {model["device"] for model in models} == {"cuda"}
    assert [operator for model in models for operator in model["cpu_operators"]] == []


def test_service_predictions_on_gpu_match_cpu(clients_by_device):
    spectra, _ = make_synthetic_site(20)

    gpu_results = predict_via_api(clients_by_device["auto"], *spectra)["results"]
    cpu_results = predict_via_api(clients_by_device["cpu"], *spectra)["results"]

    for gpu_result, cpu_result in zip(gpu_results, cpu_results, strict=True):
        assert_predictions_close(gpu_result, cpu_result, interval_fraction=0.01)


def build_graph_with_det_operator():
    """Return the `rese-ap` graph with its output `residual` computed through Det, which has no CUDA kernel."""
    model = onnx.load(RESE_AP_DIRECTORY / "model.onnx")
    (residual_node,) = (node for node in model.graph.node if "residual" in node.output)
    residual_node.output[0] = "original_residual"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, 2]), "axes"))
    # The determinant of a 1×1 matrix is its only element.
    model.graph.node.append(onnx.helper.make_node("Unsqueeze", ["original_residual", "axes"], ["residual_matrix"]))
    model.graph.node.append(onnx.helper.make_node("Det", ["residual_matrix"], ["residual"]))
    return model.SerializeToString()


@requires_onnx_gpu
def test_operator_without_cuda_kernel_falls_back_to_cpu(caplog):
    graph = build_graph_with_det_operator()
    residual_index = 4

    gpu_runtime = OnnxRuntime(graph, len(MODEL_WAVELENGTHS_NM), "cuda")
    cpu_runtime = OnnxRuntime(graph, len(MODEL_WAVELENGTHS_NM), "cpu")

    assert gpu_runtime.cpu_operators == ["Det"]
    assert "Det" in caplog.text
    actual = gpu_runtime.run(SPECTRA)[residual_index]
    expected = cpu_runtime.run(SPECTRA)[residual_index]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def create_trainer_and_job(directory, network, options, epochs):
    member = MemberConfig(network=network, options=options, channels=["absorbance", "snv-absorbance:1"], epochs=epochs)
    recipe = Recipe(members=[member])
    library = make_library(directory, recipe, clay=LIBRARY_LAB_VALUES["clay"])
    trainer = EnsembleTrainer(library, None, recipe, directory / "checkpoints", "cuda")
    return trainer, trainer.create_job(0, member, trainer.fold_indices != 0)


@requires_torch_gpu
@pytest.mark.parametrize(("network", "options"), NETWORK_VARIANTS.values(), ids=NETWORK_VARIANTS)
def test_network_fits_training_rows_on_gpu(tmp_path, network, options):
    trainer, job = create_trainer_and_job(tmp_path, network, options, epochs=300)

    (model,) = trainer.run_jobs([job])

    errors = model(job.rows.masked_reflectance[job.train_mask]) - job.rows.targets[job.train_mask]
    # The targets are standardised, so predicting their mean gives a mean squared error of about 1.
    assert errors.square().mean() < 0.5


@requires_torch_gpu
def test_resumed_gpu_training_matches_uninterrupted_training(tmp_path, monkeypatch):
    _, job = create_trainer_and_job(tmp_path, "perceptron", {}, epochs=40)
    expected_weights = loop.train_member(job)
    job.get_checkpoint_path().unlink()
    original_save = torch.save

    def save_or_interrupt(checkpoint, path):
        if checkpoint["step"] > 20:
            raise KeyboardInterrupt
        original_save(checkpoint, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(torch, "save", save_or_interrupt)
        loop.train_member(job)

    torch.testing.assert_close(loop.train_member(job), expected_weights, atol=1e-4, rtol=1e-3)


@requires_torch_gpu
def test_model_with_distilled_member_runs_on_cpu_after_gpu_training(tmp_path):
    # The dry member moves to the GPU again as the moist member's teacher, and the intervals are fitted on the CPU.
    dry_member = MemberConfig(network="strided-cnn", channels=["absorbance"], epochs=20)
    moist_member = dry_member.model_copy(update={"path": "moist", "channels": ["epo"], "moist_share": 0.5})
    recipe = Recipe(members=[dry_member, moist_member], epo_components=1)
    library = make_library(tmp_path, recipe, clay=LIBRARY_LAB_VALUES["clay"])
    moisture_pairs = MoisturePairs(SPECTRA[:10], SPECTRA[:10] ** 1.5, np.arange(10), np.arange(10))

    graph = fit_model(library, moisture_pairs, recipe, tmp_path / "checkpoints", "cuda").graph

    values = graph(torch.tensor(SPECTRA))[0]
    assert values.isfinite().all()


@pytest.fixture(
    params=[
        pytest.param((12_040, "580 or later"), id="driver too old"),
        pytest.param((13_000, "CUDA failure 35"), id="session creation fails"),
    ]
)
def cuda_failure_reason(request, monkeypatch):
    """Simulates an NVIDIA driver that ONNX Runtime cannot use. The value is the reason that an error must contain."""
    cuda_version, reason = request.param

    def write_driver_version(pointer):
        pointer._obj.value = cuda_version

    def raise_cuda_error(*_, **__):
        raise RuntimeError("CUDA failure 35")

    driver = SimpleNamespace(cuDriverGetVersion=write_driver_version, cuInit=lambda _: 0)
    monkeypatch.setattr("ctypes.CDLL", lambda _: driver)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr("onnxruntime.preload_dlls", lambda: print("Failed to load libcudart"))
    monkeypatch.setattr("loamlight.models.onnx_runtime._create_cuda_session", raise_cuda_error)
    # The cached function would return the result for the real driver.
    uncached_function = get_cuda_unavailable_reason.__wrapped__
    monkeypatch.setattr("loamlight.models.onnx_runtime.get_cuda_unavailable_reason", uncached_function)
    return reason


@pytest.mark.usefixtures("cuda_failure_reason")
class TestUnusableGpu:
    def test_auto_device_falls_back_to_cpu(self):
        assert open_bundle(RESE_AP_DIRECTORY, "onnx", "auto").load_runtime().device == "cpu"

    def test_cuda_device_raises_with_reason(self, cuda_failure_reason):
        with pytest.raises(LoamlightError, match=cuda_failure_reason):
            open_bundle(RESE_AP_DIRECTORY, "onnx", "cuda").load_runtime()

    @pytest.mark.parametrize("device", ["auto", "cuda"])
    def test_writes_nothing_to_stdout(self, device, capsys):
        with suppress(LoamlightError):
            open_bundle(RESE_AP_DIRECTORY, "onnx", device).load_runtime()
        assert capsys.readouterr().out == ""
