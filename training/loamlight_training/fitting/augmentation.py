"""Data augmentation that simulates sample repacking, instrument differences and soil moisture."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from loamlight.spectra.grid import Grid
from loamlight_training.data.library import MoisturePairs

_RIPPLE_WIDTHS_NM = (25, 80, 300)
_SPLICES_NM = (975, 1000, 1100, 1800, 1830)
# Splice steps leave the reflectance at this wavelength unchanged, and shift the segments on either side.
_SPLICE_REFERENCE_NM = 1400
# A splice inside a band's window appears as a ramp over two bands. The second offset simulates that.
_SPLICE_OFFSETS_BANDS = (0.0, 0.45)
_SPLICE_STEP_PROBABILITY = 0.25
_SPIKE_PROBABILITY = 0.15
_RESAMPLING_STEP_STD = 0.012
_RESAMPLING_STEP_PROBABILITY = 0.2
_MAX_MAGNITUDE_FACTOR = 1.7
_MIN_REFLECTANCE = 1e-3


@dataclass(frozen=True)
class Augmentation:
    """Typical magnitude of each perturbation, as a fraction of the reflectance unless the name has a unit.

    The `repr` is hashed into checkpoint names, so renaming the class or a field invalidates existing checkpoints.
    """

    gain: float = 0
    tilt: float = 0
    offset: float = 0
    shift_nm: float = 0
    blur_nm2: float = 0
    step: float = 0
    """Discontinuity at a detector splice."""
    ripples: tuple[float, float, float] = (0, 0, 0)
    """Smooth errors from the white reference, window or detector: one magnitude per `_RIPPLE_WIDTHS_NM` entry."""
    noise: float = 0
    spike: float = 0
    path_length: float = 0
    """Logarithm of a factor on the absorbance, which simulates grain size and packing."""


AUGMENTATION_PRESETS = {
    "none": Augmentation(),
    "repacked": Augmentation(gain=0.03, tilt=0.012, offset=0.0024, shift_nm=0.35, blur_nm2=3, step=0.0015, noise=6e-5),
    "drifted": Augmentation(
        gain=0.03,
        tilt=0.012,
        offset=0.0024,
        shift_nm=0.35,
        blur_nm2=3,
        step=0.015,
        ripples=(1e-4, 5e-4, 2e-3),
        noise=1e-4,
    ),
    "other-instrument": Augmentation(
        gain=0.2,
        tilt=0.04,
        offset=0.008,
        shift_nm=1.2,
        blur_nm2=10,
        step=0.015,
        ripples=(2.5e-3, 6e-3, 2e-2),
        noise=8e-4,
        spike=0.02,
        path_length=0.1,
    ),
}


class Augmenter(nn.Module):
    """Applies random perturbations to reflectance of shape (spectra, bands), which must contain no NaN."""

    band_positions: Tensor
    """Position of each band on the grid, from -1 to 1."""
    ripple_basis: Tensor
    splice_step_basis: Tensor
    dry_reflectance: Tensor
    moist_to_dry_ratios: Tensor

    def __init__(self, grid: Grid, moisture_pairs: MoisturePairs | None) -> None:
        super().__init__()
        wavelengths_nm = torch.tensor(grid.wavelengths_nm, dtype=torch.float32)
        self.step_nm = float(wavelengths_nm[1] - wavelengths_nm[0])
        ripple_bases = [_build_gaussian_basis(grid, wavelengths_nm, width_nm) for width_nm in _RIPPLE_WIDTHS_NM]
        self.ripple_counts = [len(basis) for basis in ripple_bases]
        splice_steps = [
            ((wavelengths_nm - splice_nm) / self.step_nm + offset).clamp(0, 1) - float(splice_nm < _SPLICE_REFERENCE_NM)
            for splice_nm in _SPLICES_NM
            for offset in _SPLICE_OFFSETS_BANDS
        ]
        if moisture_pairs:
            dry_reflectance = torch.tensor(moisture_pairs.dry).clamp(min=_MIN_REFLECTANCE)
            moist_to_dry_ratios = torch.tensor(moisture_pairs.moist).clamp(min=_MIN_REFLECTANCE) / dry_reflectance
        else:
            dry_reflectance = moist_to_dry_ratios = torch.empty(0, len(wavelengths_nm))
        self.register_buffer("band_positions", torch.linspace(-1, 1, len(wavelengths_nm)))
        self.register_buffer("ripple_basis", torch.cat(ripple_bases))
        self.register_buffer("splice_step_basis", torch.stack(splice_steps))
        self.register_buffer("dry_reflectance", dry_reflectance)
        self.register_buffer("moist_to_dry_ratios", moist_to_dry_ratios)

    @property
    def has_moisture_pairs(self) -> bool:
        return len(self.dry_reflectance) > 0

    def augment(self, reflectance: Tensor, magnitudes: Augmentation, strength: Tensor | float = 1.0) -> Tensor:
        """Apply every perturbation in `magnitudes`, scaled by `strength`: a scalar, or a tensor of shape (spectra, 1).

        Each perturbation is Gaussian. Its standard deviation is drawn per spectrum, uniformly between 0 and
        `_MAX_MAGNITUDE_FACTOR` times the typical magnitude.
        """
        if magnitudes == AUGMENTATION_PRESETS["none"]:
            return reflectance
        spectrum_count, device = len(reflectance), reflectance.device
        positions = self.band_positions
        splice_step_count = len(self.splice_step_basis)

        def sample_noise(magnitude: float, column_count: int = 1) -> Tensor:
            std = torch.rand(spectrum_count, 1, device=device) * (_MAX_MAGNITUDE_FACTOR * magnitude) * strength
            return torch.randn(spectrum_count, column_count, device=device) * std

        # The wavelength shift and the blur are first- and second-order finite differences.
        slopes = nn.functional.pad(reflectance.diff(dim=1), (1, 1), mode="replicate")
        shift = (sample_noise(magnitudes.shift_nm) + sample_noise(magnitudes.shift_nm * 0.7) * positions) / self.step_nm
        blur = (sample_noise(magnitudes.blur_nm2) / self.step_nm**2).clamp(-0.3, 0.3)
        spectra = reflectance + slopes[:, 1:] * (shift / 2 + blur) + slopes[:, :-1] * (shift / 2 - blur)

        ripple_specs = zip(magnitudes.ripples, self.ripple_counts, strict=True)
        ripple_weights = torch.cat([sample_noise(magnitude, count) for magnitude, count in ripple_specs], dim=1)
        step_heights = sample_noise(magnitudes.step, splice_step_count)
        has_step = torch.rand(spectrum_count, splice_step_count, device=device) < _SPLICE_STEP_PROBABILITY
        baseline = (
            sample_noise(magnitudes.gain)
            + sample_noise(magnitudes.tilt) * positions
            + sample_noise(magnitudes.tilt / 2) * (positions * positions - 1 / 3)
        )
        if magnitudes.path_length:
            spectra = spectra.clamp(min=_MIN_REFLECTANCE) ** sample_noise(magnitudes.path_length).exp()
        log_gain = baseline + ripple_weights @ self.ripple_basis + (step_heights * has_step) @ self.splice_step_basis
        spectra = spectra * torch.exp(log_gain) + sample_noise(magnitudes.offset)

        white_noise = sample_noise(magnitudes.noise, len(positions))
        edge_noise_factor = 1 + sample_noise(1).abs().clamp(min=1) * 4 * positions**6
        spectra = spectra + white_noise * edge_noise_factor
        if magnitudes.spike:
            spike_band_indices = torch.randint(len(positions), (spectrum_count, 1), device=device)
            spike_heights = sample_noise(magnitudes.spike)
            has_spike = torch.rand(spectrum_count, 1, device=device) < _SPIKE_PROBABILITY
            spectra = spectra.scatter_add(1, spike_band_indices, spike_heights * has_spike)
        return spectra.clamp(min=_MIN_REFLECTANCE)

    def simulate_resampling(self, reflectance: Tensor) -> Tensor:
        """Simulate resampling from another grid: slight smoothing or sharpening, and residual splice steps."""
        spectrum_count, device = len(reflectance), reflectance.device
        splice_step_count = len(self.splice_step_basis)
        curvature = nn.functional.pad(reflectance.diff(dim=1), (1, 1)).diff(dim=1)
        smoothing = torch.rand(spectrum_count, 1, device=device) * 0.2 - 0.04
        step_heights = _RESAMPLING_STEP_STD * torch.randn(spectrum_count, splice_step_count, device=device)
        has_step = torch.rand(spectrum_count, splice_step_count, device=device) < _RESAMPLING_STEP_PROBABILITY
        gain = ((step_heights * has_step) @ self.splice_step_basis).exp()
        return ((reflectance + smoothing * curvature) * gain).clamp(min=_MIN_REFLECTANCE)

    def simulate_moisture(self, reflectance: Tensor, pair_indices: Tensor | None = None) -> Tensor:
        """Multiply each spectrum by a moisture pair's moist-to-dry ratio, raised to a random power from 0.7 to 1.2.

        `pair_indices` selects the pair for each spectrum. By default the pairs are drawn at random.
        """
        spectrum_count, device = len(reflectance), reflectance.device
        if pair_indices is None:
            pair_indices = torch.randint(len(self.dry_reflectance), (spectrum_count,), device=device)
        exponents = 0.7 + 0.5 * torch.rand(spectrum_count, 1, device=device)
        return reflectance * self.moist_to_dry_ratios[pair_indices] ** exponents

    def synthesize_moisture_pairs(self, reflectance: Tensor) -> tuple[Tensor, Tensor]:
        """Blend each spectrum with the dry scan of a random moisture pair, and return the blends as (dry, moist).

        Half of the blends, on average, take the moisture effect of that pair, and the others that of a random pair.
        """
        spectrum_count, device = len(reflectance), reflectance.device
        blend_indices, random_indices = torch.randint(len(self.dry_reflectance), (2, spectrum_count), device=device)
        pair_weights = torch.rand(spectrum_count, 1, device=device).sqrt()
        pair_reflectance = self.dry_reflectance[blend_indices]
        dry_blends = pair_reflectance**pair_weights * reflectance.clamp(min=_MIN_REFLECTANCE) ** (1 - pair_weights)
        pair_indices = torch.where(torch.rand(spectrum_count, device=device) < 0.5, blend_indices, random_indices)
        return dry_blends, self.simulate_moisture(dry_blends, pair_indices)


def _build_gaussian_basis(grid: Grid, wavelengths_nm: Tensor, width_nm: float) -> Tensor:
    """Return Gaussians spaced at `width_nm / 2`, as (functions, bands), with unit L2 norm at each band."""
    centers_nm = torch.arange(grid.first_nm - width_nm, grid.last_nm + width_nm, width_nm / 2)
    basis = torch.exp(-(((centers_nm[:, None] - wavelengths_nm) / width_nm) ** 2))
    return basis / basis.norm(dim=0)
