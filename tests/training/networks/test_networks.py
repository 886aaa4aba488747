"""The contract that every registered network satisfies."""

from types import SimpleNamespace

import pytest
import torch

from loamlight_training.networks import NETWORKS
from tests.support.training import NETWORK_CASES

CASE_IDS = ["-".join([name, *(f"{key}={value}" for key, value in options.items())]) for name, options in NETWORK_CASES]


@pytest.fixture(scope="module", params=NETWORK_CASES, ids=CASE_IDS)
def untrained_run(request):
    """The gradients and evaluation-mode outputs of a network with 2 outputs, for a batch of 6 spectra."""
    name, options = request.param
    torch.manual_seed(0)
    network = NETWORKS[name](3, 45, 2, **options)
    channels = torch.randn(6, 3, 45)
    network(channels).square().sum().backward()
    network.eval()
    return SimpleNamespace(
        gradients={parameter_name: parameter.grad for parameter_name, parameter in network.named_parameters()},
        batch_outputs=network(channels),
        third_row_outputs=network(channels[2:3]),
    )


def test_every_parameter_gets_finite_gradient(untrained_run):
    assert untrained_run.gradients
    for parameter_name, gradient in untrained_run.gradients.items():
        assert gradient is not None, parameter_name
        assert gradient.isfinite().all(), parameter_name


def test_output_shape_is_spectra_by_outputs(untrained_run):
    assert untrained_run.batch_outputs.shape == (6, 2)


def test_output_is_independent_of_other_rows_in_batch(untrained_run):
    torch.testing.assert_close(untrained_run.batch_outputs[2:3], untrained_run.third_row_outputs, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("name", "options"), NETWORK_CASES, ids=CASE_IDS)
def test_generalizes_to_held_out_rows(name, options):
    torch.manual_seed(0)
    network = NETWORKS[name](2, 16, 2, **options)
    targets = torch.randn(400, 2)
    channels = targets[:, :, None] * torch.linspace(0.5, 1.5, 16) + 0.1 * torch.randn(400, 2, 16)
    optimizer = torch.optim.AdamW(network.parameters(), 2e-3, fused=True)
    for row_indices in torch.randint(300, (60, 32)):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(network(channels[row_indices]), targets[row_indices]).backward()
        optimizer.step()

    held_out_mse = torch.nn.functional.mse_loss(network.eval()(channels[300:]), targets[300:])

    # The targets have variance 1, so a constant prediction has an MSE of at least 1.
    assert held_out_mse < 0.3
