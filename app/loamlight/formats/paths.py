"""Expanding paths and glob patterns into input files."""

import glob
import os
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO

from loamlight.core.errors import LoamlightError
from loamlight.formats.batch_reader import InputFile, make_natural_sort_key

PathArgument = str | PathLike[str]


def find_input_files(patterns: Sequence[str], excluded_paths: Sequence[Path | None] = ()) -> list[InputFile]:
    """Expand file paths, directories and glob patterns, and name each file relative to their common directory.

    Globs are expanded here because Windows shells do not expand them. Raises `LoamlightError` if a pattern matches
    nothing or no files remain.
    """
    # The dict is an ordered set.
    paths: dict[Path, None] = {}
    for pattern in patterns:
        paths |= dict.fromkeys(_expand_pattern(pattern))
    for path in filter(None, excluded_paths):
        paths.pop(Path(os.path.abspath(path)), None)  # noqa: PTH100
    if not paths:
        raise LoamlightError(f"There are no files in {', '.join(patterns)}.")
    # Paths on different drives have no common directory.
    is_single_drive = len({path.anchor for path in paths}) == 1
    root = os.path.commonpath([path.parent for path in paths]) if is_single_drive else None
    files = []
    for path in paths:
        relative_path = path.relative_to(root) if root else path
        file_name = relative_path.as_posix().encode(errors="replace").decode()
        files.append(InputFile(file_name, partial(_open_path, path)))
    return files


def _expand_pattern(pattern: str) -> list[Path]:
    """Return the absolute paths of the files that `pattern` matches or contains, in natural sort order."""
    matches = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
    if not matches:
        raise LoamlightError(f"{pattern} does not exist, or matches no file.")
    file_paths: list[Path] = []
    for matched_path in map(Path, matches):
        candidates = matched_path.rglob("*") if matched_path.is_dir() else [matched_path]
        file_paths += (Path(os.path.abspath(path)) for path in candidates if path.is_file())  # noqa: PTH100
    return sorted(file_paths, key=lambda path: make_natural_sort_key(str(path)))


def _open_path(path: Path) -> IO[bytes]:
    return path.open("rb")
