"""`loamlight predict` and `report`: inputs, output files, exit statuses and overwrite protection."""

import csv
import json
from types import SimpleNamespace

import pytest
from openpyxl import load_workbook

from tests.support.api_requests import read_workbook
from tests.support.synthetic_spectra import SOIL_ASD_FILE, WHITE_REFERENCE_ASD_FILE

SCAN_FILES = {
    "scans/s10.asd": SOIL_ASD_FILE,
    "scans/s9.asd": SOIL_ASD_FILE,
    "scans/Öst/p.asd": WHITE_REFERENCE_ASD_FILE,
    "scans/Thumbs.db": b"x",
}


@pytest.fixture
def cli(cli_factory):
    cli = cli_factory()
    cli.write_files(SCAN_FILES)
    return cli


@pytest.fixture(scope="module")
def directory_runs(cli_factory):
    """Two runs on one directory that also holds their output. The second has an additional, truncated file."""
    cli = cli_factory()
    cli.write_files(SCAN_FILES)
    valid_result = cli.run("predict", "scans", "-o", "scans/out.xlsx")
    cli.write_files({"scans/cut.asd": SOIL_ASD_FILE[:999]})
    truncated_result = cli.run("predict", "scans", "-o", "scans/out.xlsx")
    workbook = read_workbook((cli.directory / "scans/out.xlsx").read_bytes())
    return SimpleNamespace(valid_result=valid_result, truncated_result=truncated_result, workbook=workbook)


def test_white_reference_is_reported_without_failing(directory_runs):
    assert directory_runs.valid_result.exit_status == 0
    assert "1 white reference" in directory_runs.valid_result.stderr


def test_rejected_scan_exits_1_with_cause(directory_runs):
    assert directory_runs.truncated_result.exit_status == 1
    assert "Rejected cut.asd: The ASD file is truncated" in directory_runs.truncated_result.stderr


def test_workbook_lists_only_scan_files_in_natural_order(directory_runs):
    first_column = [row[0] for row in directory_runs.workbook["Results"]]
    assert first_column == ["id", "cut.asd", "s9.asd", "s10.asd", "Öst/p.asd"]


def test_writes_csv_of_wildcard_matches_to_stdout(cli):
    _header, *rows = csv.reader(cli.run_successfully("predict", "scans/*.asd").stdout.splitlines())
    assert [row[0] for row in rows] == ["s9.asd", "s10.asd"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        pytest.param(["nowhere/*.asd"], "matches no file", id="unmatched wildcard"),
        pytest.param(["scans", "--model", "nope"], "no model 'nope'", id="unknown model"),
        pytest.param(["scans", "-o", "out.pdf"], "must end in", id="unsupported output format"),
    ],
)
def test_invalid_argument_exits_2_with_cause(cli, arguments, expected_message):
    result = cli.run("predict", *arguments)
    assert result.exit_status == 2
    assert expected_message in result.stderr


def test_does_not_overwrite_user_file(cli):
    cli.write_files({"scans/lab.csv": b"Sample,SOC %\n"})
    result = cli.run("predict", "scans", "-o", "scans/lab.csv")
    assert result.exit_status == 2
    assert "was not written by Loamlight" in result.stderr
    assert (cli.directory / "scans/lab.csv").read_bytes() == b"Sample,SOC %\n"


def test_overwrites_own_output_only_until_user_edits_it(cli):
    output_path = cli.directory / "results.xlsx"
    cli.run_successfully("predict", "scans", "-o", "results.xlsx")
    assert cli.run("predict", "scans", "-o", "results.xlsx").exit_status == 0

    workbook = load_workbook(output_path)
    workbook.create_sheet("User notes")
    workbook.save(output_path)
    assert cli.run("predict", "scans", "-o", "results.xlsx").exit_status == 2
    assert "User notes" in load_workbook(output_path).sheetnames


def test_report_includes_client_and_requested_property(cli):
    cli.run_successfully("predict", "scans", "-o", "batch.json")
    batch_id = json.loads((cli.directory / "batch.json").read_bytes())["batch_id"]
    cli.run_successfully("report", batch_id, "--client", "Öst farm", "--properties", "cec", "-o", "report.html")
    report_html = (cli.directory / "report.html").read_text("utf-8")
    assert "Öst farm" in report_html
    assert "Cation exchange capacity" in report_html
