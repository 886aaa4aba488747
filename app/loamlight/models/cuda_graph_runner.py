"""GPU execution through CUDA graphs, one captured for each padded batch size.

The networks are small, so launching their hundreds of kernels one by one would take far longer than running them.
A CUDA graph launches them all at once, but only with the shapes and buffers that it was captured with.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from loamlight.core.arrays import Float32Array
from loamlight.models.runtime import BatchRunner, run_in_batches

PADDED_BATCH_SIZES = (1, 16, 128)

# All GPU work runs on one thread: a CUDA graph has one set of buffers, ONNX Runtime stores captured graphs per thread,
# and no other CUDA call may run during a capture.
_GPU_EXECUTOR = ThreadPoolExecutor(1, "gpu")


class CudaGraphRunner:
    """A thread-safe `BatchRunner` that pads each batch to the next of `PADDED_BATCH_SIZES`."""

    def __init__(self, capture_graph: Callable[[Float32Array], BatchRunner], band_count: int) -> None:
        """Call `capture_graph` with an example batch of each size. It returns the runner for batches of that size."""
        example_batches = [np.full((batch_size, band_count), 0.3, np.float32) for batch_size in PADDED_BATCH_SIZES]
        runners = _GPU_EXECUTOR.map(capture_graph, example_batches)
        self._runners_by_batch_size = dict(zip(PADDED_BATCH_SIZES, runners, strict=True))

    def __call__(self, reflectance: Float32Array) -> Sequence[Float32Array]:
        future = _GPU_EXECUTOR.submit(run_in_batches, self._run_padded_batch, reflectance, PADDED_BATCH_SIZES[-1])
        return future.result()

    def _run_padded_batch(self, reflectance: Float32Array) -> list[Float32Array]:
        row_count = len(reflectance)
        batch_size = next(size for size in PADDED_BATCH_SIZES if size >= row_count)
        # Clipped indices pad the batch with copies of its last row.
        padded_batch = reflectance.take(np.arange(batch_size), axis=0, mode="clip")
        return [output[:row_count] for output in self._runners_by_batch_size[batch_size](padded_batch)]
