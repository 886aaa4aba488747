"""Atomic file writes."""

import os
import shutil
from pathlib import Path

from loamlight.core.ids import generate_id


def write_file_atomically(path: Path, data: bytes) -> None:
    """Write `data` to a temporary file and rename it to `path`, preserving an existing file's permissions."""
    target_path = path.resolve()
    temporary_path = target_path.with_name(f".{generate_id()}.part")
    try:
        with temporary_path.open("wb") as file:
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)
