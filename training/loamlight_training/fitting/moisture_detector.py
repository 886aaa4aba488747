"""A binary classifier of moist and dry soil that accepts scans with missing bands."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from loamlight_training.fitting.augmentation import AUGMENTATION_PRESETS, Augmenter
from loamlight_training.fitting.job import TrainingRows
from loamlight_training.fitting.masking import RangeSampler, mask_missing_bands
from loamlight_training.preprocessing.channels import OBSERVED_CHANNEL, ChannelExtractor, build_ppa_layer

_CHANNEL_NAMES = ("absorbance:1", "snv-reflectance", "snv-reflectance:1", OBSERVED_CHANNEL)
_BIN_COUNT = 68
_HIDDEN_UNIT_COUNT = 32
_MAX_STEP_COUNT = 1500
_SOILS_PER_BATCH = 96
_INITIAL_LEARNING_RATE = 5e-3
_CROP_PROBABILITY = 0.5
# The loss weight of a dry example, relative to a moist one.
_FALSE_POSITIVE_WEIGHT = 6.0

# A longer optical path also deepens the water bands of dry clay, so `path_length` varies more than in the preset.
_DETECTOR_AUGMENTATION = replace(AUGMENTATION_PRESETS["other-instrument"], path_length=0.25)


class MoistureDetector(nn.Module):
    """A multilayer perceptron with one hidden layer, on channels pooled by PPA."""

    def __init__(self, channel_extractor: ChannelExtractor, band_count: int) -> None:
        super().__init__()
        self.channel_extractor = channel_extractor
        self.pool = build_ppa_layer(band_count, _BIN_COUNT)
        feature_count = len(_CHANNEL_NAMES) * min(band_count, _BIN_COUNT)
        self.classifier = nn.Sequential(
            nn.Flatten(), nn.Linear(feature_count, _HIDDEN_UNIT_COUNT), nn.ReLU(), nn.Linear(_HIDDEN_UNIT_COUNT, 1)
        )

    def forward(self, reflectance: Tensor) -> Tensor:
        """Return the logit that each spectrum is of moist soil, with shape (spectra,)."""
        return self.classifier(self.pool(self.channel_extractor(reflectance)))[:, 0]


def fit_moisture_detector(rows: TrainingRows, augmenter: Augmenter, range_sampler: RangeSampler) -> MoistureDetector:
    """Train a detector on the dry `rows` and on simulated moist scans of the same soils, and return it frozen.

    Both classes get the same instrument augmentation and band masking, so moisture is their only difference.
    """
    detector = MoistureDetector(ChannelExtractor(_CHANNEL_NAMES, rows.masked_reflectance, None), rows.band_count)
    optimizer = torch.optim.AdamW(detector.parameters(), weight_decay=0.2)
    dry_rows = rows.select(rows.is_dry)
    dry_row_count = len(dry_rows.reflectance)
    step_count = min(_MAX_STEP_COUNT, 10 * dry_row_count)
    # Each soil contributes four spectra to a batch: two dry, then two moist.
    targets = torch.tensor([0.0, 0, 1, 1]).repeat_interleave(_SOILS_PER_BATCH)
    loss_weights = torch.where(targets == 0, _FALSE_POSITIVE_WEIGHT, 1)
    for step in range(step_count):
        optimizer.param_groups[0]["lr"] = _INITIAL_LEARNING_RATE * (1 - step / step_count)
        batch = dry_rows.select(torch.randint(dry_row_count, (_SOILS_PER_BATCH,)))
        dry_blends, moist_blends = augmenter.synthesize_moisture_pairs(batch.reflectance)
        moist_spectra = augmenter.simulate_moisture(batch.reflectance)
        spectra = augmenter.simulate_resampling(torch.cat([batch.reflectance, dry_blends, moist_blends, moist_spectra]))
        spectra = augmenter.augment(spectra, _DETECTOR_AUGMENTATION, strength=torch.rand(len(spectra), 1))
        band_mask = range_sampler.sample_band_mask(batch.observed_mask.repeat(4, 1), _CROP_PROBABILITY)
        logits = detector(mask_missing_bands(spectra, band_mask))
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, targets, loss_weights).backward()
        optimizer.step()
    return detector.requires_grad_(False)
