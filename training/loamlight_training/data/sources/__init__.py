"""Readers of training data: a table, instrument files with a lab sheet, LUCAS or OSSL."""

from pathlib import Path

from loamlight.core.errors import LoamlightError
from loamlight_training.data.sources import instrument_files, lucas, ossl
from loamlight_training.data.sources.source import DataSource, read_table_source


def read_source(path: Path, lab_sheet_path: Path | None = None, group_by: str | None = None) -> DataSource:
    """Detect the kind of source at `path` and read it. `group_by` applies only with `lab_sheet_path`.

    A `path` that names an OSSL edition and does not exist is downloaded to the user's cache directory.
    """
    if lab_sheet_path:
        return instrument_files.read_instrument_source(path, lab_sheet_path, group_by)
    if str(path) in ossl.EDITIONS and not path.exists():
        path = ossl.download_edition(str(path))
    if not path.is_dir():
        source = read_table_source(path)
        return lucas.convert_2009_source(source) if lucas.is_2009_source(source) else source
    if edition_name := ossl.detect_edition(path):
        return ossl.read_edition(path, edition_name)
    if lucas.is_2015_directory(path):
        return lucas.read_2015_directory(path)
    raise LoamlightError(
        f"{path} contains neither LUCAS 2015 nor OSSL. For a directory of scans, pass their lab sheet with --lab."
    )
