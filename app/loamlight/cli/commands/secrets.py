"""`loamlight secrets`: generate a deployment's secret files."""

import os
import secrets
from argparse import Namespace
from pathlib import Path

from loamlight.cli.exit_status import EXIT_SUCCESS

_TOKEN_BYTES = 32


def run_secrets(arguments: Namespace) -> int:
    """Create the API key, Postgres password and database URL files. Existing files are unchanged."""
    secrets_directory = arguments.directory
    secrets_directory.mkdir(parents=True, exist_ok=True)
    _ensure_secret_file(secrets_directory / "loamlight_api_key", secrets.token_urlsafe(_TOKEN_BYTES))
    password = _ensure_secret_file(secrets_directory / "postgres_password", secrets.token_urlsafe(_TOKEN_BYTES))
    database_url = f"postgresql://loamlight:{password}@{arguments.database_host}/loamlight"
    _ensure_secret_file(secrets_directory / "loamlight_database_url", database_url)
    return EXIT_SUCCESS


def _ensure_secret_file(path: Path, initial_value: str) -> str:
    """Return the content of `path`. If it is missing, first create it atomically with `initial_value` and mode 0600."""
    if not path.exists():
        temporary_path = path.with_suffix(".new")
        with os.fdopen(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(initial_value)
        temporary_path.rename(path)
    return path.read_text()
