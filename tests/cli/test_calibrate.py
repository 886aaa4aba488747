"""`loamlight calibrate` and `calibrations`, on the files that `loamlight examples` writes."""

import json
from types import SimpleNamespace

import pytest

import loamlight

SCAN_ARGUMENTS = ["examples/scans", "--group-by", "name"]
LAB_SHEET_PATH = "examples/synthetic_lab.csv"


@pytest.fixture(scope="module")
def cli_with_examples_factory(cli_factory):
    def create_cli_with_examples():
        cli = cli_factory()
        assert cli.run_locally("examples").exit_status == 0
        return cli

    return create_cli_with_examples


@pytest.fixture(scope="module")
def calibration_runs(cli_with_examples_factory):
    """Suggest samples, calibrate, refit for another model, and predict with the refitted calibration."""
    cli = cli_with_examples_factory()
    suggest_result = cli.run_successfully("calibrate", *SCAN_ARGUMENTS, "--suggest", "5")
    fit_result = cli.run_successfully("calibrate", *SCAN_ARGUMENTS, "--lab", LAB_SHEET_PATH, "--method", "oc=Dumas")
    refit_result = cli.run_successfully("calibrate", "--refit", fit_result.stdout.strip(), "--model", "rese-ap")
    cli.run_successfully("predict", *SCAN_ARGUMENTS, "--calibration", refit_result.stdout.strip(), "-o", "batch.json")
    batch = json.loads((cli.directory / "batch.json").read_bytes())
    return SimpleNamespace(suggest_result=suggest_result, fit_result=fit_result, batch=batch)


def test_suggest_prints_requested_number_of_distinct_samples(calibration_runs):
    assert len(set(calibration_runs.suggest_result.stdout.split())) == 5


def test_calibrate_reports_column_mapping(calibration_runs):
    assert "Column 'SOC %': oc in g/kg, times 10" in calibration_runs.fit_result.stderr


def test_refit_uses_requested_model(calibration_runs):
    assert calibration_runs.batch["model"]["name"] == "rese-ap"


def test_refit_keeps_lab_method(calibration_runs):
    assert calibration_runs.batch["methods"]["oc"] == "Dumas"


@pytest.fixture(scope="module")
def imported_calibration(cli_with_examples_factory):
    """A calibration that the Python API saved as `site.cal`, and the result of importing that file."""
    cli = cli_with_examples_factory()
    calibration = loamlight.calibrate(cli.directory / "examples/scans", cli.directory / LAB_SHEET_PATH, group_by="name")
    calibration.save(cli.directory / "site.cal")
    import_result = cli.run_successfully("calibrate", "--import", "site.cal")
    return SimpleNamespace(cli=cli, id=calibration.id, import_result=import_result)


def test_import_prints_original_calibration_id(imported_calibration):
    assert imported_calibration.import_result.stdout.split()[-1] == imported_calibration.id


def test_export_reproduces_imported_file(imported_calibration):
    cli = imported_calibration.cli
    cli.run_successfully("calibrate", "--export", imported_calibration.id, "-o", "copy.cal")
    assert (cli.directory / "copy.cal").read_bytes() == (cli.directory / "site.cal").read_bytes()


def test_export_rejects_lab_sheet_as_output_path(imported_calibration):
    result = imported_calibration.cli.run("calibrate", "--export", imported_calibration.id, "-o", LAB_SHEET_PATH)
    assert result.exit_status == 2


@pytest.fixture(scope="module")
def stored_sheet(cli_with_examples_factory):
    """Preview a sheet whose column has no unit, store it with an override, preview it again, and calibrate from it."""
    cli = cli_with_examples_factory()
    # The header is unique, because the shared server stores the column override.
    header = f"SOC {cli.directory.name}"
    sheet_text = (cli.directory / LAB_SHEET_PATH).read_text("utf-8")
    cli.write_files({"lab.csv": sheet_text.replace("SOC %", header).encode()})

    first_preview = cli.run("calibrate", *SCAN_ARGUMENTS, "--lab", "lab.csv", "--preview")
    batch_id = first_preview.stderr.split()[1].rstrip(":")
    cli.run_successfully("calibrate", "--batch", batch_id, "--lab", "lab.csv", "--column", f"{header}=oc %", "--keep")
    second_preview = cli.run("calibrate", "--batch", batch_id, "--lab", "lab.csv", "--preview")
    fit_result = cli.run_successfully("calibrate", "--batch", batch_id, "--stored", "--name", "first")
    return SimpleNamespace(
        cli=cli, first_preview=first_preview, second_preview=second_preview, calibration_id=fit_result.stdout.strip()
    )


def test_preview_counts_matched_rows(stored_sheet):
    assert "25 of 25 rows match" in stored_sheet.first_preview.stdout


def test_preview_of_ambiguous_column_exits_1_with_question(stored_sheet):
    assert stored_sheet.first_preview.exit_status == 1
    assert "QUESTION: is this organic carbon" in stored_sheet.first_preview.stdout


def test_preview_applies_stored_column_override(stored_sheet):
    assert stored_sheet.second_preview.exit_status == 0


def test_manages_calibration_versions_by_name(stored_sheet):
    cli, first_id = stored_sheet.cli, stored_sheet.calibration_id
    # The name is unique on the shared server, and its slash must be escaped in a URL.
    name = f"North/{cli.directory.name}"

    # The refit adds a second version under the name, and the name then selects that version.
    cli.run_successfully("calibrations", "--rename", first_id, name)
    cli.run_successfully("calibrate", "--refit", name)
    cli.run_successfully("calibrations", "--retire", name)
    newest_line = cli.run_successfully("calibrations").stdout.splitlines()[0]
    assert newest_line.endswith(f"25 samples, …{first_id[-6:]})  retired")

    # Each deletion removes one of the two versions.
    exit_statuses = [cli.run("calibrations", "--delete", name).exit_status for _ in range(3)]
    assert exit_statuses == [0, 0, 2]
