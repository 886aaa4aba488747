"""Training of an ensemble's members on one library, with one CPU core per member."""

import logging
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from loamlight_training.data.library import MoisturePairs, SpectralLibrary
from loamlight_training.fitting.augmentation import Augmenter
from loamlight_training.fitting.graph import compute_label_mean_and_std
from loamlight_training.fitting.job import MemberTrainingJob, TrainingRows
from loamlight_training.fitting.loop import build_member_network, train_member
from loamlight_training.fitting.masking import RangeSampler, interpolate_missing_bands
from loamlight_training.fitting.parallel import map_in_processes
from loamlight_training.preprocessing.channels import ChannelExtractor
from loamlight_training.preprocessing.epo import EpoProjection, select_epo_component_count
from loamlight_training.preprocessing.scaling import to_absorbance
from loamlight_training.recipes.recipe import MemberConfig, Recipe

logger = logging.getLogger("loamlight.training")

# Below this total number of training steps, starting worker processes takes longer than the time they save.
_MIN_STEPS_FOR_WORKERS = 3000
# With fewer fold rotations, each lab would be held out from at least half of the members.
_MIN_ROTATIONS_TO_HOLD_OUT_LABS = 3


class EnsembleTrainer:
    """Assigns `library.train` to folds and trains a recipe's members on it. Never reads `library.test`."""

    def __init__(
        self,
        library: SpectralLibrary,
        moisture_pairs: MoisturePairs | None,
        recipe: Recipe,
        checkpoint_directory: Path,
        device: str,
    ) -> None:
        self._library = library
        self._moisture_pairs = moisture_pairs
        self._recipe = recipe
        self._checkpoint_directory = checkpoint_directory
        self._device = device

        train_rows = library.train
        self.groups = torch.tensor(train_rows.groups)
        self.lab_indices = torch.tensor(library.get_lab_indices(train_rows))
        is_main_library = self.lab_indices == 0
        self.labels = torch.tensor(library.transform_labels(train_rows)).float()
        self.label_mean, self.label_std = compute_label_mean_and_std(self.labels, is_main_library)
        self.rows = TrainingRows(
            reflectance=interpolate_missing_bands(train_rows.reflectance),
            observed_mask=torch.tensor(~np.isnan(train_rows.reflectance)),
            targets=(self.labels - self.label_mean) / self.label_std,
            table_indices=torch.tensor(train_rows.table_indices),
            is_main_library=is_main_library,
            is_dry=torch.tensor(~np.isin(train_rows.table_indices, list(library.moist_table_indices))),
            is_topsoil=torch.tensor(train_rows.is_topsoil),
        )

        rotation_count = recipe.fold_rotation_count
        self.has_held_out_labs = len(library.lab_names) > 1 and rotation_count >= _MIN_ROTATIONS_TO_HOLD_OUT_LABS
        self.fold_indices = self.groups % recipe.folds
        if self.has_held_out_labs:
            # Labs are sorted by descending size, so round-robin assignment gives folds of similar size.
            self.fold_indices = torch.where(is_main_library, self.fold_indices, (self.lab_indices - 1) % rotation_count)
        self.epo, self.epo_component_count = _fit_epo(moisture_pairs, recipe)
        checkpoint_directory.mkdir(parents=True, exist_ok=True)

    def create_channel_extractor(self, channel_names: Sequence[str]) -> ChannelExtractor:
        """Create an extractor whose band scaling is fitted on all training rows."""
        return ChannelExtractor(channel_names, self.rows.masked_reflectance, self.epo.cpu() if self.epo else None)

    def create_augmenter(self) -> Augmenter:
        """Create an augmenter for the library's grid and the moisture pairs."""
        return Augmenter(self._library.grid, self._moisture_pairs)

    def create_range_sampler(self) -> RangeSampler:
        """Create a range sampler, which is disabled unless the recipe sets `narrowest_nm`."""
        return RangeSampler(self._library.grid, self._recipe.narrowest_nm)

    def create_job(
        self, job_index: int, member: MemberConfig, train_mask: Tensor, teachers: Sequence[nn.Module] = ()
    ) -> MemberTrainingJob:
        """Create the job that trains `member` on the rows in `train_mask`. `job_index` offsets the random seed."""
        return MemberTrainingJob(
            member=member,
            seed=self._recipe.seed * 1000 + job_index,
            rows=self.rows,
            train_mask=train_mask,
            max_rows_per_epoch=self._recipe.epoch_rows,
            channel_extractor=self.create_channel_extractor(member.channels),
            augmenter=self.create_augmenter(),
            range_sampler=self.create_range_sampler(),
            device=self._device,
            checkpoint_directory=self._checkpoint_directory,
            teachers=tuple(teachers),
        )

    def run_jobs(self, jobs: list[MemberTrainingJob], *, quiet: bool = False) -> list[nn.Sequential]:
        """Train each job, and return its frozen `Sequential(channel extractor, network)` on the CPU.

        Unless `quiet`, log each network's R² on its held-out rows.
        """
        should_use_workers = self._device == "cpu" and sum(job.step_count for job in jobs) >= _MIN_STEPS_FOR_WORKERS
        state_dicts = map_in_processes(train_member, jobs) if should_use_workers else map(train_member, jobs)
        models = []
        for job, state_dict in zip(jobs, state_dicts, strict=True):
            network = build_member_network(job.member, job.rows.band_count, job.rows.property_count)
            network.load_state_dict(state_dict)
            model = nn.Sequential(job.channel_extractor.cpu(), network).eval().requires_grad_(False)
            models.append(model)
            if not quiet:
                held_out_rows = job.rows.select(~job.train_mask & job.rows.is_main_library)
                r2 = 1 - compute_standardized_mse(model, held_out_rows)
                logger.info(
                    "Trained %d of %d, %s: mean R² %.3f on held-out rows.",
                    len(models),
                    len(jobs),
                    job.member.network,
                    r2,
                )
        return models

    def train_members(self) -> list[nn.Sequential]:
        """Train the recipe's members, and return them in the recipe's order and the format of `run_jobs`.

        There are three stages: teachers, dry members and moist members. Each is distilled from the previous stage.
        """
        recipe = self._recipe
        members_with_folds = list(zip(recipe.members, recipe.list_held_out_folds(), strict=True))
        teacher_stage = [(teacher, fold) for fold in range(recipe.fold_rotation_count) for teacher in recipe.teachers]
        dry_stage = [(member, fold) for member, fold in members_with_folds if member.path != "moist"]
        moist_stage = [(member, fold) for member, fold in members_with_folds if member.path == "moist"]

        models: list[nn.Sequential] = []
        previous_stage: list[tuple[nn.Sequential, int]] = []
        job_indices = count()
        for stage in (teacher_stage, dry_stage, moist_stage):
            jobs = []
            for member, fold in stage:
                # A teacher must hold out the same fold as its student, or that fold would leak into the intervals.
                teachers = [model for model, teacher_fold in previous_stage if teacher_fold == fold]
                jobs.append(self.create_job(next(job_indices), member, self.fold_indices != fold, teachers))
            stage_models = self.run_jobs(jobs)
            models += stage_models
            previous_stage = list(zip(stage_models, (fold for _, fold in stage), strict=True))
        return models[len(teacher_stage) :]


def compute_standardized_mse(model: nn.Module, rows: TrainingRows) -> float:
    """Return the mean squared error of `model` on the standardised targets of `rows`, averaged over properties."""
    errors = model(rows.masked_reflectance) - rows.targets
    return float(errors.square().nanmean(dim=0).nanmean())


def _fit_epo(moisture_pairs: MoisturePairs | None, recipe: Recipe) -> tuple[EpoProjection | None, int | None]:
    """Return the EPO projection and its component count, or (None, None) without moisture pairs or EPO channels."""
    channel_names = (name for member in (*recipe.members, *recipe.teachers) for name in member.channels)
    if not moisture_pairs or not any(name.startswith("epo") for name in channel_names):
        return None, None
    dry_absorbance = to_absorbance(torch.tensor(moisture_pairs.dry))
    moist_absorbance = to_absorbance(torch.tensor(moisture_pairs.moist))
    component_count = recipe.epo_components or select_epo_component_count(
        dry_absorbance, moist_absorbance, torch.tensor(moisture_pairs.soil_indices)
    )
    return EpoProjection(dry_absorbance, moist_absorbance, component_count), component_count
