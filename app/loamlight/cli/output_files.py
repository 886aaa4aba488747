"""Output files with overwrite protection.

The SHA-256 checksum of each output file is stored in the user's state directory. A command overwrites a file only if it
still matches that checksum.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from loamlight.core.atomic_write import write_file_atomically
from loamlight.core.errors import LoamlightError


def check_output_replaceable(path: Path, new_content: bytes | None = None) -> None:
    """Raise LoamlightError unless `path` is absent, is empty, equals `new_content`, or matches its stored checksum."""
    if not path.exists():
        return
    existing_content = path.read_bytes()
    if not existing_content or existing_content == new_content:
        return
    checksum_path = _get_checksum_path(path)
    if not checksum_path.is_file() or checksum_path.read_bytes() != hashlib.sha256(existing_content).digest():
        raise LoamlightError(
            f"{path} exists, and was not written by Loamlight or was changed since. Choose another name, or delete it."
        )


def write_output_file(path: Path, content: bytes) -> None:
    """Write `content` atomically and store its checksum. Raise LoamlightError if `path` is protected or unwritable."""
    check_output_replaceable(path, content)
    try:
        write_file_atomically(path, content)
    except PermissionError as error:
        raise LoamlightError(f"{path} cannot be written. Is it open in Excel?") from error
    # A missing checksum only prevents the next run from overwriting `path`, so this error is not fatal.
    with suppress(OSError):
        checksum_path = _get_checksum_path(path)
        checksum_path.parent.mkdir(parents=True, exist_ok=True)
        checksum_path.write_bytes(hashlib.sha256(content).digest())


def _get_checksum_path(path: Path) -> Path:
    path_digest = hashlib.sha256(bytes(path.resolve())).hexdigest()
    return user_state_path("loamlight", appauthor=False) / "written" / path_digest
