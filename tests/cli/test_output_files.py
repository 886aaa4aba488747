"""Output files after a failed write, and the overwrite protection of `loamlight examples`."""

from types import SimpleNamespace

import pytest

from tests.support.command_runner import CommandRunner
from tests.support.synthetic_spectra import SOIL_ASD_FILE


@pytest.fixture(scope="module")
def failed_write(tmp_path_factory):
    """A run that fails to replace the output of an earlier run on another scan, because the disk is full."""

    def raise_disk_full(_file_descriptor):
        raise OSError("No space left on device.")

    cli = CommandRunner(tmp_path_factory.mktemp("cli"))
    output_path = cli.directory / "results.csv"
    cli.write_files({"first.asd": SOIL_ASD_FILE, "second.asd": SOIL_ASD_FILE})
    cli.run_successfully("predict", "first.asd", "-o", "results.csv")
    previous_content = output_path.read_bytes()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("os.fsync", raise_disk_full)
        result = cli.run("predict", "second.asd", "-o", "results.csv")
    return SimpleNamespace(result=result, output_path=output_path, previous_content=previous_content)


def test_failed_write_exits_2_and_refers_to_log(failed_write):
    assert failed_write.result.exit_status == 2
    assert "The predictions are in the log" in failed_write.result.stderr


def test_failed_write_keeps_previous_file(failed_write):
    assert failed_write.output_path.read_bytes() == failed_write.previous_content


def test_failed_write_leaves_no_temporary_file(failed_write):
    assert list(failed_write.output_path.parent.glob(".*.part")) == []


def test_examples_overwrites_own_files(local_cli):
    local_cli.run_successfully("examples")
    assert local_cli.run("examples").exit_status == 0


def test_examples_does_not_overwrite_edited_file(local_cli):
    local_cli.run_successfully("examples")
    sheet_path = local_cli.directory / "examples/synthetic_lab.csv"
    sheet_path.write_text("edited")
    assert local_cli.run("examples").exit_status == 2
    assert sheet_path.read_text() == "edited"
