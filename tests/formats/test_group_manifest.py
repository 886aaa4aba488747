"""Grouping replicate scans with a `groups` file."""

import pytest

from tests.support.api_requests import get_error_detail, get_message_codes, post_files, upload_files
from tests.support.synthetic_spectra import SOIL_ASD_FILE

# Each manifest assigns scans 1 and 2 to sample 007, and scans 3 and 4 to sample B.
MANIFESTS = {
    "first and last columns": b"Sample;First;Last\n007;1;2\nB;3;4\n",
    "scan numbers": b"Scans,Sample ID\n1-2,007\n3,B\n4,B\n",
    "file names": b"file,sample\ns00001.asd,007\nS00002,007\n3-4,B",
}


@pytest.fixture(scope="module", params=MANIFESTS)
def results(request, shared_client):
    """The results of an upload that lacks the listed scan 4 and has the unlisted scan 9."""
    files = {f"s{scan_number:05}.asd": SOIL_ASD_FILE for scan_number in (1, 2, 3, 9)}
    return upload_files(shared_client, files, groups=MANIFESTS[request.param])["results"]


def test_groups_scans_by_listed_sample(results):
    first_result, second_result, _ = results
    assert first_result["id"] == "007"
    assert len(first_result["repeats"]["scans"]) == 2
    assert second_result["id"] == "B"


def test_reports_listed_scan_missing_from_upload(results):
    missing_scan = results[1]["repeats"]["scans"][1]
    assert "no such file was given" in missing_scan["left_out"]["text"]


def test_warns_of_unlisted_scan(results):
    assert "not_listed" in get_message_codes(results[2])


def test_rejects_scan_number_that_matches_two_files(shared_client):
    files = {"a1.asd": SOIL_ASD_FILE, "b1.asd": SOIL_ASD_FILE}
    response = post_files(shared_client, files, groups=b"sample,scan\nA,1")
    assert "fits both" in get_error_detail(response)


def test_rejects_scan_assigned_to_two_samples(shared_client):
    response = post_files(shared_client, {"a1.asd": SOIL_ASD_FILE}, groups=b"sample,scan\nA,1\nB,1")
    assert "Row 3" in get_error_detail(response)
