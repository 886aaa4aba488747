"""The LUCAS 2009 and 2015 readers, on synthetic files in the published layouts."""

import numpy as np
import pytest

from loamlight.spectra.grid import FOSS_GRID
from loamlight_training.data.dataset import load_libraries
from loamlight_training.data.sources import read_source
from loamlight_training.recipes.recipe import load_recipe
from tests.support.synthetic_spectra import make_synthetic_site

POINT_COUNT = 48
WAVELENGTHS_NM = FOSS_GRID.wavelengths_nm
ABSORBANCE = -np.log10(make_synthetic_site(POINT_COUNT, wavelengths_nm=WAVELENGTHS_NM)[0])
RECIPE = load_recipe("comparison")


def write_csv(path, header, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))


def get_sorted_labels(library, property_name):
    labels = np.vstack([library.train.labels, library.test.labels])
    return np.sort(labels[:, list(library.properties).index(property_name)])


@pytest.fixture(scope="module")
def source_2009(tmp_path_factory):
    """LUCAS 2009, in which 3 points have no clay value and 8 have zero phosphorus."""
    id_header = ['"ID"', '"sample.ID"', '"POINT_ID"']
    band_header = [f'"spc.{wavelength_nm:g}"' for wavelength_nm in WAVELENGTHS_NM]
    lab_header = ["coarse", "clay", "pH.in.H2O", "OC", "P", "GPS_LAT"]
    rows = []
    for index, absorbance in enumerate(ABSORBANCE):
        clay = "NA" if index < 3 else index
        phosphorus = 0 if index < 8 else 2 + index
        lab_cells = [index, clay, 5 + index / 20, 10 + index, phosphorus, 50 + index]
        rows.append([index, index // 9, 1000 + index, *absorbance.round(5), *lab_cells])
    path = tmp_path_factory.mktemp("lucas_2009") / "LUCAS.SOIL_corr.csv"
    write_csv(path, [*id_header, *band_header, *lab_header], rows)
    return read_source(path)


@pytest.fixture(scope="module")
def library_2009(source_2009):
    (library,) = load_libraries(source_2009, RECIPE)
    return library


@pytest.fixture(scope="module")
def paper_libraries(source_2009):
    return load_libraries(source_2009, load_recipe("paper-rese-ap"), ["oc", "clay"])


@pytest.fixture(scope="module")
def source_2015(tmp_path_factory):
    """LUCAS 2015 for 2 countries, with 2 scans per point. Phosphorus is below the detection limit at 3 points."""
    directory = tmp_path_factory.mktemp("lucas_2015")
    lab_header = ["Point_ID", "Clay", "pH(CaCl2)", "OC", "P", "Elevation"]
    lab_rows = [
        [1000 + index, index, 5 + index / 20, 10 + index, "< LOD" if index < 3 else index, 200 + index]
        for index in range(POINT_COUNT)
    ]
    write_csv(directory / "LUCAS_Topsoil_2015_20200323.csv", lab_header, lab_rows)

    (directory / "spectra").mkdir()
    band_header = [f"{wavelength_nm:g}" for wavelength_nm in WAVELENGTHS_NM]
    spectra_header = ["source", "SampleID", "PointID", "NUTS_0", "SampleN", *band_header]
    for country, point_indices in {"AT": range(20), "BE": range(20, POINT_COUNT)}.items():
        spectra_rows = [
            ["S", index, 1000 + index, country, scan_number, *ABSORBANCE[index].round(4)]
            for index in point_indices
            for scan_number in (1, 2)
        ]
        write_csv(directory / "spectra" / f"spectra_ {country} .csv", spectra_header, spectra_rows)
    return read_source(directory)


@pytest.fixture(scope="module")
def library_2015(source_2015):
    (library,) = load_libraries(source_2015, RECIPE)
    return library


def test_2009_table_is_detected(source_2009):
    assert source_2009.provenance.name == "LUCAS 2009"


def test_2009_properties_exclude_other_columns(library_2009):
    assert list(library_2009.properties) == ["clay", "ph_h2o", "oc", "p"]


def test_2009_property_has_lucas_lab_method(library_2009):
    assert library_2009.properties["p"].method == "LUCAS: Olsen, ISO 11263"


def test_2009_detection_limit_is_smallest_positive_value(library_2009):
    assert library_2009.properties["p"].resolution == 10


def test_2009_zero_becomes_half_of_detection_limit(library_2009):
    assert get_sorted_labels(library_2009, "p")[:9].tolist() == [5] * 8 + [10]


def test_2009_absorbance_is_converted_to_reflectance(library_2009):
    assert 0.05 < library_2009.train.reflectance.mean() < 0.6


def test_paper_recipe_loads_one_library_per_property(paper_libraries):
    assert [list(library.properties) for library in paper_libraries] == [["oc"], ["clay"]]


def test_paper_recipe_drops_rows_without_label(paper_libraries):
    assert [len(library.train) + len(library.test) for library in paper_libraries] == [48, 45]


def test_paper_recipe_holds_out_one_third_of_rows(paper_libraries):
    # Near-duplicates form one group, which can change the test row count by 1.
    assert [len(library.test) for library in paper_libraries] == pytest.approx([16, 15], abs=1)


def test_paper_recipe_stratifies_split_by_label(paper_libraries):
    oc_library = paper_libraries[0]
    assert oc_library.test.labels.mean() == pytest.approx(oc_library.train.labels.mean(), abs=2.5)


def test_paper_recipe_uses_all_4200_bands(paper_libraries):
    assert paper_libraries[0].grid == FOSS_GRID


def test_2015_properties_exclude_other_columns(library_2015):
    assert list(library_2015.properties) == ["clay", "ph_cacl2", "oc", "p"]


def test_2015_censored_value_becomes_half_of_detection_limit(library_2015):
    assert get_sorted_labels(library_2015, "p")[:7].tolist() == [1.5] * 6 + [3]


def test_2015_loads_every_scan_of_every_country(library_2015):
    assert len(library_2015.train) + len(library_2015.test) == 2 * POINT_COUNT


def test_2015_scans_are_grouped_by_point_id(source_2015):
    assert source_2015.get_column("group") == [str(1000 + index // 2) for index in range(2 * POINT_COUNT)]


def test_2015_split_does_not_separate_scans_of_one_point(library_2015):
    # Each point has a distinct `oc` value.
    oc_index = list(library_2015.properties).index("oc")

    assert len(library_2015.test) > 0
    assert set(library_2015.train.labels[:, oc_index]) & set(library_2015.test.labels[:, oc_index]) == set()
