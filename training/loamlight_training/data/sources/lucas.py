"""Readers for LUCAS Topsoil 2009 and 2015, in the layouts that the European Soil Data Centre distributes."""

from pathlib import Path

from loamlight.lab.cell_parsing import is_numeric_cell, parse_lab_value
from loamlight.lab.headings import parse_column_header
from loamlight.tables.cells import Cell, get_cell_text
from loamlight_training.data.provenance import PROVENANCE_DIRECTORY, Provenance
from loamlight_training.data.sources.source import (
    DataSource,
    join_scans_with_rows,
    read_keyed_rows,
    read_table_source,
    require_column,
)
from loamlight_training.recipes.recipe import load_toml

_LAB_FILE_PATTERN_2015 = "LUCAS_Topsoil_2015*.csv"
_SPECTRA_FILE_PATTERN_2015 = "spectra_*.csv"
# For these properties, zero means below the detection limit.
_CENSORED_PROPERTIES = ("p", "k", "cec", "oc", "n")


def is_2009_source(source: DataSource) -> bool:
    """Return whether `source` has the columns that identify LUCAS 2009."""
    return all(source.get_column(name) for name in ("POINT_ID", "pH.in.H2O", "OC"))


def convert_2009_source(source: DataSource) -> DataSource:
    """Return a raw LUCAS 2009 table with standard property names, groups and provenance."""
    return _normalize_source(source, require_column(source, "POINT_ID"), "LUCAS 2009")


def is_2015_directory(directory: Path) -> bool:
    """Return whether `directory` contains the lab and spectra files of LUCAS 2015, at any depth."""
    return any(directory.rglob(_LAB_FILE_PATTERN_2015)) and any(directory.rglob(_SPECTRA_FILE_PATTERN_2015))


def read_2015_directory(directory: Path) -> DataSource:
    """Read the spectra file of each country, and join the scans with the lab values by point id."""
    country_sources = [read_table_source(path) for path in sorted(directory.rglob(_SPECTRA_FILE_PATTERN_2015))]
    scans = [scan for source in country_sources for scan in source.scans]
    point_ids = [point_id for source in country_sources for point_id in require_column(source, "PointID")]
    header, lab_rows = read_keyed_rows(min(directory.rglob(_LAB_FILE_PATTERN_2015)), "Point_ID")
    joined_source = join_scans_with_rows(scans, point_ids, header, lab_rows)
    return _normalize_source(joined_source, require_column(joined_source, "Point_ID"), "LUCAS 2015")


def _normalize_source(source: DataSource, point_ids: list[str], survey_name: str) -> DataSource:
    """Keep the eleven LUCAS properties, which need no unit conversion, and group the scans by sampling point.

    The scans are marked as absorbance in place.
    """
    provenance = load_toml(Provenance, "lucas", PROVENANCE_DIRECTORY)
    property_provenances = dict(provenance.properties)
    columns = {"group": list[Cell](point_ids)}
    for column_name, cells in source.columns:
        property_name = parse_column_header(column_name).property_name
        if property_name in property_provenances:
            columns.setdefault(property_name, cells)
    for name in columns.keys() & _CENSORED_PROPERTIES:
        columns[name], detection_limit = infer_detection_limit(columns[name])
        property_provenances[name] = property_provenances[name].model_copy(update={"resolution": detection_limit})
    for scan in source.scans:
        scan.quantity = "absorbance"
    return DataSource(
        source.scans,
        list(columns.items()),
        source.locations,
        provenance.model_copy(update={"name": survey_name, "properties": property_provenances}),
    )


def infer_detection_limit(cells: list[Cell]) -> tuple[list[Cell], float | None]:
    """Replace zeros and "< LOD" with "<limit", and return the cells and the limit, which is None if nothing changed.

    The files state no detection limit, so it is estimated as the smallest positive value.
    """
    texts = [get_cell_text(cell) for cell in cells]
    values = [parse_lab_value(text, ".") if is_numeric_cell(text) and text[0] not in "<>" else None for text in texts]
    limit = min((value for value in values if value and value > 0), default=None)
    censored_mask = [
        value == 0 or text.replace(" ", "").upper() == "<LOD" for text, value in zip(texts, values, strict=True)
    ]
    if limit is None or not any(censored_mask):
        return cells, None
    limit_text = f"<{limit:.6f}"
    return [limit_text if is_censored else cell for cell, is_censored in zip(cells, censored_mask, strict=True)], limit
