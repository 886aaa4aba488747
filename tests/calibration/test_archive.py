"""The calibration archive format: round trips between Python and the service, and corrupt archives."""

import io
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loamlight
from loamlight import LoamlightError
from loamlight.calibration.archive import ARCHIVE_FORMAT_VERSION, deserialize_calibration
from loamlight.core.limits import NO_LIMITS
from loamlight.formats.synthetic import build_zip_archive
from tests.support.api_requests import assert_ok_json, get_error_detail, predict_via_api
from tests.support.calibration_requests import SITE_LAB_VALUES, SITE_SPECTRA, create_site_calibration
from tests.support.environment import REPOSITORY_ROOT
from tests.support.synthetic_spectra import SINGLE_SPECTRUM_BODY, SOIL_SPECTRUM


def post_archive(client, content):
    return client.post("/v1/calibrations/import", files={"file": content})


def get_predictions(results):
    return [result["predictions"] for result in results]


def transform_member(path, member_name, transform):
    """Return the bytes of the archive at `path`, with `transform` applied to the content of `member_name`."""
    file = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, transform(content) if name == member_name else content)
    return file.getvalue()


def replace_json_bytes(path, old, new):
    return transform_member(path, "calibration.json", lambda content: content.replace(old, new, 1))


def transform_parameter(path, array_name, transform):
    def rewrite_npz(content):
        arrays = dict(np.load(io.BytesIO(content)))
        arrays[array_name] = transform(arrays[array_name])
        file = io.BytesIO()
        np.savez(file, **arrays)
        return file.getvalue()

    return transform_member(path, "parameters.npz", rewrite_npz)


@pytest.fixture(scope="module")
def archive_path(tmp_path_factory):
    """An archive saved by Python, with percent spectra, a splice, negative lab values and a non-ASCII name."""
    path = tmp_path_factory.mktemp("archive") / "site.cal"
    lab = pandas.DataFrame(SITE_LAB_VALUES)[:12].assign(balance=SITE_LAB_VALUES["iron"][:12] - 50)
    loamlight.calibrate(100 * SITE_SPECTRA[:12], lab, name="Öst", splices_nm=[1000]).save(path)
    return path


@pytest.fixture(scope="module")
def imported_calibration(shared_client_per_database, archive_path):
    return assert_ok_json(post_archive(shared_client_per_database, archive_path.read_bytes()))


@pytest.fixture(scope="module")
def service_export(shared_client_factory, tmp_path_factory):
    """A calibration that the service created, and its exported archive as loaded by Python."""
    client = shared_client_factory()
    calibration = create_site_calibration(client)
    path = tmp_path_factory.mktemp("export") / "site.cal"
    path.write_bytes(client.get(f"/v1/calibrations/{calibration['id']}/export").content)
    return SimpleNamespace(
        client=client, http_calibration=calibration, loaded_calibration=loamlight.load_calibration(path)
    )


@pytest.fixture(scope="module")
def empty_service_client(shared_client_factory):
    return shared_client_factory()


def test_import_stores_calibration_under_archive_id(shared_client_per_database, archive_path, imported_calibration):
    response = shared_client_per_database.get(f"/v1/calibrations/{loamlight.load_calibration(archive_path).id}")
    assert assert_ok_json(response) == imported_calibration


def test_import_is_idempotent(shared_client_per_database, archive_path, imported_calibration):
    response = post_archive(shared_client_per_database, archive_path.read_bytes())
    assert assert_ok_json(response) == imported_calibration


def test_imported_calibration_predicts_same_as_python(shared_client_per_database, archive_path, imported_calibration):
    batch = predict_via_api(shared_client_per_database, *SITE_SPECTRA[50:60], calibration=imported_calibration["id"])
    expected = get_predictions(loamlight.predict(SITE_SPECTRA[50:60], calibration=archive_path))
    assert get_predictions(batch["results"]) == expected


def test_export_returns_imported_bytes(shared_client_per_database, archive_path, imported_calibration):
    response = shared_client_per_database.get(f"/v1/calibrations/{imported_calibration['id']}/export")
    assert response.content == archive_path.read_bytes()


def test_refit_of_imported_calibration_reproduces_report(
    shared_client_per_database, archive_path, imported_calibration
):
    response = shared_client_per_database.post(f"/v1/calibrations/{imported_calibration['id']}/refit", json={})
    expected = loamlight.load_calibration(archive_path).report["properties"]
    assert assert_ok_json(response)["report"]["properties"] == expected


@pytest.mark.usefixtures("imported_calibration")
def test_import_rejects_different_archive_with_existing_id(shared_client_per_database, archive_path):
    response = post_archive(shared_client_per_database, replace_json_bytes(archive_path, b"lowers", b"raises"))
    assert "another calibration with the id" in get_error_detail(response, 409)


def test_exported_calibration_predicts_same_as_service(service_export):
    batch = predict_via_api(service_export.client, SOIL_SPECTRUM, calibration=service_export.http_calibration["id"])
    results = loamlight.predict(SOIL_SPECTRUM, calibration=service_export.loaded_calibration)
    assert get_predictions(results) == get_predictions(batch["results"])


def test_refit_of_exported_calibration_reproduces_report(service_export):
    expected = service_export.http_calibration["report"]["properties"]
    assert service_export.loaded_calibration.refit().report["properties"] == expected


@pytest.mark.parametrize("format_version", range(1, ARCHIVE_FORMAT_VERSION + 1))
def test_loads_and_refits_each_format_version(format_version):
    calibration = loamlight.load_calibration(REPOSITORY_ROOT / "tests" / "stored" / f"format-{format_version}.cal")
    assert calibration.samples == 8
    assert calibration.refit().samples == 8


@pytest.mark.parametrize(
    ("build_content", "expected_message"),
    [
        pytest.param(lambda path: b"Sample,SOC %", "not a zip file", id="CSV file"),
        pytest.param(lambda path: path.read_bytes()[:-200], "not a zip file", id="truncated"),
        pytest.param(
            lambda path: path.read_bytes().replace(b"calibrated", b"calibratee"), "Bad CRC", id="bad checksum"
        ),
        pytest.param(
            lambda path: build_zip_archive({"calibration.json": bytes(10**7)}), "compressed", id="compressed member"
        ),
        pytest.param(
            lambda path: replace_json_bytes(path, b'"format_version":2', b'"format_version":99'),
            "Upgrade Loamlight",
            id="newer format version",
        ),
        pytest.param(lambda path: replace_json_bytes(path, b'"id":"', b'"id":"../'), "its id", id="invalid id"),
        pytest.param(lambda path: replace_json_bytes(path, b'"name":"', b'"name":"\\u0000'), "NUL", id="NUL in name"),
        pytest.param(lambda path: replace_json_bytes(path, b'"grid":0', b'"grid":7'), "damaged", id="unknown grid"),
        pytest.param(
            lambda path: replace_json_bytes(path, b"[[350.0,", b"[["),
            "do not fit its wavelengths",
            id="missing wavelength",
        ),
        pytest.param(
            lambda path: replace_json_bytes(path, b'"lab":{"oc":', b'"lab":{"oc":-'),
            "outside 0 to 650",
            id="lab value out of range",
        ),
        pytest.param(
            lambda path: replace_json_bytes(path, b'"verdict":"calibrated"', b'"verdict":"not_offered"'),
            "do not fit its report",
            id="report inconsistent with parameters",
        ),
        pytest.param(
            lambda path: transform_parameter(path, "level", lambda level: level * np.nan),
            "do not fit its report",
            id="NaN parameters",
        ),
        pytest.param(
            lambda path: transform_parameter(path, "level", lambda level: level.astype(object)),
            "allow_pickle",
            id="pickled parameters",
        ),
    ],
)
def test_import_rejects_invalid_archive_without_storing_it(
    empty_service_client, archive_path, build_content, expected_message
):
    response = post_archive(empty_service_client, build_content(archive_path))
    assert expected_message in get_error_detail(response)
    assert assert_ok_json(empty_service_client.get("/v1/calibrations"))["calibrations"] == []


def test_predict_rejects_parameters_incompatible_with_model(client, archive_path):
    # Widen the first feature block by one column.
    content = transform_parameter(archive_path, "ends", lambda block_ends: block_ends + np.eye(7, dtype=int)[0])
    calibration_id = assert_ok_json(post_archive(client, content))["id"]
    response = client.post("/v1/predict", json=SINGLE_SPECTRUM_BODY | {"model": None, "calibration": calibration_id})
    assert "do not fit default@" in get_error_detail(response, 409)


@given(relative_offset=st.floats(0, 1), replacement=st.binary(min_size=1, max_size=3))
def test_mutated_json_deserializes_or_raises_loamlight_error(archive_path, relative_offset, replacement):
    def overwrite_bytes(content):
        offset = int(relative_offset * len(content))
        return content[:offset] + replacement + content[offset + len(replacement) :]

    try:
        record = deserialize_calibration(transform_member(archive_path, "calibration.json", overwrite_bytes), NO_LIMITS)
    except LoamlightError as error:
        assert "calibration" in str(error)
    else:
        assert len(record.samples) == 12
