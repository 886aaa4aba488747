"""The `train` command and `loamlight.train`, from input tables to the predictions of the written bundle."""

import io
from contextlib import redirect_stdout
from types import SimpleNamespace

import numpy as np
import pandas
import pytest

import loamlight
from loamlight.cli.main import main
from tests.support.api_requests import get_message_codes, predict_via_api
from tests.support.synthetic_spectra import make_synthetic_site
from tests.support.training import LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, LIBRARY_WAVELENGTHS_NM, write_library_csv

DRY_AND_MOIST_RECIPE = """
[[members]]
network = "rese-ap"
bins = 32
channels = ["absorbance", "snv-absorbance:0.6"]
epochs = 60

[[members]]
network = "att-bigru-rnn"
channels = ["epo", "epo:1.2"]
path = "moist"
moist_share = 0.3
epochs = 60
"""
PERCEPTRON_RECIPE = """
[[members]]
network = "perceptron"
channels = ["absorbance"]
epochs = 15
"""
PARTIAL_RANGE_MEMBER = """
[[members]]
network = "perceptron"
channels = ["absorbance", "absorbance:1", "observed"]
epochs = 30
"""
PARTIAL_RANGE_RECIPE = "narrowest_nm = 500\n" + 3 * PARTIAL_RANGE_MEMBER

MOIST_SPECTRA = LIBRARY_SPECTRA[:10] * (0.6 - 0.3 * np.exp(-(((LIBRARY_WAVELENGTHS_NM - 1940) / 90) ** 2)))
NEW_SPECTRA, NEW_LAB_VALUES = make_synthetic_site(40, seed=1)
UNSEEN_LAB_BIAS = 5


def write_recipe(directory, recipe_toml):
    path = directory / "recipe.toml"
    path.write_text(recipe_toml)
    return path


def make_biased_lab_table(row_count, seed, clay_bias):
    spectra, lab_values = make_synthetic_site(row_count, seed, LIBRARY_WAVELENGTHS_NM)
    # The offset of 10 keeps clay positive under a negative bias.
    return pandas.DataFrame(spectra, columns=LIBRARY_WAVELENGTHS_NM).assign(clay=lab_values["clay"] + 10 + clay_bias)


@pytest.fixture(scope="module")
def cli_run(tmp_path_factory):
    """A run of `loamlight train` on one table and a moisture table."""
    directory = tmp_path_factory.mktemp("cli")
    columns = {
        # Every third value is missing.
        "SOC %": [f"{value / 10:.2f}" if index % 3 else "" for index, value in enumerate(LIBRARY_LAB_VALUES["oc"])],
        "Iron (mg/g)": LIBRARY_LAB_VALUES["iron"] + 9,
        # A numeric column that is not a soil property.
        "latitude": LIBRARY_LAB_VALUES["clay"],
    }
    table_path = write_library_csv(directory / "table.csv", **columns)
    moisture_path = write_library_csv(
        directory / "pairs.csv",
        np.vstack([LIBRARY_SPECTRA[:10], MOIST_SPECTRA]),
        group=[*range(10)] * 2,
        state=["dry"] * 10 + ["wet"] * 10,
    )
    recipe_path = write_recipe(directory, DRY_AND_MOIST_RECIPE)
    bundle_directory = directory / "models" / "custom"
    options = ["--out", str(bundle_directory), "--arch", str(recipe_path), "--moisture", str(moisture_path)]
    with redirect_stdout(io.StringIO()) as stdout:
        assert main(["train", str(table_path), *options]) == 0
    return SimpleNamespace(bundle_directory=bundle_directory, stdout=stdout.getvalue())


@pytest.fixture(scope="module", params=["onnx", "torchscript"])
def bundle_client(request, cli_run, shared_client_factory):
    """A client of a service that serves the bundle of `cli_run`, once for each runtime."""
    return shared_client_factory(models_dir=cli_run.bundle_directory.parent, runtime=request.param)


@pytest.fixture(scope="module")
def served_results(bundle_client):
    return predict_via_api(bundle_client, *NEW_SPECTRA, model="custom")["results"]


@pytest.fixture(scope="module")
def python_run(tmp_path_factory):
    """A run of `loamlight.train` on 2500 soils, and its predictions for 1500 other soils."""
    directory = tmp_path_factory.mktemp("python")
    spectra, lab_values = make_synthetic_site(4000, wavelengths_nm=LIBRARY_WAVELENGTHS_NM)
    table = pandas.DataFrame(spectra, columns=LIBRARY_WAVELENGTHS_NM).assign(**lab_values)
    recipe_path = write_recipe(directory, PERCEPTRON_RECIPE)
    manifest = loamlight.train(table[:2500], directory / "custom", arch=recipe_path, properties=["oc", "clay"])
    predictions = loamlight.predict(table[2500:], directory / "custom").to_pandas()
    return SimpleNamespace(manifest=manifest, new_soils=table[2500:], predictions=predictions)


@pytest.fixture(scope="module")
def multi_lab_bundle_directory(tmp_path_factory):
    """A partial-range bundle, trained on one unbiased lab and four small biased labs."""
    directory = tmp_path_factory.mktemp("multi_lab")
    table_paths = []
    for index, (row_count, clay_bias) in enumerate([(600, 0), (40, 7), (40, -7), (40, 6), (40, -6)]):
        table_path = directory / f"lab{index}.csv"
        make_biased_lab_table(row_count, seed=index, clay_bias=clay_bias).to_csv(table_path, index=False)
        table_paths.append(str(table_path))
    recipe_path = write_recipe(directory, PARTIAL_RANGE_RECIPE)
    bundle_directory = directory / "bundle"
    assert main(["train", *table_paths, "--arch", str(recipe_path), "--out", str(bundle_directory)]) == 0
    return bundle_directory


@pytest.fixture(scope="module")
def unseen_lab_table():
    return make_biased_lab_table(300, seed=9, clay_bias=UNSEEN_LAB_BIAS)


@pytest.fixture(scope="module", params=[400, 1350], ids=["full-range", "infrared"])
def unseen_lab_predictions(request, multi_lab_bundle_directory, unseen_lab_table):
    first_band_index = LIBRARY_WAVELENGTHS_NM.searchsorted(request.param)
    return loamlight.predict(unseen_lab_table.iloc[:, first_band_index:], multi_lab_bundle_directory).to_pandas()


def test_prints_bundle_name(cli_run):
    assert "Wrote custom@" in cli_run.stdout


def test_leaves_no_checkpoints_or_temporary_files(cli_run):
    assert [path.name for path in cli_run.bundle_directory.parent.iterdir()] == ["custom"]


def test_model_card_gives_property_in_standard_unit(cli_run):
    assert "| oc | g/kg |" in (cli_run.bundle_directory / "README.md").read_text("utf-8")


def test_served_bundle_predicts_trained_and_derived_properties(served_results):
    assert list(served_results[0]["predictions"]) == ["oc", "om", "iron"]


def test_served_bundle_predicts_new_soils_accurately(served_results):
    predicted_oc = np.array([result["predictions"]["oc"]["value"] for result in served_results])
    rmse = np.sqrt(np.mean((predicted_oc - NEW_LAB_VALUES["oc"]) ** 2))
    assert rmse < 0.4 * NEW_LAB_VALUES["oc"].std()


def test_served_bundle_flags_moist_scan(bundle_client):
    response = predict_via_api(bundle_client, MOIST_SPECTRA[0], wavelengths=LIBRARY_WAVELENGTHS_NM, model="custom")
    assert get_message_codes(response["results"][0])[0] == "moist"


@pytest.mark.parametrize(
    ("output_path", "expected_message"),
    [
        pytest.param(".", "other than a bundle", id="output-directory-with-other-files"),
        pytest.param("new", "No spectra were found", id="table-without-spectra"),
    ],
)
def test_rejects_invalid_argument_with_one_line_error(tmp_path, capsys, output_path, expected_message):
    table_path = tmp_path / "lab.csv"
    table_path.write_text("id,oc\n1,2\n")

    exit_status = main(["train", str(table_path), "--out", str(tmp_path / output_path)])

    assert exit_status == 2
    (error_line,) = capsys.readouterr().err.splitlines()
    assert expected_message in error_line


def test_trains_only_requested_properties(python_run):
    assert list(python_run.manifest.properties) == ["oc", "clay"]


@pytest.mark.parametrize("property_name", ["oc", "clay"])
def test_intervals_have_nominal_coverage_on_new_soils(python_run, property_name):
    lower_bounds = python_run.predictions[f"{property_name}_lower"]
    upper_bounds = python_run.predictions[f"{property_name}_upper"]
    coverage = python_run.new_soils[property_name].between(lower_bounds, upper_bounds).mean()
    assert 0.86 < coverage < 0.95


@pytest.mark.parametrize("property_name", ["oc", "clay"])
def test_manifest_reports_nominal_coverage_on_test_rows(python_run, property_name):
    assert 0.85 < python_run.manifest.properties[property_name].test.coverage < 0.96


@pytest.mark.parametrize("property_name", ["oc", "clay"])
def test_median_interval_is_narrower_than_standard_deviation_of_lab_values(python_run, property_name):
    widths = python_run.predictions[f"{property_name}_upper"] - python_run.predictions[f"{property_name}_lower"]
    assert widths.median() < python_run.new_soils[property_name].std()


def test_multi_lab_model_card_orders_held_out_labs_then_test_rows_then_sources(multi_lab_bundle_directory):
    card = (multi_lab_bundle_directory / "README.md").read_text("utf-8")

    assert card.index("Accuracy at held-out labs") < card.index("Accuracy on test rows")
    assert card.index("Accuracy on test rows") < card.index("| lab4 | 40 | 420–2450 |")


def test_multi_lab_intervals_cover_values_of_unseen_biased_lab(unseen_lab_table, unseen_lab_predictions):
    lower_bounds = unseen_lab_predictions["clay_lower"]
    upper_bounds = unseen_lab_predictions["clay_upper"]
    assert unseen_lab_table["clay"].between(lower_bounds, upper_bounds).mean() > 0.85


def test_multi_lab_predictions_are_accurate_on_scale_of_main_lab(unseen_lab_table, unseen_lab_predictions):
    unbiased_clay = unseen_lab_table["clay"] - UNSEEN_LAB_BIAS
    assert (unseen_lab_predictions["clay"] - unbiased_clay).abs().mean() < 3.5


def test_withholds_property_that_scan_range_cannot_predict(multi_lab_bundle_directory, unseen_lab_table):
    # These scans end at 1040 nm, and the synthetic clay absorbs only at longer wavelengths.
    results = loamlight.predict(unseen_lab_table.iloc[:5, :65], multi_lab_bundle_directory)

    assert ["clay" in result["predictions"] for result in results] == [False] * 5
    assert ["withheld" in get_message_codes(result) for result in results] == [True] * 5
