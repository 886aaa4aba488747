"""`loamlight.predict`: parity with the HTTP API, and independence from the server's dependencies."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas
import pytest

import loamlight
from loamlight.formats.synthetic import build_asd_file
from tests.support.api_requests import get_message_codes, predict_via_api, upload_files
from tests.support.calibration_requests import SITE_SPECTRA
from tests.support.servers import build_environment
from tests.support.synthetic_spectra import SOIL_ASD_FILE, WAVELENGTHS_NM, WHITE_REFERENCE_ASD_FILE

SPECTRA = pandas.DataFrame(SITE_SPECTRA[:5], pandas.Index(["007", "b", "c", "d", "e"], name="soil"), WAVELENGTHS_NM)
# 150 samples with two replicate scans each, a truncated file and a white reference.
SCAN_FILES = {
    f"s{index // 2:03}_{index:05}.asd": build_asd_file(SITE_SPECTRA[index // 2 % 100]) for index in range(300)
} | {"u.asd": SOIL_ASD_FILE[:99], "white.asd": WHITE_REFERENCE_ASD_FILE}
EXAMPLE_SCRIPT = """
import json, pathlib, sys, loamlight
from loamlight.cli.main import main
main(["examples"])
calibration = loamlight.calibrate("examples/scans", "examples/synthetic_lab.csv", group_by="name")
results = loamlight.predict("examples/scans", calibration=calibration)
pathlib.Path("summary.json").write_text(json.dumps({"result_count": len(results), "module_names": list(sys.modules)}))
"""


def drop_identifying_fields(results):
    return [
        {key: value for key, value in result.items() if key not in ("result_id", "id", "metadata")}
        for result in results
    ]


@pytest.fixture(scope="module")
def http_batch(shared_client):
    return predict_via_api(shared_client, *SITE_SPECTRA[:5], model="rese-ap")


@pytest.fixture(scope="module")
def http_upload_results(shared_client):
    return upload_files(shared_client, SCAN_FILES, group_by="name")["results"]


@pytest.fixture(scope="module")
def scan_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scans")
    for name, content in SCAN_FILES.items():
        (directory / name).write_bytes(content)
    return directory


@pytest.fixture(scope="module")
def script_run(tmp_path_factory):
    """The outcome of `EXAMPLE_SCRIPT` in a new interpreter, because this one has imported the server."""
    directory = tmp_path_factory.mktemp("script")
    database_path = directory / "log.db"
    environment = build_environment(database_url=f"sqlite:///{database_path}")
    subprocess.run([sys.executable, "-c", EXAMPLE_SCRIPT], cwd=directory, env=environment, check=True)
    return SimpleNamespace(database_path=database_path, **json.loads((directory / "summary.json").read_text()))


@pytest.mark.parametrize(
    ("spectra", "options"),
    [
        pytest.param(SPECTRA, {}, id="DataFrame"),
        pytest.param(SPECTRA.rename(columns="X{:g}".format).assign(depth=20), {}, id="prefixed headers and metadata"),
        pytest.param(SPECTRA.iloc[:, ::-1].astype(str), {}, id="descending text columns"),
        pytest.param(SPECTRA.convert_dtypes(), {}, id="nullable dtypes"),
        pytest.param(SPECTRA.set_axis(range(2151), axis=1), {}, id="default column labels"),
        pytest.param(SITE_SPECTRA[:5], {}, id="array"),
        pytest.param(SITE_SPECTRA[:5].tolist(), {}, id="nested list"),
        pytest.param(SITE_SPECTRA[:5, ::-1], {"wavelengths": WAVELENGTHS_NM[::-1] / 1000}, id="descending micrometres"),
    ],
)
def test_in_memory_spectra_match_http_api(http_batch, spectra, options):
    results = loamlight.predict(spectra, "rese-ap", **options)
    assert drop_identifying_fields(results) == drop_identifying_fields(http_batch["results"])
    assert results.model == http_batch["model"]
    assert results.methods == http_batch["methods"]


@pytest.mark.parametrize(
    "build_paths",
    [
        pytest.param(lambda directory: directory, id="directory"),
        pytest.param(lambda directory: str(directory / "*.asd"), id="glob pattern"),
        pytest.param(lambda directory: iter(sorted(directory.iterdir())), id="iterator of paths"),
    ],
)
def test_grouped_files_match_http_upload(http_upload_results, scan_directory, build_paths):
    results = loamlight.predict(build_paths(scan_directory), group_by="name")
    assert drop_identifying_fields(results) == drop_identifying_fields(http_upload_results)
    assert results.to_pandas().index.tolist() == [result["id"] for result in http_upload_results]


def test_failed_white_reference_flags_soil_result():
    degraded_white_reference = np.full(len(WAVELENGTHS_NM), 0.88)
    soil_result, _ = loamlight.predict([SITE_SPECTRA[0], degraded_white_reference])
    assert get_message_codes(soil_result)[0] == "check_failed"


def test_predicts_every_example_scan(script_run):
    assert script_run.result_count == 123


@pytest.mark.parametrize("module_name", ["fastapi", "sqlalchemy", "torch", "pandas"])
def test_does_not_import_heavy_dependency(script_run, module_name):
    assert module_name not in script_run.module_names


def test_does_not_create_database(script_run):
    assert not script_run.database_path.exists()
