"""`loamlight secrets`, and loading the settings from the files that it writes."""

import pytest

from loamlight.cli.main import main
from loamlight.service.settings import Settings, load_settings

MIN_SECRET_LENGTH = 41


@pytest.fixture
def secrets_directory(tmp_path, monkeypatch):
    """A directory with generated secrets, from which the settings are loaded."""
    directory = tmp_path / "secrets"
    monkeypatch.setenv("LOAMLIGHT_SECRETS_DIR", str(directory))
    monkeypatch.delenv("LOAMLIGHT_DATABASE_URL")
    assert main(["secrets", str(directory)]) == 0
    return directory


@pytest.mark.usefixtures("secrets_directory")
def test_settings_load_long_api_key():
    assert len(load_settings(Settings).api_key.get_secret_value()) >= MIN_SECRET_LENGTH


def test_generates_long_postgres_password(secrets_directory):
    assert len((secrets_directory / "postgres_password").read_text()) >= MIN_SECRET_LENGTH


def test_database_url_contains_postgres_password(secrets_directory):
    password = (secrets_directory / "postgres_password").read_text()
    database_url = load_settings(Settings).database_url.get_secret_value()
    assert database_url == f"postgresql://loamlight:{password}@postgres/loamlight"


def test_second_run_keeps_existing_secrets(secrets_directory):
    password_path = secrets_directory / "postgres_password"
    expected_settings, expected_password = load_settings(Settings), password_path.read_text()
    assert main(["secrets", str(secrets_directory)]) == 0
    assert load_settings(Settings) == expected_settings
    assert password_path.read_text() == expected_password
