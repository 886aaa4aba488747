"""Train/test splits of a loaded library, and the grouping of replicate scans."""

import numpy as np
import pytest

from tests.support.training import FAST_RECIPE, LIBRARY_LAB_VALUES, LIBRARY_SPECTRA, make_library

ROW_INDICES = np.arange(200)
# Two consecutive rows are replicate scans of one soil.
SOIL_INDICES = ROW_INDICES // 2
REPLICATE_INDICES = ROW_INDICES % 2


@pytest.fixture(scope="module")
def grouped_library(tmp_path_factory):
    """A library of 50 groups of 4 rows, whose label is the row index."""
    return make_library(tmp_path_factory.mktemp("grouped"), oc=ROW_INDICES, group=ROW_INDICES // 4)


def test_split_column_selects_test_rows_case_insensitively(tmp_path):
    library = make_library(tmp_path, oc=ROW_INDICES, split=["train"] * 150 + ["TEST"] * 50)
    assert library.test.labels[:, 0].tolist() == list(range(150, 200))


def test_default_split_holds_out_one_fifth_of_ungrouped_rows(tmp_path):
    assert len(make_library(tmp_path, oc=ROW_INDICES).test) == 40


def test_default_split_holds_out_one_fifth_of_grouped_rows(grouped_library):
    assert len(grouped_library.test) == 40


def test_default_split_divides_no_group(grouped_library):
    train_groups = set(grouped_library.train.labels[:, 0] // 4)
    test_groups = set(grouped_library.test.labels[:, 0] // 4)
    assert train_groups & test_groups == set()


def test_gradient_split_holds_out_second_of_every_four_sorted_labels(tmp_path):
    recipe = FAST_RECIPE.model_copy(update={"split": "gradient"})
    library = make_library(tmp_path, recipe, oc=np.random.default_rng(0).permutation(200))
    assert sorted(library.test.labels[:, 0]) == list(range(1, 200, 4))


def test_two_to_one_split_holds_out_one_third_of_rows(tmp_path):
    recipe = FAST_RECIPE.model_copy(update={"split": "2:1"})
    library = make_library(tmp_path, recipe, oc=LIBRARY_LAB_VALUES["oc"])

    assert len(library.train) == 134
    assert len(library.test) == 66


@pytest.mark.parametrize(
    ("spectra", "id_columns"),
    [
        pytest.param(LIBRARY_SPECTRA, {"Sample ID": SOIL_INDICES}, id="same-sample-id"),
        pytest.param(LIBRARY_SPECTRA, {"Core no": SOIL_INDICES}, id="same-core-number"),
        pytest.param(
            LIBRARY_SPECTRA[SOIL_INDICES] * (1 + 0.01 * REPLICATE_INDICES[:, None]), {}, id="near-duplicates-without-id"
        ),
    ],
)
def test_default_split_does_not_separate_replicate_scans(tmp_path, spectra, id_columns):
    # The replicates' labels differ by 0.1, because equal labels alone would put them in one group.
    library = make_library(tmp_path, spectra=spectra, oc=SOIL_INDICES + REPLICATE_INDICES / 10, **id_columns)
    train_soils = set(library.train.labels[:, 0].round())
    test_soils = set(library.test.labels[:, 0].round())

    assert len(library.test) >= 30
    assert train_soils & test_soils == set()
