"""Time every feature through each interface, with small and large inputs, on SQLite or (with --postgres) Postgres."""

import argparse
import io
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import orjson
import pandas
from playwright.sync_api import sync_playwright
from sqlalchemy import text

import loamlight
from benchmarks.measure import MULTIPART_HEADERS, build_multipart_body, make_asd_files, measure_seconds
from loamlight.formats.synthetic import build_zip_archive
from loamlight.spectra.grid import FOSS_GRID
from loamlight.storage.database import Database
from tests.support.files import TABLE_ENCODERS, format_delimited, make_envi_files, make_jcamp_file, make_sig_file
from tests.support.servers import (
    LOAMLIGHT_EXECUTABLE,
    PostgresServer,
    build_environment,
    find_postgres_bin_directory,
    run_server,
)
from tests.support.synthetic_spectra import WAVELENGTHS_NM, make_synthetic_site

FILLER_RESULT_COUNT = 1_000_000
FILLER_RESULTS_PER_BATCH = 5


def print_timing(label: str, operation: Callable[[], Any], repeat_count: int = 3) -> None:
    """Print the median duration of `repeat_count` calls to `operation`."""
    print(f"{label:46} {1000 * measure_seconds(operation, repeat_count):9.1f} ms", flush=True)


class RequestTimer:
    """Send HTTP requests and print their median duration. An error status raises an exception."""

    def __init__(self, client: httpx2.Client) -> None:
        self.client = client

    def measure_get(self, label: str, path: str, repeat_count: int = 3) -> None:
        """Time a GET request."""
        print_timing(label, lambda: self.client.get(path).raise_for_status(), repeat_count)

    def measure_post(
        self, label: str, path: str, body: bytes, repeat_count: int = 3, headers: dict[str, str] | None = None
    ) -> Any:
        """Time a POST request, and return the last response's JSON."""
        responses = []

        def send_request() -> None:
            responses.append(self.client.post(path, content=body, headers=headers).raise_for_status())

        print_timing(label, send_request, repeat_count)
        return responses[-1].json()

    def measure_upload(self, label: str, files: dict[str, bytes], repeat_count: int = 1, **fields: str) -> Any:
        """Time an upload, assert that every result has predictions, and return the last batch."""
        body = build_multipart_body(files, **fields)
        batch = self.measure_post(label, "/v1/batches", body, repeat_count, MULTIPART_HEADERS)
        assert all(result["predictions"] for result in batch["results"]), batch["results"][0]
        return batch


def build_json_body(spectra: np.ndarray, lab_values: dict[str, np.ndarray] | None = None, **fields: Any) -> bytes:
    """Build a JSON request body from `spectra`, optional lab values by property, and extra top-level `fields`."""
    entries = [{"values": values} for values in spectra.round(5)]
    if lab_values:
        for index, entry in enumerate(entries):
            entry["lab"] = {name: values[index] for name, values in lab_values.items()}
    return orjson.dumps({"spectra": entries, **fields}, option=orjson.OPT_SERIALIZE_NUMPY)


def measure_predictions(timer: RequestTimer) -> None:
    """Time JSON predictions on three wavelength grids, and a `.npy` prediction."""
    uneven_wavelengths_nm = np.sort(np.random.default_rng(0).uniform(350, 2500, 1024))
    for grid_label, wavelengths_nm, fields in [
        ("2151", WAVELENGTHS_NM, {}),
        ("4200", FOSS_GRID.wavelengths_nm, {}),
        ("1024 uneven", uneven_wavelengths_nm, {"wavelengths": uneven_wavelengths_nm}),
    ]:
        for spectrum_count, repeat_count in ((1, 50), (1000, 3)):
            spectra, _ = make_synthetic_site(spectrum_count, wavelengths_nm=wavelengths_nm)
            body = build_json_body(spectra, **fields)
            timer.measure_post(f"JSON, {spectrum_count} × {grid_label} bands", "/v1/predict", body, repeat_count)
    spectra, _ = make_synthetic_site(1000)
    npy_buffer = io.BytesIO()
    np.save(npy_buffer, spectra.astype(np.float32))
    timer.measure_post(".npy, 1000 × 2151 bands", "/v1/predict", npy_buffer.getvalue())


def measure_file_uploads(timer: RequestTimer) -> None:
    """Time uploads of instrument files, and of tables in each layout and encoding."""
    spectra = make_synthetic_site(300)[0].round(5).tolist()
    timer.measure_upload("1 ASD file", make_asd_files(1), 30)
    timer.measure_upload("300 ASD files", make_asd_files(300), 3)
    zip_files = {"a.zip": build_zip_archive(make_asd_files(300))}
    timer.measure_upload("300 ASD files in a zip, in groups of 3", zip_files, 3, group_by="every:3")

    band_rows = list(zip(WAVELENGTHS_NM.tolist(), spectra[0], strict=True))
    content_by_format = {
        "ViewSpec": format_delimited([["Wavelength", "a.asd"], *band_rows], "\t").encode(),
        ".sed": ("Data:\nWvl\tReflect. [1.0]\n" + format_delimited(band_rows, "\t")).encode(),
        ".sig": make_sig_file(),
        "JCAMP-DX": make_jcamp_file(),
    }
    for format_name, content in content_by_format.items():
        timer.measure_upload(f"300 {format_name} files", {str(index): content for index in range(300)}, 3)
    timer.measure_upload("An ENVI library of 3", make_envi_files(), 3)

    long_table = [["id", "nm", "reflectance"]]
    for index, spectrum in enumerate(spectra[:50]):
        long_table += [[f"s{index}", *band] for band in zip(WAVELENGTHS_NM, spectrum, strict=True)]
    timer.measure_upload("50 spectra in a long table", {"a": format_delimited(long_table).encode()}, 3)
    wide_table = [["id", *WAVELENGTHS_NM.tolist()], *([f"s{index}", *values] for index, values in enumerate(spectra))]
    for encoding_name in ("csv", "semicolons and decimal commas", "Excel", "Parquet"):
        timer.measure_upload(f"300 rows, {encoding_name}", {"a": TABLE_ENCODERS[encoding_name](wide_table)}, 3)
    timer.measure_upload("300 columns, csv", {"a": format_delimited(zip(*wide_table, strict=True)).encode()}, 3)


def measure_calibrations(timer: RequestTimer) -> None:
    """Time the creation of a small and a large calibration, and predictions with each."""
    for sample_count, calibration_repeat_count in ((25, 3), (2000, 1)):
        calibration = timer.measure_post(
            f"Calibrate 3 properties on {sample_count} samples",
            "/v1/calibrations",
            build_json_body(*make_synthetic_site(sample_count), name="a"),
            calibration_repeat_count,
        )
        for spectrum_count, prediction_repeat_count in ((1, 30), (1000, 1)):
            spectra, _ = make_synthetic_site(spectrum_count, seed=1)
            body = build_json_body(spectra, calibration=calibration["id"])
            timer.measure_post(f"  predict {spectrum_count} with it", "/v1/predict", body, prediction_repeat_count)


def measure_lab_sheets(timer: RequestTimer) -> None:
    """Time the preview of an Excel lab sheet, and calibration from it."""
    for sample_count in (25, 2000):
        spectra, lab_values = make_synthetic_site(sample_count, seed=2)
        form = {"batch": timer.client.post("/v1/predict", content=build_json_body(spectra)).json()["batch_id"]}
        rows = [[index + 1, lab_values["oc"][index] / 10, lab_values["clay"][index]] for index in range(sample_count)]
        files = {"sheet": TABLE_ENCODERS["Excel"]([["Sample", "SOC %", "Clay %"], *rows])}
        for label, path in (
            (f"Preview an Excel sheet of {sample_count} rows", "/v1/calibrations/sheet/preview"),
            ("  calibrate from it", "/v1/calibrations/sheet"),
        ):
            send_request = partial(timer.client.post, path, data=form, files=files)
            print_timing(label, lambda send_request=send_request: send_request().raise_for_status(), 3)


def measure_lab_workflow(timer: RequestTimer) -> None:
    """Time instrument transfer, validation, batch means and check soils."""
    client = timer.client
    spectra, lab_values = make_synthetic_site(1025, seed=3)
    calibration_body = build_json_body(
        spectra[:25], {name: values[:25] for name, values in lab_values.items()}, name="b"
    )
    calibration_id = client.post("/v1/calibrations", content=calibration_body).json()["id"]
    transfer_body = build_json_body(0.9 * spectra[:10], extends=calibration_id, instrument="second")
    timer.measure_post("Transfer a calibration with 10 rescans", "/v1/calibrations", transfer_body)

    batch = client.post("/v1/predict", content=build_json_body(spectra[25:], calibration=calibration_id)).json()
    batch_path = f"/v1/batches/{batch['batch_id']}"
    timer.measure_get("Draw 30 of 1000", f"{batch_path}/draw")
    validation_body = build_json_body(spectra[25:55], {name: values[25:55] for name, values in lab_values.items()})
    validation = timer.measure_post("Validate on 30", f"/v1/calibrations/{calibration_id}/validations", validation_body)
    timer.measure_post("Means of 1000", f"{batch_path}/means", orjson.dumps({"validation": validation["id"]}))

    check_soil_id = client.post("/v1/check-soils", json={"sample_id": "1", "from_now": True}).json()["id"]
    for day in range(100):
        daily_scan = spectra[:1] * (1 + day % 7 / 500) + day * 1e-6
        client.post("/v1/predict", content=build_json_body(daily_scan, calibration=calibration_id))
    check_soil_body = build_json_body(spectra[:1], calibration=calibration_id)
    timer.measure_post("Predict a check soil's 101st scan", "/v1/predict", check_soil_body)
    timer.measure_get("  its control chart", f"/v1/check-soils/{check_soil_id}/charts")
    client.delete(f"/v1/check-soils/{check_soil_id}")


def measure_python_api(directory: Path) -> None:
    """Time the Python API. `directory` must contain the `scans` subdirectory that `measure_cli` writes."""
    spectra, lab_values = make_synthetic_site(2000)
    spectra_frame = pandas.DataFrame(spectra, columns=WAVELENGTHS_NM)
    lab_frame = pandas.DataFrame(lab_values)
    calibration_path = directory / "site.cal"

    def calibrate_and_save(sample_count: int) -> None:
        loamlight.calibrate(spectra_frame, lab_frame[:sample_count]).save(calibration_path)

    print_timing("Python, an array of 1", lambda: loamlight.predict(spectra[0]), 50)
    print_timing("Python, a DataFrame of 1000, to pandas", lambda: loamlight.predict(spectra_frame[:1000]).to_pandas())
    print_timing("Python, 300 ASD files", lambda: loamlight.predict(directory / "scans"))
    for sample_count in (25, 2000):
        print_timing(f"Python, calibrate on {sample_count} and save", partial(calibrate_and_save, sample_count))
        print_timing("  load it and predict 1", lambda: loamlight.predict(spectra[0], calibration=calibration_path))


def measure_web_page(base_url: str, batch_id: str) -> None:
    """Time the web page in Chromium, up to the first paint after each action."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def wait_for_paint(selector: str) -> None:
            page.wait_for_selector(selector, state="attached")
            page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")

        def open_route(route: str, selector: str) -> None:
            # Changing only the URL fragment would not reload the page.
            page.goto("about:blank")
            page.goto(f"{base_url}#{route}")
            wait_for_paint(selector)

        def sort_results() -> None:
            page.dispatch_event(".results th:nth-child(4) button", "click")
            wait_for_paint("tbody tr")

        print_timing("The page opens", lambda: open_route("/", "input[type=file]"))
        print_timing("  shows 5000 results, with plots", lambda: open_route(f"/batch/{batch_id}", "path.spectrum"))
        print_timing("  sorts them", sort_results)


def measure_history_queries(timer: RequestTimer, database_url: str) -> None:
    """Time operations on a batch of 5000 results, then queries after adding a million more results."""
    batch = timer.measure_upload("5000 ASD files", make_asd_files(5000))
    batch_path = f"/v1/batches/{batch['batch_id']}"
    for export_format in ("csv", "xlsx"):
        timer.measure_get(f"Export 5000 results, {export_format}", f"{batch_path}/export?format={export_format}")
    timer.measure_get("Report on 5000 results", f"{batch_path}/report", 1)
    measure_web_page(str(timer.client.base_url), batch["batch_id"])
    timer.measure_get("Suggest 25 of 5000", f"{batch_path}/suggestions", 1)
    timer.measure_post("Predict 5000 again", f"{batch_path}/answers", b"{}", 1)

    insert_filler_results(database_url, FILLER_RESULT_COUNT)
    print("With a million more results in 200,000 more batches:")
    timer.measure_get("  read a batch of 5000", batch_path)
    timer.measure_get("  a page of batches", "/v1/batches")
    timer.measure_get("  a sample's results", "/v1/results?sample_id=s00042")
    timer.measure_get("  1000 results since a cursor", "/v1/results")
    timer.measure_get("  a search with no matches", "/v1/batches?search=nothing")
    timer.measure_get("  filter by an unused model", "/v1/batches?model=nothing")
    timer.measure_get("  a spectrum", f"/v1/results/{batch['results'][7]['result_id']}/spectrum")
    timer.measure_post("  predict 1", "/v1/predict", build_json_body(make_synthetic_site(1)[0]), 50)


def insert_filler_results(database_url: str, result_count: int) -> None:
    """Insert results without predictions or scans, which gives full-size indexes with little disk space."""
    series_template = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {}) "
    batch_size = FILLER_RESULTS_PER_BATCH
    batches_sql = series_template.format(result_count // batch_size) + (
        "INSERT INTO batches SELECT '0b' || i, CURRENT_TIMESTAMP, 'Filler', "
        f"'default', 'v', NULL, '{{}}', TRUE, 0, 0, {batch_size}, 0, NULL, NULL, NULL FROM n"
    )
    results_sql = series_template.format(result_count) + (
        "INSERT INTO results (id, batch_id, position, name, sample_key, status, messages) "
        f"SELECT '0r' || i, '0b' || (i / {batch_size}), i % {batch_size}, 'f' || i, 'f' || i, 'rejected', '[]' FROM n"
    )
    with closing(Database(database_url)) as database, database.begin_transaction() as connection:
        for statement in (batches_sql, results_sql, "ANALYZE"):
            connection.execute(text(statement))


def measure_cli(directory: Path, database_url: str) -> None:
    """Write 300 ASD files to the `scans` subdirectory of `directory`, and time the command line on them."""

    def run_command(*arguments: str) -> None:
        subprocess.run(
            [LOAMLIGHT_EXECUTABLE, *arguments],
            cwd=directory,
            env=build_environment(database_url=database_url),
            check=True,
            capture_output=True,
        )

    scans_directory = directory / "scans"
    scans_directory.mkdir()
    for file_name, content in make_asd_files(300).items():
        (scans_directory / file_name).write_bytes(content)
    print_timing("loamlight --help", lambda: run_command("--help"))
    print_timing("loamlight predict, 1 file", lambda: run_command("predict", "scans/s00000.asd"))
    print_timing("loamlight predict, 300 files to Excel", lambda: run_command("predict", "scans", "-o", "a.xlsx"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="use a temporary Postgres server instead of SQLite")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if arguments.postgres:
            postgres = stack.enter_context(closing(PostgresServer(find_postgres_bin_directory())))
            database_url = postgres.create_database()
        else:
            database_url = f"sqlite:///{directory / 'log.db'}"
        server = stack.enter_context(run_server(database_url))
        timer = RequestTimer(stack.enter_context(httpx2.Client(base_url=server.url, timeout=600)))
        measure_predictions(timer)
        measure_file_uploads(timer)
        measure_calibrations(timer)
        measure_lab_sheets(timer)
        measure_lab_workflow(timer)
        measure_cli(directory, database_url)
        measure_python_api(directory)
        measure_history_queries(timer, database_url)


if __name__ == "__main__":
    main()
