"""Execution of `model.onnx` with ONNX Runtime, on the GPU if one is usable."""

import ctypes
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache, partial

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from loamlight.core.arrays import Float32Array
from loamlight.core.errors import LoamlightError
from loamlight.core.parallel import map_in_threads
from loamlight.models.cuda_graph_runner import CudaGraphRunner
from loamlight.models.runtime import BATCH_AXIS, GRAPH_INPUT, BatchRunner, DeviceChoice, run_in_batches

logger = logging.getLogger(__name__)

_CUDA_PROVIDER = "CUDAExecutionProvider"
_CPU_PROVIDER = "CPUExecutionProvider"
# TF32 loses three significant digits, and the default convolution search stalls on every new batch shape.
_CUDA_PROVIDER_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
# CUDA 13.0, in the encoding of `cuDriverGetVersion`.
_MIN_CUDA_VERSION = 13_000
# The activations of this many spectra fit in the CPU cache.
_CPU_BATCH_SIZE = 32
_MAX_SINGLE_THREAD_ROW_COUNT = 256


class OnnxRuntime:
    """A `Runtime` for an ONNX graph. If CUDA is unusable, "auto" selects the CPU and "cuda" raises `LoamlightError`."""

    def __init__(self, graph: bytes, band_count: int, device: DeviceChoice) -> None:
        self.cpu_operators: list[str] = []
        self._gpu_runner = (
            None if device == "cpu" else self._create_gpu_runner(graph, band_count, is_required=device == "cuda")
        )
        self.device = "cuda" if self._gpu_runner else "cpu"
        if not self._gpu_runner:
            self._cpu_session = onnxruntime.InferenceSession(graph, _create_session_options(), [_CPU_PROVIDER])
            # Warm up the session before the first request.
            self.run(np.ones((1, band_count), np.float32))

    def run(self, reflectance: Float32Array) -> Sequence[Float32Array]:
        """Run the graph on (spectra, bands). On the CPU, a large input is distributed over all cores."""
        if self._gpu_runner:
            return self._gpu_runner(reflectance)
        if len(reflectance) <= _MAX_SINGLE_THREAD_ROW_COUNT:
            return run_in_batches(self._run_on_cpu, reflectance, _CPU_BATCH_SIZE)
        map_on_all_cores = partial(map_in_threads, thread_count=os.cpu_count() or 1)
        return run_in_batches(self._run_on_cpu, reflectance, _CPU_BATCH_SIZE, map_on_all_cores)

    def _run_on_cpu(self, reflectance: Float32Array) -> list[Float32Array]:
        return self._cpu_session.run(None, {GRAPH_INPUT: reflectance})

    def _create_gpu_runner(self, graph: bytes, band_count: int, *, is_required: bool) -> CudaGraphRunner | None:
        """Return a GPU runner. If CUDA is unusable, return None, or raise `LoamlightError` if `is_required`."""
        reason = get_cuda_unavailable_reason()
        if not reason:
            try:
                gpu_runner = CudaGraphRunner(partial(self._capture_graph, graph), band_count)
            except Exception as error:
                # ONNX Runtime raises a different exception type for each failure of a GPU, a driver or a library.
                reason = (
                    f"ONNX Runtime could not start CUDA 13 and cuDNN ({str(error)[:200]}), "
                    "which the `cuda` extra installs"
                )
                self.cpu_operators = []
                logger.warning("An NVIDIA driver is present, but %s.", reason)
            else:
                if self.cpu_operators:
                    logger.warning("These operators have no CUDA kernel, and run on the CPU: %s.", self.cpu_operators)
                return gpu_runner
        if is_required:
            raise LoamlightError(f"LOAMLIGHT_DEVICE is cuda, but {reason}. Set it to auto or cpu to run without a GPU.")
        return None

    def _capture_graph(self, graph: bytes, example_batch: Float32Array) -> BatchRunner:
        """Return a runner for batches shaped like `example_batch`, and update `cpu_operators`."""
        try:
            session = _create_cuda_session(graph, len(example_batch), should_capture=True)
        except Fail:
            # A graph with a node that runs on the CPU cannot be captured as a CUDA graph.
            session = _create_cuda_session(graph, len(example_batch), should_capture=False)
        cpu_operators = {
            node.op_type
            for subgraph in session.get_provider_graph_assignment_info()
            if subgraph.ep_name != _CUDA_PROVIDER
            for node in subgraph.get_nodes()
        }
        self.cpu_operators = sorted({*self.cpu_operators, *cpu_operators})
        return _create_bound_runner(session, example_batch)


def _create_session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # Each request runs on its own thread, so a thread pool in each session would oversubscribe the cores.
    options.intra_op_num_threads = 1
    return options


def _create_cuda_session(graph: bytes, batch_size: int, *, should_capture: bool) -> onnxruntime.InferenceSession:
    """Create a CUDA session for a fixed `batch_size`. Raise `RuntimeError` if the CUDA provider does not load."""
    options = _create_session_options()
    # A static batch size eliminates the shape arithmetic, which ONNX Runtime would run on the CPU.
    options.add_free_dimension_override_by_name(BATCH_AXIS, batch_size)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    cuda_options = _CUDA_PROVIDER_OPTIONS | {"enable_cuda_graph": str(int(should_capture))}
    providers = [(_CUDA_PROVIDER, cuda_options), _CPU_PROVIDER]
    session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=0)
    # When the provider fails to load, ONNX Runtime only logs the failure and falls back to the CPU.
    if _CUDA_PROVIDER not in session.get_providers():
        raise RuntimeError(f"{_CUDA_PROVIDER} did not load")
    return session


def _create_bound_runner(session: onnxruntime.InferenceSession, example_batch: Float32Array) -> BatchRunner:
    """Bind `session` to fixed GPU buffers, as a CUDA graph requires, and run it once on `example_batch`."""
    binding = session.io_binding()
    input_buffer = onnxruntime.OrtValue.ortvalue_from_numpy(example_batch, "cuda")
    binding.bind_ortvalue_input(GRAPH_INPUT, input_buffer)
    for output in session.get_outputs():
        output_buffer = onnxruntime.OrtValue.ortvalue_from_shape_and_type(output.shape, np.float32, "cuda")
        binding.bind_ortvalue_output(output.name, output_buffer)

    def run_batch(reflectance: Float32Array) -> list[Float32Array]:
        input_buffer.update_inplace(reflectance)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    run_batch(example_batch)
    return run_batch


@cache
def get_cuda_unavailable_reason() -> str | None:
    """Return why ONNX Runtime cannot use CUDA. If a GPU is usable, preload the CUDA libraries and return None."""
    if _CUDA_PROVIDER not in onnxruntime.get_available_providers():
        return "this build of ONNX Runtime has no CUDA support"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    cuda_version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(cuda_version))
    if cuda_version.value < _MIN_CUDA_VERSION:
        return "the NVIDIA driver is too old for CUDA 13, which needs 580 or later"
    if error_code := driver.cuInit(0):
        return f"the NVIDIA driver finds no usable GPU (CUDA error {error_code})"
    # `preload_dlls` prints to stdout, where a command may be writing CSV.
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()
    return None
