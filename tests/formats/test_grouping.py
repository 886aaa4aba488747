"""Grouping replicate scans into samples with `group_by`."""

import numpy as np
import pytest

from loamlight.formats.synthetic import build_asd_file
from tests.support.api_requests import assert_ok_json, get_error_detail, get_message_codes, post_files, upload_files
from tests.support.synthetic_spectra import SOIL_ASD_FILE, SOIL_SPECTRUM, WHITE_REFERENCE_ASD_FILE


def make_soil_files(*file_names):
    return dict.fromkeys(file_names, SOIL_ASD_FILE)


def preview_groups(client, files, **fields):
    return upload_files(client, files, path="/v1/batches/preview", **fields)["groups"]


def count_scans_per_group(groups):
    """Return `(sample_id, scan_count)` pairs in the order of `groups`."""
    return [(group["sample_id"], len(group["scans"])) for group in groups]


def test_does_not_group_by_default(shared_client):
    groups = preview_groups(shared_client, make_soil_files("A12_00000.asd", "A12_00001.asd"))
    assert count_scans_per_group(groups) == [("A12_00000", 1), ("A12_00001", 1)]


def test_groups_by_name_without_replicate_counter(shared_client):
    files = make_soil_files(
        "A12_00000.asd",
        "K000100001.asd",
        "A12_00001.asd",
        "K000100002.asd",
        "K000200000.asd",
        "B7.000",
        "B7.001",
        "C1.asd",
        "C2.asd",
    )

    groups = preview_groups(shared_client, files, group_by="name")

    assert count_scans_per_group(groups) == [("A12", 2), ("K0001", 2), ("K0002", 1), ("B7", 2), ("C1", 1), ("C2", 1)]


@pytest.mark.parametrize(
    ("group_by", "expected"),
    [("name", [("north/s", 2), ("south/s", 1)]), ("folder", [("north", 2), ("south", 1)])],
    ids=["name", "folder"],
)
def test_does_not_group_across_directories(shared_client, group_by, expected):
    files = make_soil_files("north/s_1.asd", "north/s_2.asd", "south/s_1.asd")
    assert count_scans_per_group(preview_groups(shared_client, files, group_by=group_by)) == expected


def test_rejects_unknown_group_by(shared_client):
    response = post_files(shared_client, make_soil_files("a"), group_by="guess")
    assert "every:N" in get_error_detail(response)


def test_every_n_counts_in_natural_order_without_white_references(shared_client):
    files = make_soil_files("s10.asd", "s7.asd", "s8.asd", "s9.asd", "s11.asd") | {"s8.asd": WHITE_REFERENCE_ASD_FILE}
    groups = preview_groups(shared_client, files, group_by="every:2")
    assert count_scans_per_group(groups) == [("s10", 2), ("s7", 2), ("s8", 1)]


def test_every_n_rejects_indivisible_scan_count(shared_client):
    response = post_files(shared_client, make_soil_files("s0.asd", "s1.asd", "s2.asd", "s3.asd"), group_by="every:3")
    assert "4 scans, white references aside, do not divide into groups of 3" in get_error_detail(response)


class TestEveryNWithUnreadableFiles:
    @pytest.fixture(scope="class")
    @classmethod
    def groups(cls, shared_client):
        files = make_soil_files("s1.asd", "s3.asd", "s4.asd", "s5.asd", "s6.asd") | {
            "s2.asd": b"",
            "notes.txt": b"Rain at noon",
            "photo 1.jpg": b"\xff\xd8\xff\x81\x8d",
            "lab.csv": b"Sample,SOC %\ns1,2",
        }
        return preview_groups(shared_client, files, group_by="every:3")

    def test_counts_unreadable_scan(self, groups):
        assert [sorted(group["scans"]) for group in groups if not group["rejected"]] == [
            ["s1.asd", "s2.asd", "s3.asd"],
            ["s4.asd", "s5.asd", "s6.asd"],
        ]

    def test_excludes_unreadable_scan_from_average(self, groups):
        assert [group["left_out"] for group in groups if not group["rejected"]] == [["s2.asd"], []]

    def test_rejects_non_scan_files_individually(self, groups):
        rejected_scans = [group["scans"] for group in groups if group["rejected"]]
        assert rejected_scans == [["notes.txt"], ["photo 1.jpg"], ["lab.csv"]]


class TestWhiteReferences:
    @pytest.fixture(scope="class")
    @classmethod
    def batch(cls, shared_client_per_database):
        files = {
            "A_1.asd": WHITE_REFERENCE_ASD_FILE,
            "A_2.asd": SOIL_ASD_FILE,
            "A_3.asd": SOIL_ASD_FILE,
            "A_4.asd": build_asd_file(np.full(2151, 0.97)),
        }
        return upload_files(shared_client_per_database, files, group_by="name")

    def test_are_not_grouped_with_soil_scans(self, batch):
        assert [result["id"] for result in batch["results"]] == ["A_1.asd", "A", "A_4.asd"]

    def test_have_white_reference_message(self, batch):
        assert get_message_codes(batch["results"][0]) == ["not_soil", "white_reference"]

    @pytest.mark.usefixtures("batch")
    def test_are_not_counted_as_rejected(self, shared_client_per_database):
        (batch_summary,) = assert_ok_json(shared_client_per_database.get("/v1/batches"))["batches"]
        assert batch_summary["counts"]["rejected"] == 0
        assert batch_summary["counts"]["white_reference"] == 2

    def test_drift_fails_quality_check(self, shared_client_per_database, batch):
        quality = assert_ok_json(shared_client_per_database.get(f"/v1/batches/{batch['batch_id']}/quality"))
        assert quality["drift"] == 0.03
        assert quality["passed"] is False


class TestGroupsWithoutAverage:
    @pytest.fixture(scope="class")
    @classmethod
    def results(cls, shared_client):
        files = {
            "A_1.asd": SOIL_ASD_FILE,
            "A_2.asd": build_asd_file(0.5 * SOIL_SPECTRUM),
            "B_1.asd": b"",
            "B_2.asd": SOIL_ASD_FILE[:999],
            "C_1.asd": SOIL_ASD_FILE,
        }
        return upload_files(shared_client, files, group_by="name")["results"]

    def test_rejects_inconsistent_replicates(self, results):
        result, _, _ = results
        assert result["status"] == "rejected"
        assert get_message_codes(result) == ["scans_disagree"]
        assert result["repeats"]["spread"] == pytest.approx(0.49, abs=0.03)

    def test_reports_error_of_each_unreadable_replicate(self, results):
        _, result, _ = results
        assert "empty" in result["messages"][0]["text"]
        assert "truncated" in result["messages"][1]["text"]

    def test_single_scan_gets_sample_id_of_its_group(self, results):
        _, _, result = results
        assert result["id"] == "C"


class TestSameNameInTwoDirectories:
    FILES = make_soil_files("fieldA/P1_00000.asd", "fieldA/P1_00001.asd", "fieldB/P1_00000.asd", "fieldB/P1_00001.asd")

    @pytest.fixture(scope="class")
    @classmethod
    def isolated_client(cls, shared_client_factory):
        return shared_client_factory()

    @pytest.fixture(scope="class")
    @classmethod
    def ungrouped_batch(cls, isolated_client):
        return upload_files(isolated_client, cls.FILES)

    @pytest.fixture(scope="class")
    @classmethod
    def grouped_batch(cls, isolated_client):
        return upload_files(isolated_client, cls.FILES, group_by="name")

    def test_sample_ids_include_directory(self, grouped_batch):
        assert [result["id"] for result in grouped_batch["results"]] == ["fieldA/P1", "fieldB/P1"]

    def test_regrouping_stored_batch_separates_directories(self, isolated_client, ungrouped_batch):
        path = f"/v1/batches/{ungrouped_batch['batch_id']}/answers/preview"
        preview = assert_ok_json(isolated_client.post(path, json={"group_by": "name"}))
        assert count_scans_per_group(preview["groups"]) == [("fieldA/P1", 2), ("fieldB/P1", 2)]

    @pytest.mark.usefixtures("ungrouped_batch", "grouped_batch")
    @pytest.mark.parametrize("sample_id", ["fieldA/P1", "fieldB/P1_00000.asd"])
    def test_sample_id_filter_excludes_other_directory(self, isolated_client, sample_id):
        results = assert_ok_json(isolated_client.get("/v1/results", params={"sample_id": sample_id}))["results"]
        assert [result["id"] for result in results] == [sample_id]
