"""The interface of a runtime, the names of a graph's input and outputs, and batched execution."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Protocol

import numpy as np

from loamlight.core.arrays import Float32Array

DeviceChoice = Literal["auto", "cpu", "cuda"]
RuntimeName = Literal["onnx", "torchscript"]

GRAPH_INPUT = "reflectance"
BATCH_AXIS = "spectra"
GRAPH_OUTPUTS = ("values", "spread", "channels", "moisture", "range_factor")
"""The names of a graph's outputs, in order. `ModelOutputs` describes them."""

BatchRunner = Callable[[Float32Array], Sequence[Float32Array]]
"""Runs a graph on one batch of reflectance, and returns its outputs."""


class Runtime(Protocol):
    """A loaded graph on one device."""

    device: str
    cpu_operators: list[str]
    """The operator types that run on the CPU although `device` is "cuda"."""

    def run(self, reflectance: Float32Array) -> Sequence[Float32Array]:
        """Run the graph on (spectra, bands), and return its outputs, each with one row per spectrum."""


def run_in_batches(
    run_batch: BatchRunner,
    reflectance: Float32Array,
    batch_size: int,
    map_function: Callable[..., Iterable[Any]] = map,
) -> Sequence[Float32Array]:
    """Apply `run_batch` to batches of at most `batch_size` rows through `map_function`, and concatenate each output."""
    batches = [reflectance[start : start + batch_size] for start in range(0, len(reflectance), batch_size)]
    batch_outputs = list(map_function(run_batch, batches))
    if len(batch_outputs) == 1:
        return batch_outputs[0]
    return [np.concatenate(arrays) for arrays in zip(*batch_outputs, strict=True)]
