"""Reads the input data of the `train`, `compare` and `analyze` commands."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Unpack

from typing_extensions import TypedDict

from loamlight.core.errors import LoamlightError
from loamlight.formats.paths import PathArgument
from loamlight.formats.tabular.dataframe import extract_dataframe_ids, is_dataframe, read_dataframe_spectra
from loamlight.spectra.scan import Quantity, validate_quantity
from loamlight_training.data.dataset import load_libraries, load_moisture_pairs
from loamlight_training.data.library import MoisturePairs, SpectralLibrary
from loamlight_training.data.merge import load_merged_library
from loamlight_training.data.provenance import PROVENANCE_DIRECTORY, AboutFile, Provenance
from loamlight_training.data.sources import read_source
from loamlight_training.data.sources.source import DataSource, build_source_from_table
from loamlight_training.recipes.recipe import Recipe, load_toml

if TYPE_CHECKING:
    import pandas

logger = logging.getLogger("loamlight.training")

TableInput: TypeAlias = "PathArgument | pandas.DataFrame"


class DataOptions(TypedDict, total=False):
    """Keyword arguments that match the command-line options of the same names. `splices_nm` is `--splices`."""

    lab: PathArgument | None
    group_by: str | None
    quantity: Quantity | None
    splices_nm: Sequence[float] | None
    properties: Sequence[str] | None
    split: str | None
    moisture: "TableInput | None"
    about: PathArgument | None
    seed: int | None


@dataclass(frozen=True)
class TrainingInputs:
    """The loaded data of one command."""

    recipe: Recipe
    """The recipe with the `seed` and `split` options applied."""
    libraries: list[SpectralLibrary]
    moisture_source: DataSource | None
    moisture_pairs: MoisturePairs | None
    provenances: list[Provenance]

    @property
    def dataset_name(self) -> str:
        """The tables' names, separated by commas."""
        return ", ".join(provenance.name for provenance in self.provenances)


def read_training_inputs(
    tables: "TableInput | Sequence[TableInput]", recipe: Recipe, **data_options: Unpack[DataOptions]
) -> TrainingInputs:
    """Read `tables` and the optional moisture table. Several tables are merged into one library.

    Raises `TypeError` for an unknown option, and `LoamlightError` for unusable data.
    """
    if unknown_options := data_options.keys() - DataOptions.__annotations__.keys():
        raise TypeError(f"Unexpected keyword argument {unknown_options.pop()!r}.")
    recipe_overrides = {name: value for name in ("seed", "split") if (value := data_options.get(name)) is not None}
    recipe = recipe.model_copy(update=recipe_overrides)
    table_inputs: Sequence[TableInput] = (
        [tables] if is_dataframe(tables) or isinstance(tables, str | PathLike) else tables
    )
    sources = _read_sources_with_provenance(table_inputs, data_options)

    properties = data_options.get("properties")
    requested_properties = [properties] if isinstance(properties, str) else list(properties or ())
    if len(sources) > 1:
        libraries = [load_merged_library(sources, recipe, requested_properties or None)]
    else:
        libraries = load_libraries(sources[0], recipe, requested_properties or None)

    moisture_source = moisture_pairs = None
    if (moisture_table := data_options.get("moisture")) is not None:
        moisture_source = _read_table_input(moisture_table)
        _apply_scan_defaults(moisture_source, data_options)
        moisture_pairs = load_moisture_pairs(moisture_source, libraries[0].grid)
    for library in libraries:
        logger.info(
            "%d training rows and %d test rows (%s) at %g–%g nm: %s.",
            len(library.train),
            len(library.test),
            library.split_description,
            library.grid.first_nm,
            library.grid.last_nm,
            ", ".join(f"{name} ({spec.unit})" if spec.unit else name for name, spec in library.properties.items()),
        )
    return TrainingInputs(recipe, libraries, moisture_source, moisture_pairs, [source.provenance for source in sources])


def _read_sources_with_provenance(tables: Sequence[TableInput], data_options: DataOptions) -> list[DataSource]:
    """Read each table and attach its provenance. The `lab` and `group_by` options apply only to the last table."""
    about_path = data_options.get("about")
    about_file = load_toml(AboutFile, str(about_path), PROVENANCE_DIRECTORY) if about_path else AboutFile()
    table_names = [
        f"table {number}" if is_dataframe(table) else Path(table).stem for number, table in enumerate(tables, 1)
    ]
    if not table_names or len(set(table_names)) < len(table_names):
        raise LoamlightError(f"Expected one or more tables with distinct names, got: {', '.join(table_names)}.")
    if about_file.tables and not about_file.tables.keys() & set(table_names):
        raise LoamlightError(
            f"The `about` file describes {', '.join(about_file.tables)}, and no table has such a name."
        )
    sources = []
    for index, (table, name) in enumerate(zip(tables, table_names, strict=True)):
        if name == table_names[-1]:
            source = _read_table_input(table, data_options.get("lab"), data_options.get("group_by"))
        else:
            source = _read_table_input(table)
        provenance = about_file.find_provenance(index, name) or source.provenance
        source.provenance = provenance.model_copy(update={"name": provenance.name or name})
        _apply_scan_defaults(source, data_options)
        sources.append(source)
    return sources


def _apply_scan_defaults(source: DataSource, data_options: DataOptions) -> None:
    """Set the scans' default `quantity` and `splices_nm` from the source's provenance, or else from `data_options`."""
    provenance = source.provenance
    quantity = provenance.quantity or validate_quantity(data_options.get("quantity"))
    splices_nm = data_options.get("splices_nm") if provenance.splices_nm is None else provenance.splices_nm
    for scan in source.scans:
        scan.apply_defaults(quantity, splices_nm)


def _read_table_input(
    table: TableInput, lab_sheet_path: PathArgument | None = None, group_by: str | None = None
) -> DataSource:
    if not is_dataframe(table):
        return read_source(Path(table), Path(lab_sheet_path) if lab_sheet_path else None, group_by)
    if lab_sheet_path:
        raise LoamlightError("`lab` cannot be used with a DataFrame. Join the lab values to it as columns instead.")
    source = build_source_from_table(read_dataframe_spectra(table))
    if (sample_ids := extract_dataframe_ids(table)) and not source.get_column("sample_id"):
        source.columns.append(("sample_id", sample_ids))
    return source
