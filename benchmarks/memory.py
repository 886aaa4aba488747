"""Measure a fresh service's peak memory and response time for each known worst-case request. Requires Linux."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any

import httpx2
import numpy as np

from benchmarks.features import build_json_body
from benchmarks.measure import make_asd_files, read_memory_megabytes
from loamlight.formats.synthetic import build_zip_archive
from tests.support.files import format_delimited
from tests.support.oversized_requests import (
    OVERSIZED_REQUESTS,
    build_predict_request,
    build_sheet_preview_request,
    build_upload_request,
    make_json_members,
)
from tests.support.servers import run_server
from tests.support.synthetic_spectra import SOIL_SPECTRUM, WAVELENGTHS_NM, make_synthetic_site

RequestArguments = dict[str, Any]
"""Keyword arguments for `httpx2.Client.request`."""
SendRequests = Callable[[], list[httpx2.Response]]
"""The measured step of a case. Each `prepare_*` function performs the case's setup and returns one."""


def create_large_file(header: bytes, chunk: bytes, chunk_count: int) -> IO[bytes]:
    """Return an open temporary file that contains `header` followed by `chunk_count` copies of `chunk`."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(header)
    file.writelines([chunk] * chunk_count)
    return file


def encode_csv_row(*cells: Any) -> bytes:
    return format_delimited([cells]).encode()


def build_row_major_table_request() -> RequestArguments:
    """Build an upload of a 1 GB table with 19,000 rows of 6,400 bands."""
    wavelengths_nm = np.linspace(400, 2500, 6400)
    header = encode_csv_row("id", *wavelengths_nm.round(2))
    row = encode_csv_row("a", *np.interp(wavelengths_nm, WAVELENGTHS_NM, SOIL_SPECTRUM).round(5))
    return build_upload_request(create_large_file(header, row, 19_000))


def build_column_major_table_request() -> RequestArguments:
    """Build an upload of a table with one column for each of 11,000 spectra."""
    spectrum_count = 11_000
    header = encode_csv_row("nm", *(f"s{index}" for index in range(spectrum_count)))
    rows = (
        encode_csv_row(wavelength_nm).removesuffix(b"\n") + (b",%.4f" % reflectance) * spectrum_count + b"\n"
        for wavelength_nm, reflectance in zip(WAVELENGTHS_NM, SOIL_SPECTRUM, strict=True)
    )
    return build_upload_request(header + b"".join(rows))


def build_long_table_request() -> RequestArguments:
    """Build an upload of a long-format table: 1,000 spectra, with one row for each of their 2,151 bands."""
    rows = (
        encode_csv_row(f"s{index}", wavelength_nm, 0.31234)
        for index in range(1000)
        for wavelength_nm in range(350, 2501)
    )
    return build_upload_request(b"id,nm,value\n" + b"".join(rows))


def build_replicate_scans_request() -> RequestArguments:
    """Build an upload of 20,000 scans in one directory of a zip archive, grouped as a single sample."""
    files = {f"a/{file_name}": content for file_name, content in make_asd_files(20_000).items()}
    return build_upload_request(build_zip_archive(files), group_by="folder")


SINGLE_REQUEST_CASES: dict[str, Callable[[], RequestArguments]] = OVERSIZED_REQUESTS | {
    "1 GiB of zeros": lambda: build_upload_request(create_large_file(b"", bytes(2**20), 1023)),
    "nine million keys of metadata": lambda: build_predict_request(
        b'{"spectra":[{"values":[1],"metadata":{%b}}]}' % make_json_members(9_000_000)
    ),
    "11,000 spectra as JSON": lambda: build_predict_request(
        build_json_body(np.tile(SOIL_SPECTRUM.round(2), (11_000, 1)))
    ),
    "a 1 GB table of 19,000 × 6,400 bands": build_row_major_table_request,
    "a table of 11,000 columns": build_column_major_table_request,
    "a long table of two million rows": build_long_table_request,
    "20,000 scans of one sample": build_replicate_scans_request,
}


def send_concurrent_requests(
    client: httpx2.Client, request_count: int, method: str, **request_arguments: Any
) -> list[httpx2.Response]:
    """Send `request_count` identical requests, each from its own thread."""
    with ThreadPoolExecutor(request_count) as executor:
        return list(executor.map(lambda _: client.request(method, **request_arguments), range(request_count)))


def prepare_large_calibration_requests(client: httpx2.Client) -> SendRequests:
    """Create five calibrations of 3,000 samples. The measured step sends eight concurrent predictions to each."""
    body = build_json_body(*make_synthetic_site(3000), name="a")
    calibration_ids = [client.post("/v1/calibrations", content=body).json()["id"] for _ in range(5)]

    def send_requests() -> list[httpx2.Response]:
        responses = []
        for calibration_id in calibration_ids:
            request_arguments = build_predict_request(build_json_body(SOIL_SPECTRUM[None], calibration=calibration_id))
            responses += send_concurrent_requests(client, 8, "POST", **request_arguments)
        return responses

    return send_requests


def prepare_export_requests(client: httpx2.Client) -> SendRequests:
    """Upload a batch of 20,000 scans. The measured step requests ten concurrent Excel exports of it."""
    batch_id = client.post(**build_upload_request(build_zip_archive(make_asd_files(20_000)))).json()["batch_id"]
    return partial(send_concurrent_requests, client, 10, "GET", url=f"/v1/batches/{batch_id}/export?format=xlsx")


def prepare_lab_sheet_requests(client: httpx2.Client) -> SendRequests:
    """Build a 100 MB lab sheet. The measured step requests eight concurrent previews of it."""
    sheet = b"Sample,SOC %,Clay %\n" + b"A17,1.25,33\n" * 8_500_000
    return partial(send_concurrent_requests, client, 8, "POST", **build_sheet_preview_request(sheet))


def prepare_single_request(build_request: Callable[[], RequestArguments], client: httpx2.Client) -> SendRequests:
    """Build one POST request. The measured step sends it."""
    return partial(send_concurrent_requests, client, 1, "POST", **build_request())


def main() -> None:
    cases: dict[str, Callable[[httpx2.Client], SendRequests]] = {
        name: partial(prepare_single_request, build_request) for name, build_request in SINGLE_REQUEST_CASES.items()
    }
    cases |= {
        "eight requests each to five calibrations of 3,000": prepare_large_calibration_requests,
        "ten exports of 20,000 results": prepare_export_requests,
        "eight lab sheets of 100 MB": prepare_lab_sheet_requests,
    }
    for name, prepare_requests in cases.items():
        with (
            tempfile.TemporaryDirectory() as directory,
            run_server(f"sqlite:///{directory}/log.db") as process,
            httpx2.Client(base_url=process.url, timeout=600) as client,
        ):
            send_requests = prepare_requests(client)
            start_time = time.perf_counter()
            status_codes = sorted({response.status_code for response in send_requests()})
            peak_megabytes = read_memory_megabytes(process.pid, "status", "VmHWM")[0]
            elapsed_seconds = time.perf_counter() - start_time
            print(f"{name:52} {peak_megabytes:6.0f} MB {elapsed_seconds:6.1f} s  {status_codes}", flush=True)


if __name__ == "__main__":
    main()
