"""Settings, read from LOAMLIGHT_* environment variables."""

import os
from pathlib import Path
from typing import TypeVar

from platformdirs import user_data_path
from pydantic import DirectoryPath, Field, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from loamlight.core.errors import LoamlightError
from loamlight.core.limits import Limits
from loamlight.models.runtime import DeviceChoice, RuntimeName

METRICS_DIRECTORY_ENV_VAR = "PROMETHEUS_MULTIPROC_DIR"
"""The environment variable for the directory through which Prometheus's client aggregates the workers' metrics."""


def _build_default_database_url() -> SecretStr:
    """Return the URL of an SQLite file in the user's data directory, creating the directory if necessary."""
    data_directory: Path = user_data_path("loamlight", appauthor=False, ensure_exists=True)
    return SecretStr(f"sqlite:///{data_directory / 'loamlight.db'}")


class ModelSettings(BaseSettings):
    """The model directory, device and runtime. The Python API reads only these settings."""

    model_config = SettingsConfigDict(env_prefix="LOAMLIGHT_", env_ignore_empty=True, hide_input_in_errors=True)

    models_dir: DirectoryPath | None = None
    device: DeviceChoice = "auto"
    runtime: RuntimeName = "onnx"


class Settings(ModelSettings, Limits):
    """All settings of the server and the command line."""

    database_url: SecretStr = Field(default_factory=_build_default_database_url)
    database_connections: PositiveInt = 40
    workers: PositiveInt | None = None
    api_key: SecretStr | None = None
    max_queued_spectra: PositiveInt = 2048
    max_large_requests: PositiveInt = 2


SettingsT = TypeVar("SettingsT", bound=ModelSettings)


def load_settings(settings_class: type[SettingsT]) -> SettingsT:
    """Load settings from the environment, or raise `LoamlightError` that names each invalid variable.

    A file in LOAMLIGHT_SECRETS_DIR that has a variable's name supplies its value if the variable is not set.
    """
    try:
        return settings_class(_secrets_dir=os.environ.get("LOAMLIGHT_SECRETS_DIR") or None)
    except ValidationError as error:
        messages = (f"LOAMLIGHT_{str(detail['loc'][0]).upper()}: {detail['msg']}." for detail in error.errors())
        raise LoamlightError(" ".join(messages)) from None
