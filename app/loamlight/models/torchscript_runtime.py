"""Execution of `model.pt` with TorchScript. This is the only module of the service that imports torch."""

import io
import warnings
from collections.abc import Sequence

import torch

from loamlight.core.arrays import Float32Array
from loamlight.core.errors import LoamlightError
from loamlight.models.cuda_graph_runner import CudaGraphRunner
from loamlight.models.runtime import BatchRunner, DeviceChoice, run_in_batches

_CPU_BATCH_SIZE = 128


def select_torch_device(device: DeviceChoice) -> str:
    """Resolve `device` to "cuda" or "cpu". Raise `LoamlightError` if it is "cuda" and no GPU is usable."""
    if device == "cuda" and not torch.cuda.is_available():
        reason = "finds no usable GPU" if torch.version.cuda else "was built without CUDA"
        raise LoamlightError(
            f"LOAMLIGHT_DEVICE is cuda, but PyTorch {reason}. Set it to auto or cpu to run without a GPU."
        )
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


class TorchScriptRuntime:
    """A `Runtime` for a TorchScript graph."""

    def __init__(self, graph: bytes, band_count: int, device: DeviceChoice) -> None:
        self.device = select_torch_device(device)
        # Always empty: PyTorch raises an error for an operator without a CUDA kernel.
        self.cpu_operators: list[str] = []
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._module = torch.jit.load(io.BytesIO(graph), map_location=self.device)
        self._gpu_runner = CudaGraphRunner(self._capture_graph, band_count) if self.device == "cuda" else None

    def run(self, reflectance: Float32Array) -> Sequence[Float32Array]:
        """Run the graph on (spectra, bands)."""
        if self._gpu_runner:
            return self._gpu_runner(reflectance)
        return run_in_batches(self._run_on_cpu, reflectance, _CPU_BATCH_SIZE)

    def _run_on_cpu(self, reflectance: Float32Array) -> list[Float32Array]:
        return [output.numpy() for output in self._run_module(torch.tensor(reflectance))]

    def _run_module(self, reflectance: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # The optimising executor recompiles for its first few batch shapes, which stalls those requests.
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            return self._module(reflectance)

    def _capture_graph(self, example_batch: Float32Array) -> BatchRunner:
        """Capture a CUDA graph, and return a runner that replays it for batches shaped like `example_batch`."""
        # A traced convolution stores its own flag that allows TF32, which loses three significant digits.
        # Float64 operations never use TF32.
        self._module.double()
        input_buffer = torch.tensor(example_batch, device="cuda")
        cuda_graph = torch.cuda.CUDAGraph()
        with warnings.catch_warnings():
            # A traced GRU cannot keep its weights contiguous, but compacting them takes only microseconds.
            warnings.filterwarnings("ignore", "RNN module weights")
            # Warm up before the capture.
            self._run_module(input_buffer.double())
            with torch.cuda.graph(cuda_graph):
                output_buffers = [output.float() for output in self._run_module(input_buffer.double())]

        def run_batch(reflectance: Float32Array) -> list[Float32Array]:
            input_buffer.copy_(torch.from_numpy(reflectance))
            cuda_graph.replay()
            return [output.cpu().numpy() for output in output_buffers]

        run_batch(example_batch)
        return run_batch
