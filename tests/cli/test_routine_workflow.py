"""A lab's routine on the command line: validation, means, instrument transfer, quality control and the result feed."""

import csv
import json
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.formats.synthetic import build_asd_file
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    make_lab_sheet_lines,
    simulate_second_instrument,
)
from tests.support.command_runner import CommandRunner
from tests.support.servers import run_server

FIELD_SAMPLE_COUNT = 70
CALIBRATION_SAMPLE_COUNT = 25
VALIDATION_SAMPLE_COUNT = 30


def write_scans(cli, directory_name, spectra_by_id):
    cli.write_files({f"{directory_name}/{name}.asd": build_asd_file(values) for name, values in spectra_by_id.items()})


def write_lab_sheet(cli, file_name, sample_indices):
    lines = make_lab_sheet_lines(sample_indices, **{"SOC g/kg": SITE_LAB_VALUES["oc"]})
    cli.write_files({file_name: "\n".join(lines).encode()})


def parse_csv_output(result):
    return list(csv.DictReader(result.stdout.splitlines()))


def calibrate_and_predict_field(cli):
    """Create the calibration "first", predict the whole field with it, and return that batch's id."""
    write_scans(cli, "field", {f"s{index}": SITE_SPECTRA[index] for index in range(FIELD_SAMPLE_COUNT)})
    write_lab_sheet(cli, "first.csv", range(CALIBRATION_SAMPLE_COUNT))
    cli.run_successfully("calibrate", "field", "--lab", "first.csv", "--instrument", "bench")
    cli.run_successfully("predict", "field", "--calibration", "first", "-o", "batch.json")
    return json.loads((cli.directory / "batch.json").read_bytes())["batch_id"]


def run_validation_commands(cli, batch_id):
    draw_result = cli.run_successfully("validate", "--batch", batch_id, "--draw", str(VALIDATION_SAMPLE_COUNT))
    write_lab_sheet(cli, "later.csv", [int(sample_id.removeprefix("s")) for sample_id in draw_result.stdout.split()])
    validate_result = cli.run_successfully(
        "validate", "--calibration", "first", "--batch", batch_id, "--lab", "later.csv"
    )
    validation_id = validate_result.stdout.strip()
    return {
        "validate": validate_result,
        "list_validations": cli.run_successfully("validate", "--calibration", "first", "--list"),
        "means": cli.run_successfully("means", batch_id, "--validation", validation_id),
        "export": cli.run_successfully("export", batch_id),
        "withdraw": cli.run_successfully("validate", "--withdraw", validation_id),
    }


def run_transfer_command(cli):
    write_scans(cli, "rescans", {f"s{index}": simulate_second_instrument(SITE_SPECTRA[index]) for index in range(10)})
    return {"transfer": cli.run_successfully("calibrate", "rescans", "--transfer", "first", "--instrument", "lamp 2")}


def run_quality_control_commands(cli):
    check_soil_spectrum = SITE_SPECTRA[80]
    write_scans(cli, "dirty", {"panel": np.full(2151, 0.88)})
    write_scans(cli, "stable", {f"QC_{index}": check_soil_spectrum * (1 + 0.001 * index) for index in range(10)})
    write_scans(cli, "drifted", {"QC_11": simulate_second_instrument(check_soil_spectrum)})
    cli.run_successfully("check-soils", "--add", "QC")
    predict_arguments = ["predict", "--calibration", "first", "--instrument", "bench"]
    return {
        "predict_dirty_white_reference": cli.run(*predict_arguments, "dirty"),
        "predict_stable_check_soil": cli.run(*predict_arguments, "stable"),
        "predict_drifted_check_soil": cli.run(*predict_arguments, "drifted"),
        "list_check_soils_after_drift": cli.run("check-soils"),
        "remove_check_soil": cli.run("check-soils", "--remove", "QC"),
    }


def run_feed_commands(cli):
    feed_result = cli.run_successfully("results")
    cursor = feed_result.stderr.split()[-1]
    return {"feed": feed_result, "feed_after_cursor": cli.run_successfully("results", "--cursor", cursor)}


@pytest.fixture(scope="module", params=["in process", "--url"])
def steps(request, tmp_path_factory):
    """The result of each command of the workflow. The server is not shared, because the feed lists its whole log."""
    directory = tmp_path_factory.mktemp("workflow")
    server = run_server(f"sqlite:///{directory / 'server.db'}") if request.param == "--url" else nullcontext()
    with server as process:
        cli = CommandRunner(directory, process.url if process else None)
        batch_id = calibrate_and_predict_field(cli)
        return SimpleNamespace(
            **run_validation_commands(cli, batch_id),
            **run_transfer_command(cli),
            **run_quality_control_commands(cli),
            **run_feed_commands(cli),
        )


def test_validate_reports_grade(steps):
    assert "oc (g/kg), 30 samples: quantitative" in steps.validate.stderr


def test_validation_list_gives_current_grades(steps):
    assert "Grades now: oc quantitative" in steps.list_validations.stdout


def test_means_estimates_field_mean(steps):
    means = {row["property"]: row["mean"] for row in parse_csv_output(steps.means)}
    assert float(means["oc"]) == pytest.approx(SITE_LAB_VALUES["oc"][:FIELD_SAMPLE_COUNT].mean(), abs=0.2)


def test_export_includes_calibration_and_validation_lab_values(steps):
    measured_count = sum(bool(row["oc measured (g/kg)"]) for row in parse_csv_output(steps.export))
    assert measured_count == CALIBRATION_SAMPLE_COUNT + VALIDATION_SAMPLE_COUNT


def test_withdraw_confirms_withdrawal(steps):
    assert "withdrawn" in steps.withdraw.stderr


def test_transfer_reports_instrument_and_sample_count(steps):
    assert "Transferred to lamp 2 with 10" in steps.transfer.stderr


@pytest.mark.parametrize(
    ("step_name", "expected_exit_status"),
    [
        ("predict_dirty_white_reference", 3),
        ("predict_stable_check_soil", 0),
        ("predict_drifted_check_soil", 3),
        ("list_check_soils_after_drift", 3),
        ("remove_check_soil", 0),
    ],
)
def test_exit_status_reflects_quality_control(steps, step_name, expected_exit_status):
    assert getattr(steps, step_name).exit_status == expected_exit_status


def test_feed_prints_every_logged_result(steps):
    # The field twice (2 × 70), 10 rescans, 1 white reference and 11 check soil scans.
    assert len(steps.feed.stdout.splitlines()) == 162


def test_feed_is_empty_after_last_cursor(steps):
    assert steps.feed_after_cursor.stdout == ""
