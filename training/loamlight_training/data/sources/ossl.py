"""Download and reader for the Open Soil Spectral Library (OSSL) 1.2: its Vis-NIR and NeoSpectra editions."""

import logging
import math
import os
from pathlib import Path
from typing import NamedTuple

import httpx2
import numpy as np
from platformdirs import user_cache_path
from tqdm import tqdm

from loamlight.core.arrays import BoolArray, Float64Array
from loamlight.core.errors import LoamlightError
from loamlight.lab.cell_parsing import parse_lab_column
from loamlight.soil.properties import PROPERTIES, TEXTURE_FRACTIONS
from loamlight.soil.texture import compute_usda_silt_fraction
from loamlight.spectra.scan import Scan
from loamlight.tables.cells import Cell, get_cell_text
from loamlight.tables.numbers import MISSING_VALUE_TOKENS
from loamlight_training.data.provenance import PROVENANCE_DIRECTORY, Provenance
from loamlight_training.data.sources.lucas import infer_detection_limit
from loamlight_training.data.sources.source import (
    DataSource,
    join_scans_with_rows,
    read_keyed_rows,
    read_table_source,
    require_column,
)
from loamlight_training.recipes.recipe import load_toml

logger = logging.getLogger("loamlight.training")


class OsslEdition(NamedTuple):
    """The file names of one OSSL edition."""

    spectra_file: str
    lab_file: str
    site_file: str
    key_columns: tuple[str, ...]
    """The columns that join the three files."""


_DATASET_COLUMN = "dataset.code_ascii_txt"
EDITIONS = {
    "ossl": OsslEdition(
        "ossl_visnir_L0_v1.2.csv.gz",
        "ossl_soillab_L1_v1.2.csv.gz",
        "ossl_soilsite_L0_v1.2.csv.gz",
        (_DATASET_COLUMN, "id.layer_uuid_txt"),
    ),
    "ossl-neospectra": OsslEdition(
        "neospectra_nir_v1.2.csv.gz",
        "neospectra_soillab_v1.2.csv.gz",
        "neospectra_soilsite_v1.2.csv.gz",
        ("id.sample_local_c",),
    ),
}
# For each property: its OSSL column, and the factor from OSSL's unit to the unit in `PROPERTIES`.
PROPERTY_COLUMNS = {
    "clay": ("clay.tot_usda.a334_w.pct", 1),
    "silt": ("silt.tot_usda.c62_w.pct", 1),
    "sand": ("sand.tot_usda.c60_w.pct", 1),
    "ph_cacl2": ("ph.cacl2_usda.a481_index", 1),
    "ph_h2o": ("ph.h2o_usda.a268_index", 1),
    "oc": ("oc_usda.c729_w.pct", 10),
    "caco3": ("caco3_usda.a54_w.pct", 10),
    "n": ("n.tot_usda.a623_w.pct", 10),
    "p": ("p.ext_usda.a274_mg.kg", 1),
    "k": ("k.ext_usda.a725_cmolc.kg", 390.98),
    "cec": ("cec_usda.a723_cmolc.kg", 1),
}

_DEFAULT_BASE_URL = "https://storage.googleapis.com/soilspec4gg-public"
_DOWNLOAD_TIMEOUT_SECONDS = 60
_SCAN_ID_COLUMN = "id.scan_local_c"
_TOP_DEPTH_COLUMN = "layer.upper.depth_usda_cm"
# Columns that identify a soil profile, in order of preference: the pedon id, then the location code.
_PROFILE_COLUMNS = ("id.dataset.site_ascii_txt", "id.location_olc_txt")
_LUCAS_DATASETS = ("LUCAS.SSL", "LUCAS.WOODWELL.SSL")
_LUCAS_SPLICES_NM = (1099.5,)
_LUCAS_SILT_LIMIT_UM = 63
# OSSL's import divided the LUCAS potassium values by this factor, which is half the correct one.
_LUCAS_POTASSIUM_FACTOR = 195.49
_MAX_TEXTURE_SUM_ERROR_PERCENT = 10


def download_edition(edition_name: str) -> Path:
    """Download the edition's files that are not cached yet, and return its cache directory.

    `LOAMLIGHT_OSSL_URL` overrides the base URL. Raises `LoamlightError` if a download fails.
    """
    edition = EDITIONS[edition_name]
    base_url = os.environ.get("LOAMLIGHT_OSSL_URL", _DEFAULT_BASE_URL).rstrip("/")
    directory = user_cache_path("loamlight", appauthor=False) / edition_name
    directory.mkdir(parents=True, exist_ok=True)
    for file_name in (edition.lab_file, edition.site_file, edition.spectra_file):
        if not (directory / file_name).exists():
            logger.info("Downloading %s to %s.", file_name, directory)
            _download_file(f"{base_url}/{file_name}", directory / file_name)
    return directory


def _download_file(url: str, path: Path) -> None:
    """Stream `url` to a temporary file, and rename it to `path` when it is complete."""
    temporary_path = path.with_name(f"{path.name}.part")
    try:
        with (
            httpx2.stream("GET", url, follow_redirects=True, timeout=_DOWNLOAD_TIMEOUT_SECONDS) as response,
            temporary_path.open("wb") as file,
        ):
            size_bytes = int(response.raise_for_status().headers.get("content-length", 0))
            with tqdm(total=size_bytes or None, unit="B", unit_scale=True, leave=False, disable=None) as progress_bar:
                for chunk in response.iter_bytes():
                    progress_bar.update(file.write(chunk))
    except httpx2.HTTPError as error:
        raise LoamlightError(f"{url} cannot be downloaded: {error}. Download it to {path.parent} manually.") from error
    temporary_path.replace(path)


def detect_edition(directory: Path) -> str | None:
    """Return the name of the edition whose spectra file is in `directory`, or None."""
    return next((name for name, edition in EDITIONS.items() if (directory / edition.spectra_file).exists()), None)


def read_edition(directory: Path, edition_name: str) -> DataSource:
    """Join the edition's spectra, lab and site files, with lab values in standard units and rows grouped by profile."""
    edition = EDITIONS[edition_name]
    spectra = read_table_source(directory / edition.spectra_file)
    key_columns = [require_column(spectra, name) for name in edition.key_columns]
    scan_keys = [" ".join(key_cells) for key_cells in zip(*key_columns, strict=True)]
    lab_header, lab_rows = read_keyed_rows(directory / edition.lab_file, *edition.key_columns)
    # A layer that was scanned only in the mid-infrared has an empty row in the spectra file.
    row_indices = [
        index for index, scan in enumerate(spectra.scans) if scan_keys[index] in lab_rows and _has_values(scan)
    ]
    if not row_indices:
        raise LoamlightError(f"No spectrum in {edition.spectra_file} has a row in {edition.lab_file}.")
    keys = [scan_keys[index] for index in row_indices]
    source = join_scans_with_rows([spectra.scans[index] for index in row_indices], keys, lab_header, lab_rows)

    scan_ids = spectra.get_column(_SCAN_ID_COLUMN) or [""] * len(scan_keys)
    dataset_codes = source.get_column(_DATASET_COLUMN) or [""] * len(keys)
    lucas_mask = np.isin(dataset_codes, _LUCAS_DATASETS)
    sites = _read_sites(directory / edition.site_file, edition.key_columns)
    group_ids: list[Cell] = [
        _build_group_id(dataset_code, scan_ids[index], sites.get(key, {}), key)
        for key, index, dataset_code in zip(keys, row_indices, dataset_codes, strict=True)
    ]
    columns = [("group", group_ids), ("top_cm", [sites.get(key, {}).get(_TOP_DEPTH_COLUMN, "") for key in keys])]
    columns += ((name, values.tolist()) for name, values in _convert_lab_values(source, lucas_mask).items())
    for scan, is_lucas in zip(source.scans, lucas_mask, strict=True):
        scan.quantity = "reflectance"
        scan.splices_nm = _LUCAS_SPLICES_NM if is_lucas else None
    provenance = load_toml(Provenance, edition_name, PROVENANCE_DIRECTORY)
    return DataSource(source.scans, columns, source.locations, provenance)


def _has_values(scan: Scan) -> bool:
    return scan.values is not None and bool(np.isfinite(scan.values).any())


def _build_group_id(dataset_code: str, scan_id: str, site: dict[str, str], layer_key: str) -> str:
    """Return an id for the layer's LUCAS point or soil profile, falling back to the layer's own key."""
    # LUCAS scan ids are 2009.POINT and 2015.POINT, for the two surveys of one point.
    if dataset_code in _LUCAS_DATASETS and (point_id := scan_id.partition(".")[2]):
        return f"LUCAS {point_id}"
    profile_ids = (site[name] for name in _PROFILE_COLUMNS if site.get(name, "").lower() not in MISSING_VALUE_TOKENS)
    return f"{dataset_code} {next(profile_ids, layer_key)}"


def _read_sites(path: Path, key_columns: tuple[str, ...]) -> dict[str, dict[str, str]]:
    """Return each layer's profile and depth cells, by layer key and then by column name."""
    if not path.exists():
        raise LoamlightError(f"{path} is missing. It assigns layers to soil profiles. Add it to the same directory.")
    header, rows = read_keyed_rows(path, *key_columns)
    column_indices = {name: header.index(name) for name in (*_PROFILE_COLUMNS, _TOP_DEPTH_COLUMN) if name in header}
    return {
        key: {name: get_cell_text(cells[index]) for name, index in column_indices.items() if index < len(cells)}
        for key, (_, cells) in rows.items()
    }


def _convert_lab_values(source: DataSource, lucas_mask: BoolArray) -> dict[str, Float64Array]:
    """Return each available property in its standard unit, with the LUCAS rows corrected and invalid values as NaN."""
    lab_values = {}
    for name, (column_name, factor) in PROPERTY_COLUMNS.items():
        cells = source.get_column(column_name)
        if not cells:
            continue
        values = np.array(parse_lab_column(column_name, cells, source.locations, "."))
        values *= np.where(lucas_mask & (name == "k"), _LUCAS_POTASSIUM_FACTOR, factor)
        if name in ("p", "k", "cec"):
            _, detection_limit = infer_detection_limit(values[lucas_mask].tolist())
            if detection_limit:
                values[lucas_mask & (values == 0)] = detection_limit / 2
        # Users cannot correct a public library, so its few out-of-range values count as missing instead of as errors.
        values[(values < PROPERTIES[name].minimum) | (values > PROPERTIES[name].maximum)] = math.nan
        lab_values[name] = values
    if lab_values.keys() >= set(TEXTURE_FRACTIONS):
        # OSSL stores LUCAS silt (up to 63 µm) under the USDA code (up to 50 µm), so the excess is moved to sand.
        coarse_fraction = 1 - compute_usda_silt_fraction(_LUCAS_SILT_LIMIT_UM)
        coarse_silt = np.where(lucas_mask, np.nan_to_num(lab_values["silt"]) * coarse_fraction, 0)
        lab_values["silt"] = lab_values["silt"] - coarse_silt
        lab_values["sand"] = lab_values["sand"] + coarse_silt
        texture_sums = sum(lab_values[name] for name in TEXTURE_FRACTIONS)
        has_invalid_sum = np.abs(texture_sums - 100) > _MAX_TEXTURE_SUM_ERROR_PERCENT
        for name in TEXTURE_FRACTIONS:
            lab_values[name][has_invalid_sum] = math.nan
    return lab_values
