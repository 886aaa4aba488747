"""Export of graphs to ONNX and TorchScript, and its verification against PyTorch."""

from functools import partial

import numpy as np
import pytest
import torch

from loamlight.core.errors import LoamlightError
from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from loamlight.formats.synthetic import simulate_soil_reflectance
from loamlight.models.onnx_runtime import OnnxRuntime
from loamlight.models.runtime import GRAPH_OUTPUTS
from loamlight_training.bundle.export import export_graph, verify_export
from loamlight_training.networks import NETWORK_VARIANTS, NETWORKS
from loamlight_training.preprocessing.channels import ChannelExtractor
from tests.support.training import LIBRARY_SPECTRA, LIBRARY_WAVELENGTHS_NM


class AllNetworksGraph(torch.nn.Module):
    """A graph that concatenates the outputs of every network variant, so that one export covers them all."""

    def __init__(self):
        super().__init__()
        self.networks = torch.nn.ModuleList(
            NETWORKS[name](2, 32, 3, **options) for name, options in NETWORK_VARIANTS.values()
        )

    def forward(self, spectra):
        values = torch.cat([network(spectra.unflatten(1, (2, 32))) for network in self.networks], dim=1)
        return tuple(values + index for index in range(len(GRAPH_OUTPUTS)))


class ChannelsOnlyGraph(torch.nn.Module):
    """A graph whose `channels` output is real, and whose other outputs are placeholders."""

    def __init__(self, channel_extractor):
        super().__init__()
        self.channel_extractor = channel_extractor

    def forward(self, reflectance):
        outputs = {name: reflectance[:, -1] + index for index, name in enumerate(GRAPH_OUTPUTS)}
        return tuple((outputs | {"channels": self.channel_extractor(reflectance)}).values())


def export_and_run_onnx(graph, spectra):
    """Export `graph`, and return ONNX Runtime's outputs for `spectra` by name."""
    runtime = OnnxRuntime(export_graph(graph, spectra)["model.onnx"], spectra.shape[1], "cpu")
    return dict(zip(GRAPH_OUTPUTS, runtime.run(spectra.numpy()), strict=True))


def test_verification_detects_mismatch_at_single_batch_size():
    runtime = OnnxRuntime((SHIPPED_MODELS_DIRECTORY / "default" / "model.onnx").read_bytes(), 204, "cpu")
    spectra = torch.tensor(LIBRARY_SPECTRA[:, 2:206]).float()

    def run_graph(batch, mismatched_batch_size=None):
        values, *other_outputs = map(torch.tensor, runtime.run(batch.numpy()))
        return values * (1.01 if len(batch) == mismatched_batch_size else 1), *other_outputs

    # Control: without the mismatch, verification raises no error.
    verify_export(run_graph, runtime, spectra, "model.onnx")
    with pytest.raises(LoamlightError, match="batch size 33: output `values` differs"):
        verify_export(partial(run_graph, mismatched_batch_size=33), runtime, spectra, "model.onnx")


def test_onnx_export_of_every_network_matches_pytorch():
    torch.manual_seed(0)
    graph = AllNetworksGraph()
    spectra = torch.randn(9, 64)

    onnx_outputs = export_and_run_onnx(graph, spectra)

    np.testing.assert_allclose(onnx_outputs["values"], graph(spectra)[0], atol=1e-4)


def test_onnx_derivative_channels_of_smooth_partial_range_scans_match_pytorch():
    # One field's soils vary little, so the band scales are small and magnify rounding errors.
    spectra = torch.tensor(
        np.array([simulate_soil_reflectance(LIBRARY_WAVELENGTHS_NM, humus) for humus in np.linspace(0.6, 0.7, 40)])
    ).float()
    channel_extractor = ChannelExtractor(["snv-absorbance:2", "snv-reflectance:2", "absorbance:1.4"], spectra, None)
    partial_spectra = spectra.masked_fill(torch.tensor(LIBRARY_WAVELENGTHS_NM < 1450), torch.nan)

    onnx_outputs = export_and_run_onnx(ChannelsOnlyGraph(channel_extractor), partial_spectra)

    np.testing.assert_allclose(onnx_outputs["channels"], channel_extractor(partial_spectra), atol=1e-2)
