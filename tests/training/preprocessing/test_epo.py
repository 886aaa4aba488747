"""External parameter orthogonalisation (EPO): the projection, missing bands and the component count."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from loamlight_training.preprocessing.epo import EpoProjection, select_epo_component_count

BAND_COUNT = 60
PAIR_COUNT = 40
SEEDS = st.integers(0, 1000)
RANKS = st.integers(1, 4)


def make_noise(*shape, seed):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def make_moisture_pairs(seed, rank):
    """Return dry spectra, moist spectra, and the `rank` vectors that span their differences."""
    dry_spectra = make_noise(PAIR_COUNT, BAND_COUNT, seed=seed)
    moisture_basis = make_noise(rank, BAND_COUNT, seed=seed + 1)
    differences = make_noise(PAIR_COUNT, rank, seed=seed + 2) @ torch.linalg.qr(moisture_basis.T).Q.T
    return dry_spectra, dry_spectra + differences, moisture_basis.numpy()


def fit_projection_to_noise():
    return EpoProjection(make_noise(20, BAND_COUNT, seed=0), make_noise(20, BAND_COUNT, seed=1), 3)


@given(SEEDS, RANKS)
def test_projects_onto_orthogonal_complement_of_moisture_subspace(seed, rank):
    dry_spectra, moist_spectra, moisture_basis = make_moisture_pairs(seed, rank)
    projection_matrix = EpoProjection(dry_spectra, moist_spectra, rank)(torch.eye(BAND_COUNT).double())
    expected = np.eye(BAND_COUNT) - np.linalg.pinv(moisture_basis) @ moisture_basis
    np.testing.assert_allclose(projection_matrix, expected, atol=1e-9)


@given(SEEDS, RANKS)
def test_moist_and_dry_spectra_have_equal_projections(seed, rank):
    dry_spectra, moist_spectra, _ = make_moisture_pairs(seed, rank)
    epo = EpoProjection(dry_spectra, moist_spectra, rank)
    np.testing.assert_allclose(epo(moist_spectra), epo(dry_spectra), atol=1e-9)


@given(SEEDS, RANKS)
def test_selected_component_count_equals_rank_of_moisture_subspace(seed, rank):
    dry_spectra, moist_spectra, _ = make_moisture_pairs(seed, rank)
    assert select_epo_component_count(dry_spectra, moist_spectra, torch.arange(PAIR_COUNT)) == rank


def test_masked_projection_uses_only_observed_bands():
    epo = fit_projection_to_noise()
    spectra = make_noise(20, BAND_COUNT, seed=2)
    is_observed = torch.arange(BAND_COUNT) < 35
    directions = epo.directions[:, is_observed].numpy()
    expected = spectra[:, is_observed].numpy() @ (np.eye(35) - np.linalg.pinv(directions) @ directions)

    actual = epo(spectra, is_observed.double().expand(20, -1))

    np.testing.assert_allclose(actual[:, is_observed], expected, atol=1e-6)


def test_mask_of_ones_equals_no_mask():
    epo = fit_projection_to_noise()
    spectra = make_noise(20, BAND_COUNT, seed=2)
    np.testing.assert_allclose(epo(spectra, torch.ones_like(spectra)), epo(spectra), atol=1e-6)
