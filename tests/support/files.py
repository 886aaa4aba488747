"""Small spectra tables, lab sheets and instrument files, in the formats and encodings that users upload."""

import io
import struct
import zipfile

import numpy as np
import pyarrow
import xlsxwriter
from pyarrow import parquet

from loamlight.formats.synthetic import simulate_soil_reflectance

TABLE_WAVELENGTHS_NM = np.arange(350, 2501, 10)
TABLE_SAMPLE_IDS = ["007", "Ñandú été", "B-3"]
TABLE_SPECTRA = np.array([simulate_soil_reflectance(TABLE_WAVELENGTHS_NM, humus) for humus in (0.2, 0.5, 0.8)]).round(5)
ROW_MAJOR_TABLE = [
    ["sample_id", *TABLE_WAVELENGTHS_NM.tolist()],
    *([sample_id, *values] for sample_id, values in zip(TABLE_SAMPLE_IDS, TABLE_SPECTRA.tolist(), strict=True)),
]
"""A header row, then one row per sample."""
COLUMN_MAJOR_TABLE = [
    ["Wavelength", *TABLE_SAMPLE_IDS],
    *([nm, *values] for nm, values in zip(TABLE_WAVELENGTHS_NM.tolist(), TABLE_SPECTRA.T.tolist(), strict=True)),
]
"""A header row, then one row per wavelength."""


def format_delimited(rows, separator=",", decimal_separator=".", line_terminator="\n"):
    """Return `rows` as delimited text, without quoting. `decimal_separator` does not apply to string cells."""

    def format_cell(cell):
        return cell if isinstance(cell, str) else str(cell).replace(".", decimal_separator)

    lines = [separator.join(map(format_cell, row)) for row in rows]
    return line_terminator.join(lines) + line_terminator


def make_xlsx_file(*tables):
    """Return an Excel workbook with one sheet for each table, which is a list of rows."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        for table in tables:
            sheet = workbook.add_worksheet()
            for row_index, row in enumerate(table):
                sheet.write_row(row_index, 0, row)
    return buffer.getvalue()


def add_excel_zip_padding(workbook_bytes):
    """Return the workbook zipped as Excel does it: `[Content_Types].xml` first, with a 520-byte growth-hint field."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook_bytes)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in sorted(source.namelist(), key=lambda name: name != "[Content_Types].xml"):
            member = zipfile.ZipInfo(name)
            member.extra = struct.pack("<4H", 0xA220, 516, 0xA028, 512) + bytes(512)
            target.writestr(member, source.read(name), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def make_parquet_file(rows):
    """Return a Parquet file whose column names are the first of `rows`."""
    columns = {str(name): cells for name, *cells in zip(*rows, strict=True)}
    buffer = io.BytesIO()
    parquet.write_table(pyarrow.table(columns), buffer)
    return buffer.getvalue()


def _encode_with_quoted_decimal_commas(rows):
    quoted_rows = [[f'"{str(cell).replace(".", ",")}"' for cell in row] for row in rows]
    return format_delimited(quoted_rows).encode()


def _encode_with_title_and_empty_rows(rows):
    return format_delimited([["Field 7, spring"], [], *rows[:2], [""] * 4, *rows[2:], [], ["Checked"]]).encode()


TABLE_ENCODERS = {
    "csv": lambda rows: format_delimited(rows).encode(),
    "tabs and CRLF": lambda rows: format_delimited(rows, "\t", line_terminator="\r\n").encode(),
    "semicolons and decimal commas": lambda rows: format_delimited(rows, ";", ",").encode("cp1252"),
    "BOM": lambda rows: format_delimited(rows).encode("utf-8-sig"),
    "Unicode text": lambda rows: format_delimited(rows, "\t").encode("utf-16"),
    "quoted decimal commas": _encode_with_quoted_decimal_commas,
    "title and empty rows": _encode_with_title_and_empty_rows,
    "trailing separator": lambda rows: format_delimited(rows, line_terminator=",\n").encode(),
    "padded": lambda rows: format_delimited(rows, " ; ").encode(),
    "Excel": lambda rows: make_xlsx_file([["Notes"]], [["Title"], [], *rows]),
    "Excel with its zip padding": lambda rows: add_excel_zip_padding(make_xlsx_file(rows)),
    "Parquet": make_parquet_file,
}
"""Functions from a list of rows to a file's bytes, by the name of the format."""

LAB_SHEET_FILES = [
    b"Sample,Depth (cm),SOC %,pH (H2O),Note\n007,10,1.25,6.5,ok\nB,10,<0.2,,\nTotal,20,1.35,99,\n",
    "Report 12\n\nSample ID;SOC %;pH (H2O);Prüfer\n007;1,25;6,5;Ä\n;;;\nB;<0,2;-;\n".encode("cp1252"),
    make_xlsx_file([["Cover"]], [["Sample", "SOC", "pH H2O"], ["", "g/kg", ""], ["007", 12.5, 6.5], ["B", "<2"]]),
]
"""The same lab results as CSV, as CSV with decimal commas, and as a workbook with a row of units."""


def make_sed_file(title, factor):
    """Return a Spectral Evolution file whose column `title` is the first of `TABLE_SPECTRA` times `factor`."""
    rows = [
        [nm, 5.0, factor * value] for nm, value in zip(TABLE_WAVELENGTHS_NM, TABLE_SPECTRA[0].tolist(), strict=True)
    ]
    header = f"Comment: \nInstrument: PSR+3500_SN15B [3]\nData:\nWvl\tNorm. DN (Ref.)\t{title}\n"
    return (header + format_delimited(rows, "\t")).encode()


def make_sig_file(decimal_separator="."):
    """Return a Spectra Vista file in percent reflectance, from three overlapping detectors with different gains."""
    detectors = [(np.arange(340, 1011, 2.0), 0.9), (np.arange(970, 1921, 4.0), 1), (np.arange(1890, 2511, 2.0), 1.1)]
    rows = [
        [nm, 9.0, 1.0, round(100 * gain * float(simulate_soil_reflectance(nm)), 3)]
        for wavelengths_nm, gain in detectors
        for nm in wavelengths_nm.tolist()
    ]
    header = "/*** Spectra Vista SIG Data ***/\ninstrument= HI: A23 (HR-1024i)\ndata= \n"
    return (header + format_delimited(rows, "  ", decimal_separator)).encode()


def make_npy_file(array, **options):
    """Return `array` as a .npy file. `options` are passed to `numpy.save`."""
    buffer = io.BytesIO()
    np.save(buffer, array, **options)
    return buffer.getvalue()


def make_jcamp_file(values=TABLE_SPECTRA[0], unit="REFLECTANCE", point_count=None):
    """Return a JCAMP-DX file with ten scaled integers per line. `point_count` overrides the header's NPOINTS."""
    lines = [
        "##TITLE=soil",
        "##JCAMP-DX=4.24",
        "##DATA TYPE=NEAR INFRARED SPECTRUM",
        "##XUNITS=NANOMETERS",
        f"##YUNITS={unit}",
        "##XFACTOR=1",
        "##YFACTOR=0.00001",
        "##FIRSTX=350",
        "##LASTX=2500",
        "##DELTAX=10",
        f"##NPOINTS={point_count or len(values)}",
        "##XYDATA=(X++(Y..Y))",
    ]
    for start in range(0, len(values), 10):
        scaled_values = [round(value * 1e5) for value in values[start : start + 10]]
        lines.append(" ".join(map(str, [TABLE_WAVELENGTHS_NM[start], *scaled_values])))
    lines.append("##END=\n")
    return "\n".join(lines).encode()


def make_envi_files(names=("a", "b", "c")):
    """Return an ENVI library of `TABLE_SPECTRA`, by file name: scaled big-endian int16, with wavelengths in µm."""
    header_lines = [
        "ENVI",
        f"samples = {len(TABLE_WAVELENGTHS_NM)}",
        "lines = 3",
        "bands = 1",
        "header offset = 0",
        "data type = 2",
        "file type = ENVI Spectral Library",
        "interleave = bsq",
        "byte order = 1",
        "wavelength units = Micrometers",
        "reflectance scale factor = 10000",
        "spectra names = {" + ", ".join(names) + "}",
        "wavelength = {" + ", ".join(map(str, TABLE_WAVELENGTHS_NM / 1000)) + "}",
    ]
    header = "\n".join(header_lines) + "\n"
    scaled_spectra = (TABLE_SPECTRA * 10_000).round().astype(">i2")
    return {"lib.hdr": header.encode(), "lib.sli": scaled_spectra.tobytes()}


def make_spc_file(version=b"K"):
    """Return a Galactic SPC file of one all-zero spectrum, in the current ("K") or the old ("M") format."""
    band_count = len(TABLE_WAVELENGTHS_NM)
    if version == b"M":
        header = struct.pack("<x1shfff240x", version, 0, band_count, 350, 2500)
    else:
        subfile_header = bytes(32)
        header = struct.pack("<x1sBbIddI484x", version, 5, -128, band_count, 350, 2500, 1) + subfile_header
    return header + bytes(4 * band_count)
