"""The inputs for training one ensemble member, and its training objective."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from loamlight_training.fitting.augmentation import AUGMENTATION_PRESETS, Augmenter
from loamlight_training.fitting.masking import RangeSampler, mask_missing_bands
from loamlight_training.preprocessing.channels import ChannelExtractor
from loamlight_training.recipes.recipe import MemberConfig

# For errors below delta, the Huber loss is half the squared error, so a very large delta gives the MSE loss.
_HUBER_DELTAS = {"huber": 1.5, "mse": 1e9}
# Weight of the teachers' prediction, against the measured label, in a distillation target.
_DISTILLATION_WEIGHT = 0.7
# Applies to the rows outside a member's `varied_share`.
_MAX_WEAK_AUGMENTATION_STRENGTH = 0.1
# Outside the main library, a row's sampling weight is sqrt(_UNIT_WEIGHT_ROW_COUNT / its table's row count), capped.
_UNIT_WEIGHT_ROW_COUNT = 200
_MAX_TABLE_WEIGHT = 3
# Above this mixup weight, a blend keeps the dominant row's label where the other row has none.
_MIN_DOMINANT_MIXUP_WEIGHT = 0.9


class TrainingRows(NamedTuple):
    """Training data as tensors, each with one entry per row on its first axis."""

    reflectance: Tensor
    """Linearly interpolated where `observed_mask` is false."""
    observed_mask: Tensor
    targets: Tensor
    """Standardised labels. NaN marks a value that was not measured."""
    table_indices: Tensor
    """Index of each row's source table, in ascending order."""
    is_main_library: Tensor
    is_dry: Tensor
    is_topsoil: Tensor

    def select(self, mask_or_indices: Tensor) -> "TrainingRows":
        """Return a copy of the selected rows."""
        return TrainingRows._make(tensor[mask_or_indices] for tensor in self)

    @property
    def band_count(self) -> int:
        return self.reflectance.shape[1]

    @property
    def property_count(self) -> int:
        return self.targets.shape[1]

    @property
    def masked_reflectance(self) -> Tensor:
        """The reflectance with NaN in the missing bands, which is a model's input format."""
        return mask_missing_bands(self.reflectance, self.observed_mask)


@dataclass(frozen=True)
class MemberTrainingJob:
    """The data and settings for training one member. It is pickled for worker processes."""

    member: MemberConfig
    seed: int
    rows: TrainingRows
    train_mask: Tensor
    """True for the `rows` that the member is trained on."""
    max_rows_per_epoch: int
    channel_extractor: ChannelExtractor
    augmenter: Augmenter
    range_sampler: RangeSampler
    device: str
    checkpoint_directory: Path
    teachers: tuple[nn.Module, ...] = ()
    """Models to distil from. Each maps reflectance to standardised targets."""

    @property
    def batch_size(self) -> int:
        return min(self.member.batch, int(self.train_mask.sum()))

    @property
    def step_count(self) -> int:
        """The number of optimiser steps over all epochs."""
        rows_per_epoch = min(int(self.train_mask.sum()), self.max_rows_per_epoch)
        return self.member.epochs * math.ceil(rows_per_epoch / self.batch_size)

    @property
    def modules(self) -> tuple[nn.Module, ...]:
        """The modules that must be on `device` during training."""
        return self.channel_extractor, self.augmenter, self.range_sampler, *self.teachers

    def get_checkpoint_path(self) -> Path:
        """Return a path named by a hash of the inputs that affect the weights, so that only the same job resumes it."""
        member = self.member
        settings = (
            member.model_dump_json(exclude={"weight", "path", "rows"}),
            self.seed,
            self.step_count,
            AUGMENTATION_PRESETS[member.variation],
            self.device,
            self.range_sampler.is_enabled,
            self.range_sampler.min_width_nm,
        )
        digest = hashlib.sha256(" ".join(map(str, settings)).encode())
        tensors = [*self.rows, self.train_mask, *self.channel_extractor.buffers()]
        if member.moist_share:
            tensors += self.augmenter.buffers()
        for teacher in self.teachers:
            tensors += teacher.parameters()
        for tensor in tensors:
            digest.update(tensor.cpu().numpy().tobytes())
        return self.checkpoint_directory / f"{member.network}-{digest.hexdigest()[:16]}.pt"


class TrainingObjective:
    """Computes the loss on a new random batch at each call.

    A call must never synchronise the host with the device, because it is captured in a CUDA graph.
    """

    def __init__(self, job: MemberTrainingJob) -> None:
        self._job = job
        rows = job.rows.select(job.train_mask)
        table_sizes = rows.table_indices.bincount()
        table_weights = (_UNIT_WEIGHT_ROW_COUNT / table_sizes).sqrt().clamp(max=_MAX_TABLE_WEIGHT)
        main_library_weights = torch.where(rows.is_topsoil, job.member.topsoil_weight, 1.0)
        row_weights = torch.where(rows.is_main_library, main_library_weights, table_weights[rows.table_indices])
        self._rows = TrainingRows._make(tensor.to(job.device) for tensor in rows)
        self._sampling_cdf = (row_weights.cumsum(0) / row_weights.sum()).to(job.device)
        self._table_offsets = (table_sizes.cumsum(0) - table_sizes).to(job.device)
        self._table_sizes = table_sizes.to(job.device)

    def __call__(self, network: nn.Module) -> Tensor:
        """Sample and augment a batch, and return the mean loss of `network`. A missing target contributes zero."""
        job, member = self._job, self._job.member
        batch = self._sample_batch()
        targets = self._compute_distillation_targets(batch) if job.teachers else batch.targets
        spectra, targets = self._apply_moisture_augmentation(batch, targets)
        spectra = self._apply_instrument_augmentation(spectra)
        band_mask = job.range_sampler.sample_band_mask(batch.observed_mask, member.cut_share)
        predictions = network(job.channel_extractor(mask_missing_bands(spectra, band_mask)))
        losses = nn.functional.huber_loss(
            predictions, targets.nan_to_num(), reduction="none", delta=_HUBER_DELTAS[member.loss]
        )
        return (losses * ~targets.isnan()).mean()

    def _sample_batch(self) -> TrainingRows:
        """Sample weighted rows with replacement, and apply mixup with partner rows from the same table."""
        row_draws, partner_draws = torch.rand(2, self._job.batch_size, device=self._sampling_cdf.device)
        row_indices = torch.searchsorted(self._sampling_cdf, row_draws).clamp(max=len(self._sampling_cdf) - 1)
        batch = self._rows.select(row_indices)
        if not self._job.member.mixup:
            return batch
        # The factor 0.99999 keeps float32 rounding from producing an index past the end of the table.
        indices_in_table = (partner_draws * 0.99999 * self._table_sizes[batch.table_indices]).long()
        partners = self._rows.select(self._table_offsets[batch.table_indices] + indices_in_table)
        return _apply_mixup(batch, partners, self._job.member.mixup)

    def _compute_distillation_targets(self, batch: TrainingRows) -> Tensor:
        """Blend the main library's targets with the teachers' predictions, which also fill its missing targets.

        The teachers give better targets for mixup blends. Rows of other labs keep their own targets, because the
        teachers are less accurate there.
        """
        teacher_predictions = self._predict_with_teachers(batch.masked_reflectance)
        is_main_library = batch.is_main_library[:, None]
        blended_targets = torch.lerp(batch.targets, teacher_predictions, _DISTILLATION_WEIGHT * is_main_library)
        return torch.where(batch.targets.isnan() & is_main_library, teacher_predictions, blended_targets)

    def _apply_moisture_augmentation(self, batch: TrainingRows, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Simulate moisture on the first `moist_share` of the batch, in place, and return (reflectance, targets)."""
        augmenter = self._job.augmenter
        spectra = batch.reflectance
        moist_count = round(self._job.member.moist_share * len(spectra)) if augmenter.has_moisture_pairs else 0
        # The moisture pairs have no labels, so a synthetic moist scan's target is the teachers' prediction for its dry
        # scan. A consistency loss between the network's own two predictions would collapse to a constant instead.
        synthetic_count = moist_count // 2 if self._job.teachers else 0
        if synthetic_count:
            dry_spectra, moist_spectra = augmenter.synthesize_moisture_pairs(spectra[:synthetic_count])
            spectra[:synthetic_count] = moist_spectra
            dry_spectra = mask_missing_bands(dry_spectra, batch.observed_mask[:synthetic_count])
            targets[:synthetic_count] = self._predict_with_teachers(dry_spectra)
        if moist_count:
            row_slice = slice(synthetic_count, moist_count)
            moist_spectra = augmenter.simulate_moisture(spectra[row_slice])
            spectra[row_slice] = torch.where(batch.is_dry[row_slice, None], moist_spectra, spectra[row_slice])
        return spectra, targets

    def _apply_instrument_augmentation(self, spectra: Tensor) -> Tensor:
        """Apply the `variation` preset: at a strength of 0.3 to 1 with probability `varied_share`, otherwise weakly."""
        member, augmenter = self._job.member, self._job.augmenter
        if member.variation == "none":
            return spectra
        selection_draws, strength_draws = torch.rand(2, len(spectra), 1, device=spectra.device)
        strength = torch.where(
            selection_draws < member.varied_share,
            0.3 + 0.7 * strength_draws,
            _MAX_WEAK_AUGMENTATION_STRENGTH * strength_draws,
        )
        resampled_spectra = augmenter.simulate_resampling(spectra)
        return augmenter.augment(resampled_spectra, AUGMENTATION_PRESETS[member.variation], strength)

    def _predict_with_teachers(self, spectra: Tensor) -> Tensor:
        return torch.stack([teacher(spectra) for teacher in self._job.teachers]).mean(dim=0)


def _apply_mixup(batch: TrainingRows, partners: TrainingRows, alpha: float) -> TrainingRows:
    """Blend each row with its partner in absorbance. The row takes the larger weight of a Beta(alpha, alpha) draw."""
    concentration = batch.reflectance.new_full((len(batch.reflectance), 1), alpha)
    # Argument validation would synchronise the host with the device.
    weights = torch.distributions.Beta(concentration, concentration, validate_args=False).sample()
    weights = torch.maximum(weights, 1 - weights)
    partner_lacks_bands = (batch.observed_mask & ~partners.observed_mask).any(dim=1, keepdim=True)
    weights = torch.where(partner_lacks_bands, 1, weights)
    targets = torch.lerp(partners.targets, batch.targets, weights)
    targets = torch.where(targets.isnan() & (weights > _MIN_DOMINANT_MIXUP_WEIGHT), batch.targets, targets)
    reflectance = torch.lerp(partners.reflectance.log(), batch.reflectance.log(), weights).exp()
    return batch._replace(reflectance=reflectance, targets=targets)
