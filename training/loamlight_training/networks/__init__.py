"""The registry of network architectures.

Every network maps a tensor of shape (spectra, channels, bands) to one of shape (spectra, outputs). Submodule and
parameter attribute names are keys in users' checkpoints, so renaming one makes those checkpoints unloadable.
"""

from collections.abc import Callable
from typing import Any

from torch import nn

from loamlight_training.networks.att_bigru_rnn import AttBiGruRnn
from loamlight_training.networks.baselines import build_fdt_cnn, build_resnet152, build_tcn, build_vgg11
from loamlight_training.networks.perceptron import build_perceptron
from loamlight_training.networks.rese_ap import ReseAp
from loamlight_training.networks.strided_cnn import build_strided_cnn
from loamlight_training.networks.transformer import Transformer

NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "rese-ap": ReseAp,
    "att-bigru-rnn": AttBiGruRnn,
    "perceptron": build_perceptron,
    "strided-cnn": build_strided_cnn,
    "vgg-11": build_vgg11,
    "tcn": build_tcn,
    "resnet-152": build_resnet152,
    "transformer": Transformer,
    "fdt-cnn": build_fdt_cnn,
}
"""Constructors by name. Each takes the channel, band and output counts, then a recipe's `options` as keywords."""

NETWORK_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {name: (name, {}) for name in NETWORKS} | {
    "resblock": ("rese-ap", {"squeeze_excite": False, "aspp": False}),
    "resnet-se": ("rese-ap", {"aspp": False}),
    "rese-ap-as-printed": ("rese-ap", {"as_printed": True}),
    "rese-ap-adaptive": ("rese-ap", {"adaptive": True}),
    "bigru-rnn": ("att-bigru-rnn", {"attention": False}),
}
"""(Network name, options) for each network that `compare` can train: all of `NETWORKS` and the papers' ablations."""
