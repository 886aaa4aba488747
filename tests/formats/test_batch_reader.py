"""Reading the files of one upload: zips, system files, duplicate names and size limits."""

import io
import zipfile

import pytest

from loamlight.formats.synthetic import build_asd_file, build_zip_archive
from tests.support.api_requests import get_error_detail, get_message_codes, post_files, upload_files
from tests.support.files import ROW_MAJOR_TABLE, TABLE_SAMPLE_IDS, make_xlsx_file
from tests.support.synthetic_spectra import SOIL_ASD_FILE, SOIL_SPECTRUM


def build_zip_of_zeros(member_name, size_bytes):
    """Use the default compression level, because `build_zip_archive` does not reach a ratio of 500."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member_name, bytes(size_bytes))
    return buffer.getvalue()


@pytest.fixture(scope="module")
def zip_results(shared_client):
    members = {
        "__MACOSX/day/._s2.asd": b"x",
        "day/Thumbs.db": b"x",
        "day/.DS_Store": b"x",
        "day/": b"",
        "day/s10.asd": SOIL_ASD_FILE,
        "day/s2.asd": SOIL_ASD_FILE,
        "t.xlsx": make_xlsx_file(ROW_MAJOR_TABLE),
        "z.zip": build_zip_archive({"deep.000": SOIL_ASD_FILE}),
    }
    return upload_files(shared_client, {"all.zip": build_zip_archive(members)})["results"]


def test_reads_zip_in_natural_order_without_system_files(zip_results):
    assert [result["id"] for result in zip_results] == ["day/s2.asd", "day/s10.asd", *TABLE_SAMPLE_IDS, "deep.000"]


def test_predicts_every_scan_in_zip(zip_results):
    assert [bool(result["predictions"]) for result in zip_results] == [True] * 6


def test_rejects_only_unreadable_zips_and_members(shared_client):
    valid_zip = build_zip_archive({"a.asd": SOIL_ASD_FILE, "b.asd": SOIL_ASD_FILE})
    files = {
        "truncated.zip": valid_zip[:500],
        # Bytes 99 and 100 are in the compressed data of a.asd.
        "corrupt_member.zip": valid_zip[:99] + b"xx" + valid_zip[101:],
        "empty.zip": build_zip_archive({}),
    }

    results = upload_files(shared_client, files)["results"]

    assert [result["id"] for result in results] == ["truncated.zip", "a.asd", "b.asd", "empty.zip"]
    rejected_ids = [result["id"] for result in results if result["status"] == "rejected"]
    assert rejected_ids == ["truncated.zip", "a.asd", "empty.zip"]


def test_rejects_upload_of_only_system_files(shared_client):
    response = post_files(shared_client, {"Thumbs.db": b"x"})
    assert "nothing to read" in get_error_detail(response)


@pytest.fixture(scope="module")
def duplicate_name_results(shared_client):
    return upload_files(shared_client, [("a.asd", SOIL_ASD_FILE), ("a.asd", SOIL_ASD_FILE)])["results"]


def test_predicts_both_files_with_duplicate_name(duplicate_name_results):
    first_result, second_result = duplicate_name_results
    assert first_result["predictions"]
    assert second_result["predictions"] == first_result["predictions"]


def test_warns_of_duplicate_name_only_on_second_file(duplicate_name_results):
    first_result, second_result = duplicate_name_results
    assert "duplicate_name" not in get_message_codes(first_result)
    assert "duplicate_name" in get_message_codes(second_result)


def test_predicts_3500_files_in_upload_order(client):
    file_names = [f"s{index}.000" for index in range(3500)]
    # Version 1 files are the smallest.
    files = dict.fromkeys(file_names, build_asd_file(SOIL_SPECTRUM, version=b"ASD"))

    results = upload_files(client, files, model="rese-ap")["results"]

    assert [result["id"] for result in results if result["predictions"]] == file_names


def test_rejects_zip_with_uncompressed_size_over_max_upload_bytes(client_factory):
    client = client_factory(max_upload_bytes=1_000_000)
    response = post_files(client, {"bomb.zip": build_zip_of_zeros("a.asd", 5_000_000)})
    assert "LOAMLIGHT_MAX_UPLOAD_BYTES" in get_error_detail(response, 413)


def test_rejects_zip_over_max_compression_ratio(shared_client):
    response = post_files(shared_client, {"bomb.zip": build_zip_of_zeros("a.csv", 60_000_000)})
    assert "500 times its size" in get_error_detail(response, 413)


def test_does_not_extract_zip_members_to_their_paths(shared_client, tmp_path):
    target_path = tmp_path / "escaped.asd"
    members = {f"../../../../../..{target_path}": b"x", str(target_path): b"x"}

    results = upload_files(shared_client, {"a.zip": build_zip_archive(members)})["results"]

    assert len(results) == 2
    assert not target_path.exists()
