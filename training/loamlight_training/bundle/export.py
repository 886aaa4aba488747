"""Export of a graph to ONNX and TorchScript, with a check that both match PyTorch's eager outputs."""

import io
import logging
import warnings
import zipfile

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from loamlight.core.errors import LoamlightError
from loamlight.models.manifest import ONNX_FILE, TORCHSCRIPT_FILE
from loamlight.models.onnx_runtime import OnnxRuntime
from loamlight.models.runtime import BATCH_AXIS, GRAPH_INPUT, GRAPH_OUTPUTS, Runtime
from loamlight.models.torchscript_runtime import TorchScriptRuntime

_TRACE_BATCH_SIZE = 3
_VERIFICATION_BATCH_SIZES = (1, 2, 7, 33, 130)
# Used as both relative and absolute tolerance. Derivative channels magnify float32 rounding error, but an incorrect
# export differs by far more than these values.
_TOLERANCE_BY_OUTPUT = {"values": 1e-3, "channels": 2e-2}
_DEFAULT_TOLERANCE = 1e-2


def export_graph(graph: nn.Module, example_spectra: Tensor) -> dict[str, bytes]:
    """Export `graph` to ONNX and TorchScript, verify both, and return their contents by file name.

    This puts `graph` in evaluation mode and freezes its parameters. Raises LoamlightError if verification fails.
    """
    graph.eval().requires_grad_(False)
    trace_batch = example_spectra[:_TRACE_BATCH_SIZE]
    with warnings.catch_warnings(action="ignore"):
        files = {ONNX_FILE: _export_onnx(graph, trace_batch), TORCHSCRIPT_FILE: _export_torchscript(graph, trace_batch)}
    band_count = example_spectra.shape[1]
    for file_name, runtime_class in ((ONNX_FILE, OnnxRuntime), (TORCHSCRIPT_FILE, TorchScriptRuntime)):
        verify_export(graph, runtime_class(files[file_name], band_count, "cpu"), example_spectra, file_name)
    return files


def verify_export(graph: nn.Module, runtime: Runtime, example_spectra: Tensor, file_name: str) -> None:
    """Raise LoamlightError unless every output of `runtime` matches that of `graph` at several batch sizes."""
    for batch_size in _VERIFICATION_BATCH_SIZES:
        batch = example_spectra[torch.arange(batch_size, 2 * batch_size) % len(example_spectra)]
        for output_name, expected, actual in zip(GRAPH_OUTPUTS, graph(batch), runtime.run(batch.numpy()), strict=True):
            tolerance = _TOLERANCE_BY_OUTPUT.get(output_name, _DEFAULT_TOLERANCE)
            prefix = f"Export check failed for {file_name} at batch size {batch_size}: output `{output_name}`"
            if expected.shape != actual.shape:
                raise LoamlightError(f"{prefix} has shape {actual.shape}, and PyTorch's has {tuple(expected.shape)}.")
            if not np.allclose(actual, expected.numpy(), rtol=tolerance, atol=tolerance):
                difference = np.abs(actual - expected.numpy()).max()
                raise LoamlightError(f"{prefix} differs from PyTorch's by {difference:.2g} (tolerance {tolerance:g}).")


def _export_onnx(graph: nn.Module, trace_batch: Tensor) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        graph,
        (trace_batch,),
        input_names=[GRAPH_INPUT],
        output_names=list(GRAPH_OUTPUTS),
        dynamic_shapes=({0: torch.export.Dim(BATCH_AXIS)},),
        opset_version=18,
        external_data=False,
        verbose=False,
    )
    assert program
    model: onnx.ModelProto = program.model_proto
    # Strip the exporter's metadata, which contains the local path of the source file that produced each node.
    for element in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del element.metadata_props[:]
    return model.SerializeToString()


def _export_torchscript(graph: nn.Module, trace_batch: Tensor) -> bytes:
    traced_buffer = io.BytesIO()
    torch.jit.save(torch.jit.trace(graph, trace_batch, check_trace=False), traced_buffer)
    # Copy the archive without its debug records, which contain local source paths.
    output_buffer = io.BytesIO()
    with zipfile.ZipFile(traced_buffer) as input_archive, zipfile.ZipFile(output_buffer, "w") as output_archive:
        for entry_name in input_archive.namelist():
            if not entry_name.endswith(".debug_pkl"):
                output_archive.writestr(zipfile.ZipInfo(entry_name), input_archive.read(entry_name))
    return output_buffer.getvalue()
