"""Coverage-guided fuzzing of every parser: `pip install atheris`, then `python -m tests.fuzz -max_total_time=300`."""

import sys
import tempfile
import warnings
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path

import atheris

# Atheris instruments a module only if this block is the first to import it.
with atheris.instrument_imports(
    include=[f"loamlight.{name}" for name in ("tables", "formats", "lab", "spectra", "api.parsers.npy")]
):
    from loamlight.api.parsers.npy import NpyPredictQuery
    from loamlight.core.errors import LoamlightError
    from loamlight.formats.batch_reader import InputFile, ScanFileReader
    from loamlight.formats.grouping import ReplicateGrouping
    from loamlight.formats.synthetic import build_asd_file, build_zip_archive
    from loamlight.service.settings import Settings
    from loamlight.spectra.grid import create_uniform_grid
    from loamlight.spectra.grid_requirements import GridRequirements
    from loamlight.spectra.preprocessing import prepare_scans
    from tests.support.files import (
        COLUMN_MAJOR_TABLE,
        LAB_SHEET_FILES,
        ROW_MAJOR_TABLE,
        TABLE_ENCODERS,
        make_npy_file,
        make_sed_file,
        make_sig_file,
    )
    from tests.support.sheets import parse_lab_sheet
    from tests.support.synthetic_spectra import SOIL_SPECTRUM

SETTINGS = Settings(database_url="unused", max_upload_bytes=10**7)
GRID_REQUIREMENTS = GridRequirements(create_uniform_grid(420, 10, 204), min_coverage_nm=500)


def parse_scan_file(data):
    """Read, preprocess and group the scans in `data`, as an upload does."""
    scans = list(ScanFileReader(SETTINGS).iter_scans([InputFile("a_1.asd", partial(BytesIO, data))]))
    for prepared_scan in prepare_scans(scans, GRID_REQUIREMENTS):
        assert prepared_scan.error or prepared_scan.resampled_reflectance is not None
    ReplicateGrouping("name").group_scans(scans, GRID_REQUIREMENTS)


def run_parsers(data):
    """Pass `data` to every parser. Any exception other than `LoamlightError` is a failure."""
    with suppress(LoamlightError):
        parse_scan_file(data)
    with suppress(LoamlightError):
        parse_lab_sheet(data)
    with suppress(LoamlightError):
        ReplicateGrouping.parse(None, data)
    with suppress(LoamlightError):
        NpyPredictQuery().parse_samples(data, SETTINGS)


def build_seed_corpus():
    """Return small example files, as the inputs that the fuzzer mutates. The tables keep every tenth band."""
    row_major_table = [row[:1] + row[1::10] for row in ROW_MAJOR_TABLE]
    column_major_table = COLUMN_MAJOR_TABLE[:1] + COLUMN_MAJOR_TABLE[1::10]
    table_files = [
        encode_table(table)
        for encode_table in TABLE_ENCODERS.values()
        for table in (row_major_table, column_major_table)
    ]
    group_manifest = b"sample,scan\nA,1-3"
    return [
        *table_files,
        *LAB_SHEET_FILES,
        make_sed_file("Reflect. %", 100)[:900],
        make_sig_file()[:900],
        group_manifest,
        make_npy_file(SOIL_SPECTRUM[:9]),
        build_asd_file(SOIL_SPECTRUM[:20]),
        build_asd_file(SOIL_SPECTRUM, version=b"ASD"),
        build_zip_archive({"a/b.csv": table_files[0]}),
    ]


def main():
    # NumPy reports overflows and invalid operations as RuntimeWarning.
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as corpus_directory:
        for index, content in enumerate(build_seed_corpus()):
            Path(corpus_directory, str(index)).write_bytes(content)
        atheris.Setup([*sys.argv, "-timeout=20", corpus_directory], run_parsers)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
