"""The `analyze` command: its table of sensitive bands, and its report of the effect of EPO."""

import re
from types import SimpleNamespace

import numpy as np
import pandas
import pytest

from loamlight.cli.main import main
from tests.support.training import LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, LIBRARY_WAVELENGTHS_NM, write_library_csv


def write_moisture_table(path):
    """Write a dry and a moist scan of 20 soils, with increasing moisture and with their `oc` values."""
    dry_spectra = LIBRARY_SPECTRA[100:120]
    water_absorption = 0.3 * np.exp(-(((LIBRARY_WAVELENGTHS_NM - 1940) / 90) ** 2))
    visible_darkening = 0.3 * np.exp((400 - LIBRARY_WAVELENGTHS_NM) / 520)
    moisture_levels = np.linspace(0.3, 1, 20)[:, None]
    moist_spectra = dry_spectra * (0.6 - water_absorption - visible_darkening) ** moisture_levels
    return write_library_csv(
        path,
        np.vstack([dry_spectra, moist_spectra]),
        group=[*range(20)] * 2,
        state=["dry"] * 20 + ["wet"] * 20,
        oc=[*LIBRARY_LAB_VALUES["oc"][100:120]] * 2,
    )


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("analyze")
    table_path = write_library_csv(directory / "table.csv", LIBRARY_SPECTRA[:100], oc=LIBRARY_LAB_VALUES["oc"])
    moisture_path = write_moisture_table(directory / "pairs.csv")
    assert main(["analyze", str(table_path), "--moisture", str(moisture_path), "--out", str(directory)]) == 0
    return directory


@pytest.fixture(scope="module")
def epo_metrics(output_directory):
    """The last four cells of the report's EPO table."""
    cells = re.findall(r"<td>([\d.e-]+)</td>", (output_directory / "analysis.html").read_text("utf-8"))
    names = ["drift_before", "drift_after", "rmse_before", "rmse_after"]
    return SimpleNamespace(**dict(zip(names, map(float, cells[-4:]), strict=True)))


def test_writes_ten_sensitive_bands(output_directory):
    assert len(pandas.read_csv(output_directory / "sensitive-bands.csv")) == 10


def test_reports_that_epo_reduces_moisture_drift(epo_metrics):
    assert epo_metrics.drift_after < 0.1 * epo_metrics.drift_before


def test_reports_that_epo_reduces_rmse_on_moist_scans(epo_metrics):
    assert epo_metrics.rmse_before > 1.5
    assert epo_metrics.rmse_after < 1.5
