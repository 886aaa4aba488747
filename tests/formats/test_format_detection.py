"""No format claims a file of another format."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

from loamlight.core.errors import LoamlightError
from loamlight.formats import BINARY_FORMATS, TEXT_FORMATS, read_file
from loamlight.formats.synthetic import generate_example_files
from loamlight.formats.tabular import spreadsheet
from loamlight.tables.lines import read_text_lines
from tests.support.files import (
    ROW_MAJOR_TABLE,
    TABLE_SAMPLE_IDS,
    TABLE_SPECTRA,
    add_excel_zip_padding,
    format_delimited,
    make_envi_files,
    make_jcamp_file,
    make_parquet_file,
    make_sed_file,
    make_sig_file,
    make_spc_file,
    make_xlsx_file,
)

LIBREOFFICE_FILES = sorted(Path(__file__).with_name("saved_by_libreoffice").iterdir())
FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".asd", ".000"), ("asd",)),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".zip", ".parquet"), ("spreadsheet",)),
    **dict.fromkeys((".jdx", ".dx"), ("jcamp_dx",)),
    **dict.fromkeys((".csv", ".txt", ".bmp", ".tiff"), ()),
    ".001": ("opus",),
    ".spc": ("galactic",),
    ".sed": ("sed",),
    ".sig": ("sig",),
    ".hdr": ("envi",),
}


def list_matching_formats(content):
    """Return the name of every format that claims `content`, whatever the order in which `read_file` tries them."""
    modules = [module for module in (*BINARY_FORMATS, spreadsheet) if module.matches_format(content)]
    with suppress(LoamlightError):
        head = read_text_lines(content).head
        modules += [module for module in TEXT_FORMATS if module.matches_format(head)]
    return tuple(module.__name__.rpartition(".")[2] for module in modules)


def save_with_openpyxl(rows):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(file)
    return file.getvalue()


def save_blank_image(mode, image_format):
    file = io.BytesIO()
    Image.new(mode, (14, 32)).save(file, image_format)
    return file.getvalue()


TABLE_FILES = {
    "excel.xlsx": add_excel_zip_padding(make_xlsx_file(ROW_MAJOR_TABLE)),
    "xlsxwriter.xlsx": make_xlsx_file(ROW_MAJOR_TABLE),
    "openpyxl.xlsx": save_with_openpyxl(ROW_MAJOR_TABLE),
    "pyarrow.parquet": make_parquet_file(ROW_MAJOR_TABLE),
    "asd_prefix.csv": format_delimited([["ASD file", *ROW_MAJOR_TABLE[0][1:]], *ROW_MAJOR_TABLE[1:]]).encode(),
    **{f"libreoffice{path.suffix}": path.read_bytes() for path in LIBREOFFICE_FILES},
}
GENERATED_FILES = TABLE_FILES | {
    "a.asd": next(content for name, content in generate_example_files().items() if name.endswith(".asd")),
    "a.sed": make_sed_file("Reflect. %", 100),
    "a.sig": make_sig_file(),
    "a.jdx": make_jcamp_file(),
    "a.hdr": make_envi_files()["lib.hdr"],
    "current.spc": make_spc_file(),
    "old.spc": make_spc_file(b"M"),
    "a.bmp": save_blank_image("1", "BMP") + bytes(256),
    "big_endian.tiff": save_blank_image("I;16B", "TIFF"),
}


@pytest.mark.parametrize("name", GENERATED_FILES)
def test_generated_file_matches_only_its_own_format(name):
    assert list_matching_formats(GENERATED_FILES[name]) == FORMATS_BY_SUFFIX[Path(name).suffix]


def test_reference_files_match_only_their_own_formats(reference_data_directory):
    paths = [
        *(reference_data_directory / "instruments").iterdir(),
        *(reference_data_directory.parent / "cases").glob("*"),
        reference_data_directory / "library.parquet",
    ]
    paths = [path for path in paths if path.suffix in FORMATS_BY_SUFFIX]
    actual = {path.name: list_matching_formats(path.read_bytes()) for path in paths}
    assert actual == {path.name: FORMATS_BY_SUFFIX[path.suffix] for path in paths}


@pytest.mark.parametrize("name", TABLE_FILES)
def test_reads_same_spectra_from_every_table_writer(name):
    scans = read_file(name, TABLE_FILES[name])
    assert [scan.name for scan in scans] == TABLE_SAMPLE_IDS
    np.testing.assert_allclose([scan.values for scan in scans], TABLE_SPECTRA, atol=1e-6)
