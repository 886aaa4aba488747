"""Requests that would need much memory or time without the service's limits, as keyword arguments for `post`."""

import io
import string
import zipfile

import numpy as np
import orjson
import pyarrow
import xlsxwriter
from pyarrow import parquet

from tests.support.files import format_delimited
from tests.support.synthetic_spectra import SOIL_SPECTRUM

BAND_WAVELENGTHS_NM = [*range(400, 2401)]


def build_upload_request(data, **fields):
    """Return a request that uploads `data` as a file of spectra, with the form `fields`."""
    return {"url": "/v1/batches", "files": {"files": ("a", data)}, "data": fields}


def build_sheet_preview_request(data):
    """Return a request that previews `data` as a lab sheet."""
    return {"url": "/v1/calibrations/sheet/preview", "files": {"sheet": ("a", data)}}


def build_predict_request(content):
    """Return a request to /v1/predict. `content` is encoded as JSON unless it is bytes."""
    return {"url": "/v1/predict", "content": content if isinstance(content, bytes) else orjson.dumps(content)}


def make_repeated_cell_ods(rows=6000, columns=16_000):
    """Return an ODS file of under 1 kB that repeats one 200-character cell over `rows` × `columns` cells."""
    office_namespace = "urn:oasis:names:tc:opendocument:xmlns:office:1.0"
    table_namespace = "urn:oasis:names:tc:opendocument:xmlns:table:1.0"
    content = f"""<office:document-content xmlns:office="{office_namespace}" xmlns:table="{table_namespace}">
        <office:body>
        <office:spreadsheet><table:table table:name="a"><table:table-row table:number-rows-repeated="{rows}">
        <table:table-cell table:number-columns-repeated="{columns}" office:value-type="string"
          office:string-value="{"x" * 200}"/>
        </table:table-row></table:table></office:spreadsheet></office:body></office:document-content>"""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content.replace("\n        <", "<"))
    return buffer.getvalue()


def make_long_string_parquet():
    """Return a Parquet file whose 100,000 rows refer to one dictionary-encoded string of 1 MB."""
    column = pyarrow.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 1_000_000])
    buffer = io.BytesIO()
    parquet.write_table(pyarrow.table({"id": column}), buffer, compression="zstd", store_schema=False)
    return buffer.getvalue()


def make_long_string_xlsx(rows=400):
    """Return a workbook of `rows` rows, whose 104 text columns refer to one shared string of 32,000 characters."""
    text_headers = [f"note {letter}" for letter in string.ascii_lowercase * 4]
    wavelengths_nm = BAND_WAVELENGTHS_NM[::100]
    cells = ["x" * 32_000] * len(text_headers) + [0.3] * len(wavelengths_nm)
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, [*text_headers, *wavelengths_nm])
        for row_index in range(1, rows):
            sheet.write_row(row_index, 0, cells)
    return buffer.getvalue()


def make_json_members(count):
    """Return `count` comma-separated JSON object members with distinct keys, without the braces."""
    return b",".join(b'"%x":0' % index for index in range(count))


def _make_one_cell_rows_csv():
    return format_delimited([["id", *BAND_WAVELENGTHS_NM]]).encode() + b"1\n" * 60_000


def _build_dense_grid_body():
    dense_band_count = 19_000
    wavelengths_nm = [*BAND_WAVELENGTHS_NM[::10], *np.linspace(1000.1, 1001, dense_band_count).tolist()]
    values = [*SOIL_SPECTRUM[50:2051:10].tolist(), *[0.3] * dense_band_count]
    return {"wavelengths": wavelengths_nm, "spectra": [{"values": values}] * 128}


OVERSIZED_REQUESTS = {
    "an ODS of repeated cells": lambda: build_upload_request(make_repeated_cell_ods()),
    "that as a lab sheet": lambda: build_sheet_preview_request(make_repeated_cell_ods(1000, 2000)),
    "one long string in Parquet": lambda: build_upload_request(make_long_string_parquet()),
    "one long string in Excel": lambda: build_upload_request(make_long_string_xlsx()),
    "one-cell rows": lambda: build_upload_request(_make_one_cell_rows_csv()),
    "a million unknown keys": lambda: build_predict_request(
        b'{"spectra":[{"values":[1]}],%b}' % make_json_members(1_000_000)
    ),
    "a million keys of metadata": lambda: build_predict_request(
        b'{"spectra":[{"values":[1],"metadata":{%b}}]}' % make_json_members(1_000_000)
    ),
    "23 million values in one spectrum": lambda: build_predict_request(
        b'{"spectra":[{"values":[%b1]}]}' % (b"0.1," * 23_000_000)
    ),
    "19,000 bands inside 1 nm": lambda: build_predict_request(_build_dense_grid_body()),
}
"""A function that builds each request, by name. They are not built at import, because some take 100 MB."""
