"""Imputation and distances in a subspace fitted to soil spectra."""

import numpy as np
import pytest

from loamlight.models.subspace import Subspace, fit_subspace
from tests.support.synthetic_spectra import make_synthetic_site

WAVELENGTHS_NM = np.arange(420.0, 2451, 10)
TRAINING_SPECTRA = make_synthetic_site(300, wavelengths_nm=WAVELENGTHS_NM)[0].astype(np.float32)
COMPONENT_COUNT = 6


@pytest.fixture(scope="module")
def subspace():
    return Subspace(fit_subspace(TRAINING_SPECTRA, COMPONENT_COUNT))


@pytest.fixture
def query_spectra():
    """A complete soil spectrum, two with different missing bands, and one with a sinusoidal distortion."""
    spectra = TRAINING_SPECTRA[:4].copy()
    spectra[1, :90] = np.nan
    spectra[2, 60:] = np.nan
    spectra[3] *= 1 + 0.3 * np.sin(WAVELENGTHS_NM / 40)
    return spectra


def test_imputes_missing_bands_of_training_spectra():
    incomplete_spectra = TRAINING_SPECTRA.copy()
    incomplete_spectra[:100, :90] = np.nan
    incomplete_spectra[100:200, 130:] = np.nan
    subspace = Subspace(fit_subspace(incomplete_spectra, COMPONENT_COUNT))

    imputed_spectra = subspace.impute_missing_bands(incomplete_spectra.astype(float))

    rmse = np.sqrt(np.mean((imputed_spectra - TRAINING_SPECTRA) ** 2))
    assert rmse < 0.02


@pytest.mark.parametrize("row_index", range(4), ids=["complete", "missing start", "missing end", "distorted"])
@pytest.mark.parametrize("gain", [1, 0.5], ids=["same brightness", "half brightness"])
def test_distances_depend_only_on_shape_of_own_row(subspace, query_spectra, row_index, gain):
    expected = subspace.compute_distances(query_spectra)

    actual = subspace.compute_distances(gain * query_spectra[[row_index]])

    assert actual.mahalanobis_distance[0] == pytest.approx(expected.mahalanobis_distance[row_index], abs=1e-3)
    assert actual.spectral_residual[0] == pytest.approx(expected.spectral_residual[row_index], abs=1e-3)


def test_soil_spectra_have_small_residuals(subspace, query_spectra):
    assert subspace.compute_distances(query_spectra).spectral_residual[:3].max() < 0.02


def test_distorted_spectrum_has_large_residual(subspace, query_spectra):
    assert subspace.compute_distances(query_spectra).spectral_residual[3] > 0.3
