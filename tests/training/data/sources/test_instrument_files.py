"""The reader that joins a directory of instrument files with a lab sheet."""

import pytest

from loamlight.core.errors import LoamlightError
from loamlight.formats.synthetic import build_asd_file
from loamlight_training.data.dataset import load_libraries
from loamlight_training.data.sources import read_source
from loamlight_training.recipes.recipe import load_recipe
from tests.support.synthetic_spectra import WHITE_REFERENCE_ASD_FILE, make_synthetic_site

SAMPLE_COUNT = 48
# The scans are of samples 0 to 47, and the lab sheet has samples 1 to 48.
MATCHED_SAMPLE_NUMBERS = range(1, SAMPLE_COUNT)


@pytest.fixture(scope="module")
def scan_directory(tmp_path_factory):
    """Two replicate scans per sample, a white reference scan and `lab.csv`."""
    directory = tmp_path_factory.mktemp("scans")
    (directory / "panel.asd").write_bytes(WHITE_REFERENCE_ASD_FILE)
    for sample_number, spectrum in enumerate(make_synthetic_site(SAMPLE_COUNT)[0]):
        for replicate_index in range(2):
            (directory / f"{sample_number:03}_{replicate_index:05}.asd").write_bytes(build_asd_file(spectrum))
    lab_rows = [f"{sample_number};{sample_number},5" for sample_number in range(1, SAMPLE_COUNT + 1)]
    (directory / "lab.csv").write_text("\n".join(["Lab report", "Sample;SOC %", *lab_rows]))
    return directory


@pytest.fixture(scope="module")
def source(scan_directory):
    return read_source(scan_directory, scan_directory / "lab.csv", group_by="name")


@pytest.fixture(scope="module")
def library(source):
    (library,) = load_libraries(source, load_recipe("comparison"))
    return library


def test_suggests_group_by_option_if_no_id_matches(scan_directory):
    with pytest.raises(LoamlightError, match="add --group-by name"):
        read_source(scan_directory, scan_directory / "lab.csv")


def test_each_replicate_scan_gets_lab_value_of_its_sample(library):
    expected = [10 * sample_number + 5 for sample_number in MATCHED_SAMPLE_NUMBERS for _ in range(2)]
    assert sorted([*library.train.labels[:, 0], *library.test.labels[:, 0]]) == expected


def test_replicate_scans_have_same_sample_id(source):
    expected = [f"{sample_number:03}" for sample_number in MATCHED_SAMPLE_NUMBERS for _ in range(2)]
    assert source.get_column("sample_id") == expected


def test_split_does_not_separate_replicate_scans(library):
    assert len(library.test) > 0
    # Each sample has a distinct label.
    assert set(library.train.labels[:, 0]) & set(library.test.labels[:, 0]) == set()
