"""The entry point of the `loamlight` command: error reporting and console encoding."""

import io
import sqlite3
from contextlib import closing

from loamlight.cli.main import main
from tests.support.synthetic_spectra import SOIL_ASD_FILE


def test_models_command_lists_lab_methods(local_cli):
    assert "Walkley-Black" in local_cli.run_successfully("models").stdout


def test_invalid_setting_exits_2_and_names_variable(local_cli, monkeypatch):
    monkeypatch.setenv("LOAMLIGHT_DEVICE", "gpu")
    result = local_cli.run("models")
    assert result.exit_status == 2
    assert "LOAMLIGHT_DEVICE: Input should be 'auto', 'cpu' or 'cuda'" in result.stderr


def test_database_error_exits_2_with_message(local_cli):
    local_cli.write_files({"soil.asd": SOIL_ASD_FILE})
    local_cli.run_successfully("predict", "soil.asd")
    with closing(sqlite3.connect(local_cli.directory / "log.db")) as connection:
        connection.execute("DROP TABLE result_scans")
    result = local_cli.run("predict", "soil.asd")
    assert result.exit_status == 2
    assert "loamlight: The database failed: no such table" in result.stderr


def test_escapes_characters_that_console_cannot_encode(monkeypatch):
    # GBK has no "µ" (U+00B5), which the lab methods for texture contain.
    console = io.TextIOWrapper(io.BytesIO(), "gbk", write_through=True)
    monkeypatch.setattr("sys.stdout", console)
    assert main(["models"]) == 0
    assert rb"2 \xb5m" in console.buffer.getvalue()
    assert b"Walkley-Black" in console.buffer.getvalue()
