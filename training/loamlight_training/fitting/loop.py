"""The training loop for every registered network, with checkpointing and resumption."""

import time
from multiprocessing import current_process
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from loamlight.core.errors import LoamlightError
from loamlight_training.fitting.cuda_graph import CudaGraphStep
from loamlight_training.fitting.job import MemberTrainingJob, TrainingObjective
from loamlight_training.networks import NETWORKS
from loamlight_training.preprocessing.channels import build_ppa_layer
from loamlight_training.recipes.recipe import MemberConfig

_WARMUP_FRACTION = 0.05
_CHECKPOINT_SECONDS = 30


def build_member_network(member: MemberConfig, band_count: int, property_count: int) -> nn.Sequential:
    """Build an untrained `Sequential(PPA layer, network)`. Raise `LoamlightError` for invalid `member.options`."""
    input_length = min(member.bins or band_count, band_count)
    try:
        network = NETWORKS[member.network](len(member.channels), input_length, property_count, **member.options)
    except TypeError as error:
        raise LoamlightError(f"The recipe's `options` for {member.network} are invalid: {error}") from error
    return nn.Sequential(build_ppa_layer(band_count, member.bins), network)


def train_member(job: MemberTrainingJob) -> dict[str, Tensor]:
    """Train one member, resuming from its checkpoint if there is one, and return its state dict on the CPU.

    Reseeds PyTorch's global random generator. Raises `LoamlightError` if the loss is not finite at a checkpoint.
    """
    torch.manual_seed(job.seed)
    member, device = job.member, job.device
    is_cuda = device == "cuda"
    checkpoint_path = job.get_checkpoint_path()
    network = build_member_network(member, job.rows.band_count, job.rows.property_count).to(device)
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=member.weight_decay, fused=True, capturable=is_cuda
    )
    first_step = 0
    if checkpoint_path.exists():
        first_step = _restore_checkpoint(checkpoint_path, network, optimizer, is_cuda=is_cuda)
    for module in job.modules:
        module.to(device)
    objective = TrainingObjective(job)
    # A captured CUDA graph sees a change of the learning rate only if it is a device tensor, updated in place.
    learning_rate = torch.zeros((), device=device)
    optimizer.param_groups[0]["lr"] = learning_rate

    def run_eager_step() -> Tensor:
        loss = objective(network)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    run_step = CudaGraphStep(run_eager_step) if is_cuda else run_eager_step
    step_count = job.step_count
    last_checkpoint_time = time.monotonic()
    for step in _create_progress_bar(member.network, first_step, step_count):
        learning_rate.fill_(_compute_learning_rate(member, step, step_count))
        loss = run_step()
        if step + 1 == step_count or time.monotonic() - last_checkpoint_time > _CHECKPOINT_SECONDS:
            if not loss.isfinite():
                raise LoamlightError(f"Training {member.network} diverged. Lower the recipe's learning_rate.")
            _save_checkpoint(checkpoint_path, network, optimizer, step + 1, is_cuda=is_cuda)
            last_checkpoint_time = time.monotonic()
    for module in job.modules:
        module.cpu()
    return network.cpu().state_dict()


def _compute_learning_rate(member: MemberConfig, step: int, step_count: int) -> float:
    if member.schedule == "constant":
        return member.learning_rate
    warmup_factor = (step + 1) / (_WARMUP_FRACTION * step_count)
    decay_factor = (1 - step / step_count) / (1 - _WARMUP_FRACTION)
    return member.learning_rate * min(warmup_factor, decay_factor)


def _create_progress_bar(description: str, first_step: int, step_count: int) -> "tqdm[int]":
    """Return a progress bar over the remaining steps, on a separate terminal line for each worker process."""
    worker_number = current_process().name.rpartition("-")[2]
    line_index = int(worker_number) - 1 if worker_number.isdecimal() else 0
    # `disable=None` hides the bar when stderr is not a terminal, where each refresh would add a line to the log.
    return tqdm(
        range(first_step, step_count),
        desc=description,
        total=step_count,
        initial=first_step,
        position=line_index,
        leave=False,
        disable=None,
    )


def _save_checkpoint(
    path: Path, network: nn.Module, optimizer: torch.optim.Optimizer, next_step: int, *, is_cuda: bool
) -> None:
    """Write the training state to `path` atomically."""
    checkpoint = {
        "network": network.state_dict(),
        "optimiser": optimizer.state_dict(),
        "step": next_step,
        "random": torch.cuda.get_rng_state() if is_cuda else torch.get_rng_state(),
    }
    temporary_path = path.with_suffix(".part")
    torch.save(checkpoint, temporary_path)
    temporary_path.replace(path)


def _restore_checkpoint(path: Path, network: nn.Module, optimizer: torch.optim.Optimizer, *, is_cuda: bool) -> int:
    """Restore `network`, `optimizer` and the random generator from `path`, and return the index of the next step."""
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    network.load_state_dict(checkpoint["network"])
    optimizer.load_state_dict(checkpoint["optimiser"])
    if is_cuda:
        torch.cuda.set_rng_state(checkpoint["random"])
    else:
        torch.set_rng_state(checkpoint["random"])
    return checkpoint["step"]
