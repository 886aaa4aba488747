"""Cross-validation holds out related scans together, so that they cannot lower the reported error."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.api_requests import assert_ok_json, get_error_detail
from tests.support.calibration_requests import SITE_LAB_VALUES, SITE_SPECTRA, create_site_calibration, post_calibration
from tests.support.synthetic_spectra import WAVELENGTHS_NM

# The noise is independent of the spectra, so only leakage between folds can predict it.
NOISY_CARBON = SITE_LAB_VALUES["oc"] + np.random.default_rng(5).normal(0, 3, 125).clip(-8, 8)


def get_carbon_rmse(calibration):
    return calibration["report"]["properties"]["oc"]["rmse_after"]


def test_replicate_scans_count_as_one_sample(client):
    single_scan_calibration = create_site_calibration(client, lab={"oc": SITE_LAB_VALUES["oc"]})
    spectra = [
        {"sample_id": f"s{index}", "values": SITE_SPECTRA[index].tolist(), "lab": {"oc": SITE_LAB_VALUES["oc"][index]}}
        for index in range(25)
    ]

    calibration = create_site_calibration(client, spectra=spectra * 3)

    assert calibration["report"]["properties"]["oc"]["samples"] == 25
    assert get_carbon_rmse(calibration) == pytest.approx(get_carbon_rmse(single_scan_calibration), rel=1e-2)


@pytest.fixture(scope="module")
def noisy_fit(shared_client_factory):
    client = shared_client_factory()
    return SimpleNamespace(client=client, calibration=create_site_calibration(client, lab={"oc": NOISY_CARBON}))


@pytest.fixture(
    scope="module",
    params=[("again", 1.01), ("again", 0.85), ("s", 1.01)],
    ids=["new_ids", "new_ids_and_darker", "same_ids"],
)
def rescan_extension(request, noisy_fit):
    """An extension of `noisy_fit` with a rescan of each of its 25 soils."""
    id_prefix, gain = request.param
    noise = np.random.default_rng(1).normal(0, 2e-4, (25, len(WAVELENGTHS_NM)))
    rescans = [
        {"id": f"{id_prefix}{index}", "values": spectrum.tolist(), "lab": {"oc": NOISY_CARBON[index]}}
        for index, spectrum in enumerate(gain * SITE_SPECTRA[:25] + noise)
    ]
    calibration = create_site_calibration(noisy_fit.client, extends=noisy_fit.calibration["id"], spectra=rescans)
    return SimpleNamespace(calibration=calibration, id_prefix=id_prefix)


def test_rescans_do_not_change_reported_rmse(noisy_fit, rescan_extension):
    expected = get_carbon_rmse(noisy_fit.calibration)
    assert get_carbon_rmse(rescan_extension.calibration) == pytest.approx(expected, rel=0.25)


def test_rescan_is_grouped_with_original_scan(rescan_extension):
    groups = [set(sample_ids) for sample_ids in rescan_extension.calibration["report"]["groups"]]
    pairs = [{f"s{index}", f"{rescan_extension.id_prefix}{index}"} for index in range(25)]
    ungrouped_pairs = [pair for pair in pairs if not any(pair <= group for group in groups)]
    assert ungrouped_pairs == []


def make_core_layers(core_count):
    """Return three layers for each core, with similar spectra and lab values, and the core as their `group`."""
    rng = np.random.default_rng(2)
    curvature = np.linspace(-1, 1, len(WAVELENGTHS_NM)) ** 2
    return [
        {
            "id": f"{core}/{layer}",
            "group": str(core),
            "values": (SITE_SPECTRA[core] * (1 + 0.03 * layer * curvature)).tolist(),
            "lab": {"oc": NOISY_CARBON[core] + rng.normal(0, 0.2)},
        }
        for core in range(core_count)
        for layer in range(3)
    ]


@pytest.fixture(scope="module")
def core_fit(shared_client_factory):
    client = shared_client_factory()
    return SimpleNamespace(client=client, calibration=create_site_calibration(client, spectra=make_core_layers(12)))


def test_layers_of_core_are_held_out_together(core_fit):
    # The noise has a standard deviation of 3 between cores, and of 0.2 between a core's layers.
    assert get_carbon_rmse(core_fit.calibration) > 2


def test_refit_preserves_groups(core_fit):
    refitted = assert_ok_json(core_fit.client.post(f"/v1/calibrations/{core_fit.calibration['id']}/refit", json={}))
    assert refitted["report"]["groups"] == core_fit.calibration["report"]["groups"]


def test_rejects_too_few_independent_groups(core_fit):
    assert "only 3 independent" in get_error_detail(post_calibration(core_fit.client, spectra=make_core_layers(3)))
