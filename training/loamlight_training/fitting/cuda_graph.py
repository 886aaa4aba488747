"""CUDA graph replay of a training step. Without it, kernel launch overhead makes the GPU no faster than a CPU."""

from collections.abc import Callable

import torch
from torch import Tensor

# Eager steps before the capture, which allocate the optimiser's state and the CUDA libraries' workspaces.
_WARMUP_STEP_COUNT = 3


class CudaGraphStep:
    """Runs `train_step` eagerly `_WARMUP_STEP_COUNT` times, then captures it as a CUDA graph and replays that."""

    def __init__(self, train_step: Callable[[], Tensor]) -> None:
        self._train_step = train_step
        self._call_count = 0
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self) -> Tensor:
        """Run one step and return its loss. Every replay overwrites the same loss tensor."""
        self._call_count += 1
        if self._call_count <= _WARMUP_STEP_COUNT:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                loss = self._train_step()
            torch.cuda.synchronize()
            return loss
        if self._call_count == _WARMUP_STEP_COUNT + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._static_loss = self._train_step()
        self._graph.replay()
        return self._static_loss
