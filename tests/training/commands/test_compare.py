"""The `compare` command: its reports, its cache of trials, and its worker processes."""

import csv
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from loamlight.cli.main import main
from loamlight_training.comparison import trials
from loamlight_training.comparison.classical import CLASSICAL_BASELINES
from loamlight_training.networks import NETWORK_VARIANTS
from tests.support.training import LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, write_library_csv

SCRIPT_WITHOUT_MAIN_GUARD = """
import torch
import loamlight
torch.set_num_threads(2)  # The thread count limits the worker count, and the environment may set it to 1.
print("started")
print(loamlight.compare("table.csv", models=["plsr", "svr"]).overview[0].model)
"""


def run_compare(directory, *model_arguments):
    """Run `compare` on `table.csv` in `directory`, and return the CSV report's rows and the HTML report."""
    output_directory = directory / "out"
    arguments = [str(directory / "table.csv"), *model_arguments, "--epochs", "2", "--out", str(output_directory)]
    with pytest.MonkeyPatch.context() as monkeypatch:
        # With one thread, the trials run in this process, where a test's patches apply.
        monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
        assert main(["compare", *arguments]) == 0
    with (output_directory / "comparison.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return SimpleNamespace(rows=rows, html=(output_directory / "comparison.html").read_text("utf-8"))


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compare")
    # The second property's name contains HTML and Matplotlib mathtext markup.
    columns = {"oc": LIBRARY_LAB_VALUES["oc"], "<b> $x$": LIBRARY_LAB_VALUES["iron"]}
    write_library_csv(directory / "table.csv", LIBRARY_SPECTRA[:80], **columns)
    return directory


@pytest.fixture(scope="module")
def all_models_report(working_directory):
    return run_compare(working_directory, "--all")


@pytest.fixture(scope="module")
def oc_r2_by_model(all_models_report):
    return {row["model"]: float(row["r2"]) for row in all_models_report.rows if row["property"] == "oc"}


def test_all_option_evaluates_every_model(oc_r2_by_model):
    assert oc_r2_by_model.keys() == {*NETWORK_VARIANTS, *CLASSICAL_BASELINES}


@pytest.mark.parametrize("model_name", ["plsr", "ridge", "svr", "fdt-mlr", "xgboost", "random-forest"])
def test_classical_baseline_predicts_carbon_accurately(oc_r2_by_model, model_name):
    assert oc_r2_by_model[model_name] > 0.8


def test_html_report_embeds_four_plots(all_models_report):
    assert all_models_report.html.count("data:image/png") == 4


def test_html_report_escapes_property_names(all_models_report):
    assert "&lt;b&gt;" in all_models_report.html
    assert "<b>" not in all_models_report.html


def test_html_report_references_no_external_resource(all_models_report):
    assert re.search(r'(src|href)="http', all_models_report.html) is None


def test_second_run_reuses_cached_trials(working_directory, all_models_report, monkeypatch):
    monkeypatch.setattr(trials, "_fit_and_predict", lambda trial: pytest.fail(f"{trial.model_name} was retrained."))
    expected_rows = [row for row in all_models_report.rows if row["model"] in ("plsr", "tcn")]

    report = run_compare(working_directory, "--models", "plsr", "tcn")

    assert {row["model"] for row in report.rows} == {"plsr", "tcn"}
    assert [row for row in report.rows if row not in expected_rows] == []


def test_worker_processes_do_not_rerun_script_without_main_guard(tmp_path):
    write_library_csv(tmp_path / "table.csv", LIBRARY_SPECTRA[:80], oc=LIBRARY_LAB_VALUES["oc"])
    (tmp_path / "app.py").write_text(SCRIPT_WITHOUT_MAIN_GUARD)

    process = subprocess.run([sys.executable, "app.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)

    assert process.stdout.split() == ["started", "plsr"], process.stderr
