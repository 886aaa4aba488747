"""Download and conversion of both OSSL editions, on synthetic files in the published layouts."""

import gzip
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from loamlight.core.errors import LoamlightError
from loamlight_training.data.dataset import load_libraries
from loamlight_training.data.sources import ossl, read_source
from loamlight_training.recipes.recipe import load_recipe
from tests.support.synthetic_spectra import make_synthetic_site

# In both editions, two consecutive rows belong to one group.
GROUP_COUNT = 48
ROW_COUNT = 2 * GROUP_COUNT
RECIPE = load_recipe("comparison")


def write_gzipped_csv(path, header, rows):
    text = "\n".join(",".join(map(str, row)) for row in [header, *rows])
    path.write_bytes(gzip.compress(text.encode()))


def get_sorted_labels(library, property_name):
    labels = np.vstack([library.train.labels, library.test.labels])
    return np.sort(labels[:, list(library.properties).index(property_name)])


def write_visnir_edition(directory):
    """Write 24 LUCAS points with two surveys each, then 24 KSSL pedons with two layers each."""
    wavelengths_nm = np.arange(350, 2501, 2)
    spectra_rows, lab_rows, site_rows = [], [], []
    for index, spectrum in enumerate(make_synthetic_site(ROW_COUNT, wavelengths_nm=wavelengths_nm)[0].round(4)):
        group_index, index_in_group = divmod(index, 2)
        if index < ROW_COUNT // 2:
            dataset_code = ("LUCAS.SSL", "LUCAS.WOODWELL.SSL")[index_in_group]
            scan_id = f"{(2009, 2015)[index_in_group]}.{group_index}"
            pedon_id = "NA"
            band_cells = np.where(wavelengths_nm < 400, "NA", spectrum.astype(str))
        else:
            dataset_code = "KSSL.SSL"
            scan_id = f"{index}XS"
            pedon_id = f"pedon {group_index}"
            band_cells = spectrum
        key_cells = [dataset_code, f"uuid{index}"]
        # The first row's clay, silt and sand do not sum to 100%.
        texture_cells = (0, 0, 0) if index == 0 else (index % 30, 40, 60 - index % 30)
        spectra_rows.append([*key_cells, scan_id, *band_cells])
        lab_rows.append([*key_cells, 1 + group_index / 10, 1 + index_in_group, *texture_cells])
        site_rows.append([*key_cells, pedon_id, 30 * index_in_group])
    spectra_rows.append(["KSSL.SSL", "mid-infrared only", "x", *["NA"] * len(wavelengths_nm)])

    edition = ossl.EDITIONS["ossl"]
    key_header = ["dataset.code_ascii_txt", "id.layer_uuid_txt"]
    band_header = [f"scan_visnir.{wavelength_nm}_ref" for wavelength_nm in wavelengths_nm]
    lab_header = [ossl.PROPERTY_COLUMNS[name][0] for name in ("oc", "k", "clay", "silt", "sand")]
    site_header = ["id.dataset.site_ascii_txt", "layer.upper.depth_usda_cm"]
    write_gzipped_csv(directory / edition.spectra_file, [*key_header, "id.scan_local_c", *band_header], spectra_rows)
    # The lab rows are reversed, so a join by position would fail.
    write_gzipped_csv(directory / edition.lab_file, [*key_header, *lab_header], lab_rows[::-1])
    write_gzipped_csv(directory / edition.site_file, [*key_header, *site_header], site_rows)


def write_neospectra_edition(directory):
    """Write 48 soils, each scanned by two scanners."""
    wavelengths_nm = np.arange(1350, 2551, 2)
    spectra = make_synthetic_site(ROW_COUNT, wavelengths_nm=wavelengths_nm)[0].round(4)
    spectra_rows = [[index // 2, f"NEO{index % 2}", *spectrum] for index, spectrum in enumerate(spectra)]
    lab_rows = [[index, 1 + index / 10] for index in range(GROUP_COUNT)]
    site_rows = [[index, "NA"] for index in range(GROUP_COUNT)]

    edition = ossl.EDITIONS["ossl-neospectra"]
    key_column = "id.sample_local_c"
    band_header = [f"scan_nir.{wavelength_nm}_ref" for wavelength_nm in wavelengths_nm]
    spectra_header = [key_column, "scan.nir.model.name_utf8_txt", *band_header]
    write_gzipped_csv(directory / edition.spectra_file, spectra_header, spectra_rows)
    write_gzipped_csv(directory / edition.lab_file, [key_column, ossl.PROPERTY_COLUMNS["oc"][0]], lab_rows)
    write_gzipped_csv(directory / edition.site_file, [key_column, "id.location_olc_txt"], site_rows)


@contextmanager
def serve_directory(directory):
    """Serve `directory` on a loopback port, and yield its URL and the list of requested paths."""
    request_paths = []

    class RecordingHandler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            request_paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RecordingHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", request_paths
        finally:
            server.shutdown()


def configure_download(monkeypatch, base_url, cache_directory):
    monkeypatch.setenv("LOAMLIGHT_OSSL_URL", base_url)
    monkeypatch.setattr(ossl, "user_cache_path", lambda *_, **__: cache_directory)


@pytest.fixture(scope="module")
def visnir_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("visnir")
    write_visnir_edition(directory)
    return directory


@pytest.fixture(scope="module")
def visnir_download(visnir_directory, tmp_path_factory):
    """The requests of two reads of `ossl` that follow a failed download, and the source of the second read."""
    cache_directory = tmp_path_factory.mktemp("cache")
    with serve_directory(visnir_directory) as (base_url, request_paths), pytest.MonkeyPatch.context() as monkeypatch:
        # A failed download must leave no file that a later read accepts as cached.
        configure_download(monkeypatch, f"{base_url}/missing", cache_directory)
        with pytest.raises(LoamlightError):
            read_source(Path("ossl"))
        request_paths.clear()

        configure_download(monkeypatch, base_url, cache_directory)
        read_source(Path("ossl"))
        source = read_source(Path("ossl"))
    return SimpleNamespace(request_paths=request_paths, source=source)


@pytest.fixture(scope="module")
def visnir_library(visnir_download):
    (library,) = load_libraries(visnir_download.source, RECIPE)
    return library


@pytest.fixture(scope="module")
def visnir_source(visnir_directory):
    return read_source(visnir_directory)


@pytest.fixture(scope="module")
def neospectra_source(tmp_path_factory):
    directory = tmp_path_factory.mktemp("neospectra")
    write_neospectra_edition(directory)
    return read_source(directory)


@pytest.fixture(scope="module")
def neospectra_library(neospectra_source):
    (library,) = load_libraries(neospectra_source, RECIPE)
    return library


def test_download_fails_if_server_has_no_such_file(tmp_path, monkeypatch):
    with serve_directory(tmp_path) as (base_url, _):
        configure_download(monkeypatch, base_url, tmp_path / "cache")
        with pytest.raises(LoamlightError, match="cannot be downloaded"):
            read_source(Path("ossl"))


def test_downloads_each_file_once(visnir_download):
    assert sorted(visnir_download.request_paths) == [
        "/ossl_soillab_L1_v1.2.csv.gz",
        "/ossl_soilsite_L0_v1.2.csv.gz",
        "/ossl_visnir_L0_v1.2.csv.gz",
    ]


def test_converts_carbon_from_percent_to_grams_per_kilogram(visnir_library):
    assert get_sorted_labels(visnir_library, "oc")[[0, -1]] == pytest.approx([10, 57])


def test_converts_potassium_with_half_factor_for_lucas_rows(visnir_library):
    # The file has 1 and 2 cmolc/kg. The factor is 195.49 for LUCAS rows, and 390.98 for others.
    assert np.unique(get_sorted_labels(visnir_library, "k")) == pytest.approx([195.49, 390.98, 781.96])


def test_converts_lucas_silt_to_usda_size_limit(visnir_library):
    silt_values = np.unique(get_sorted_labels(visnir_library, "silt"))
    assert silt_values == pytest.approx([37.32, 40, np.nan], abs=0.01, nan_ok=True)


def test_texture_with_invalid_sum_is_missing(visnir_library):
    assert np.isnan(get_sorted_labels(visnir_library, "clay")).sum() == 1


def test_neospectra_grid_starts_at_first_band_of_scanner(neospectra_library):
    assert neospectra_library.grid.first_nm == 1350


def test_neospectra_loads_scans_of_both_scanners(neospectra_library):
    assert len(neospectra_library.train) + len(neospectra_library.test) == ROW_COUNT


@pytest.mark.parametrize("edition", ["visnir", "neospectra"])
def test_groups_rows_of_one_point_pedon_or_soil(request, edition):
    group_ids = request.getfixturevalue(f"{edition}_source").get_column("group")

    assert group_ids[::2] == group_ids[1::2]
    assert len(set(group_ids)) == GROUP_COUNT


@pytest.mark.parametrize("edition", ["visnir", "neospectra"])
def test_split_divides_no_group(request, edition):
    library = request.getfixturevalue(f"{edition}_library")
    # Each group has a distinct `oc` value.
    oc_index = list(library.properties).index("oc")

    assert len(library.test) > 0
    assert set(library.train.labels[:, oc_index]) & set(library.test.labels[:, oc_index]) == set()
