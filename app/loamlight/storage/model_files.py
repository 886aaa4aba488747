"""Stored bundle files of the models that calibrations were fitted for. Each file is written once."""

from collections.abc import Mapping
from contextlib import suppress

from sqlalchemy import exists, select
from sqlalchemy.exc import IntegrityError

from loamlight.models.manifest import ModelRef
from loamlight.storage.database import Database
from loamlight.storage.tables import calibrations, model_files


class ModelFileStore:
    """Reads and writes the files of model snapshots."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save_files(self, model: ModelRef, contents_by_name: Mapping[str, bytes]) -> None:
        """Store a model's files. Does nothing if another replica has already stored them."""
        rows = [
            {"model_name": model["name"], "model_version": model["version"], "file_name": name, "content": content}
            for name, content in contents_by_name.items()
        ]
        with suppress(IntegrityError), self._database.begin_transaction() as connection:
            connection.execute(model_files.insert(), rows)

    def read_file(self, model: ModelRef, file_name: str) -> bytes:
        """Return a stored file's content, or empty bytes if there is no such file."""
        query = select(model_files.c.content).where(
            model_files.c.model_name == model["name"],
            model_files.c.model_version == model["version"],
            model_files.c.file_name == file_name,
        )
        with self._database.connect() as connection:
            return connection.scalar(query) or b""

    def list_missing_models(self) -> list[ModelRef]:
        """List the models that a calibration refers to and that have no stored files."""
        has_files = exists().where(
            model_files.c.model_name == calibrations.c.model_name,
            model_files.c.model_version == calibrations.c.model_version,
        )
        query = select(calibrations.c.model_name, calibrations.c.model_version).where(~has_files).distinct()
        with self._database.connect() as connection:
            return [{"name": name, "version": version} for name, version in connection.execute(query)]
