"""The `splices_nm` option of the training commands."""

import numpy as np
import pandas

from loamlight.formats.synthetic import build_asd_file
from loamlight_training.commands.inputs import read_training_inputs
from loamlight_training.recipes.recipe import load_recipe
from tests.support.synthetic_spectra import WAVELENGTHS_NM, make_synthetic_site
from tests.support.training import FAST_RECIPE, write_library_csv

SPECTRA, LAB_VALUES = make_synthetic_site(60)
# A step of 10% at the 1000 nm splice.
STEPPED_SPECTRA = SPECTRA * np.where(WAVELENGTHS_NM > 1000, 1.1, 1)


def read_training_reflectance(table, **options):
    return read_training_inputs(table, FAST_RECIPE, **options).libraries[0].train.reflectance


def test_splices_in_asd_file_take_precedence_over_option(tmp_path):
    scan_directory = tmp_path / "scans"
    scan_directory.mkdir()
    for index, spectrum in enumerate(STEPPED_SPECTRA):
        (scan_directory / f"s{index}.asd").write_bytes(build_asd_file(spectrum, splices_nm=(1000, 1800)))
    sheet_path = tmp_path / "lab.csv"
    lab_rows = (f"s{index},{clay:.1f}" for index, clay in enumerate(LAB_VALUES["clay"]))
    sheet_path.write_text("\n".join(["Sample,Clay %", *lab_rows]))

    expected = read_training_reflectance(scan_directory, lab=sheet_path)
    actual = read_training_reflectance(scan_directory, lab=sheet_path, splices_nm=[])

    np.testing.assert_array_equal(actual, expected)


def test_splices_option_applies_to_table_without_declared_splices(tmp_path):
    table_path = write_library_csv(tmp_path / "table.csv", STEPPED_SPECTRA[:, 50::10], clay=LAB_VALUES["clay"])

    corrected_reflectance = read_training_reflectance(table_path, splices_nm=[1000])
    uncorrected_reflectance = read_training_reflectance(table_path, splices_nm=[])

    # Band 10 is below the splice, so the correction scales it up by the step.
    np.testing.assert_allclose(corrected_reflectance[:, 10] / uncorrected_reflectance[:, 10], 1.1, atol=0.02)


def test_splices_option_applies_to_moisture_table():
    wavelengths_nm = np.arange(400, 2451, 10)
    spectra, lab_values = make_synthetic_site(48, wavelengths_nm=wavelengths_nm)
    stepped_table = pandas.DataFrame(spectra * np.where(wavelengths_nm <= 1200, 0.85, 1), columns=wavelengths_nm)

    inputs = read_training_inputs(
        stepped_table.assign(oc=lab_values["oc"]),
        load_recipe("comparison"),
        moisture=stepped_table.assign(group=np.arange(48) // 2, state=["dry", "wet"] * 24),
        splices_nm=[1200],
        quantity="reflectance",
    )

    splice_bands = inputs.libraries[0].grid.get_band_slice(1200, 1210)
    assert np.abs(np.diff(inputs.moisture_pairs.dry[:, splice_bands])).max() < 0.01
