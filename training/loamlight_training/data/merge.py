"""Merges tables with different wavelength ranges, properties and lab methods into one library."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from loamlight.core.errors import LoamlightError
from loamlight.lab.headings import parse_column_header
from loamlight.models.manifest import PropertySpec
from loamlight.soil.organic_matter import (
    OM_PER_OC,
    ORGANIC_CARBON,
    ORGANIC_MATTER,
    get_organic_factor,
    is_matter_derived,
)
from loamlight.soil.properties import PROPERTIES
from loamlight_training.data.dataset import build_model_grid, check_group_count, load_libraries_on_grid
from loamlight_training.data.labels import MIN_LABEL_COUNT, find_multi_method_properties, get_label_name
from loamlight_training.data.library import LibraryRows, SpectralLibrary
from loamlight_training.data.sources.source import DataSource
from loamlight_training.recipes.recipe import Recipe

logger = logging.getLogger("loamlight.training")


def load_merged_library(
    sources: Sequence[DataSource], recipe: Recipe, requested_properties: list[str] | None
) -> SpectralLibrary:
    """Merge `sources`, which must have distinct names. The largest is split as it would be on its own."""
    if recipe.single_target:
        raise LoamlightError("The recipe sets `single_target`, which supports only one table.")
    sources_by_size = sorted(sources, key=lambda source: -len(source.scans))
    grid = build_model_grid(sources_by_size, recipe)
    properties_to_load = requested_properties
    if requested_properties and is_matter_derived(requested_properties):
        # A table without organic carbon can supply it through organic matter.
        properties_to_load = [*requested_properties, ORGANIC_MATTER]
    # Otherwise a table with only `p_olsen` would add it to `p`, although another table has both as separate properties.
    multi_method_properties = frozenset[str]().union(
        *(find_multi_method_properties(source, properties_to_load) for source in sources)
    )
    sources_by_size = [replace(source, multi_method_properties=multi_method_properties) for source in sources_by_size]
    libraries = []
    for source in sources_by_size:
        try:
            libraries += load_libraries_on_grid(
                source, recipe, grid, properties_to_load, is_merged=True, is_main_table=source is sources_by_size[0]
            )
        except LoamlightError as error:
            raise LoamlightError(f"{source.provenance.name}: {error}") from None
    has_carbon = any(ORGANIC_CARBON in library.properties for library in libraries)
    if has_carbon and ORGANIC_MATTER not in (requested_properties or ()):
        libraries = [_convert_matter_to_carbon(library) for library in libraries]
    requested_names = [
        get_label_name(parse_column_header(name), multi_method_properties) for name in requested_properties or ()
    ]
    properties = _merge_property_specs(libraries, requested_names)
    merged_library = SpectralLibrary(
        grid=grid,
        properties=properties,
        train=_concatenate_rows([(library.train, list(library.properties)) for library in libraries], list(properties)),
        test=_concatenate_rows([(library.test, list(library.properties)) for library in libraries], list(properties)),
        split_description=libraries[0].split_description,
        sources=[library.sources[0] for library in libraries],
        moist_table_indices=frozenset(index for index, library in enumerate(libraries) if library.moist_table_indices),
    )
    check_group_count(merged_library, recipe)
    return merged_library


def _convert_matter_to_carbon(library: SpectralLibrary) -> SpectralLibrary:
    """Convert a one-table library's organic matter to organic carbon, or drop it if the library has both.

    Otherwise the model would fit `om` on the few rows that have it, instead of deriving it from `oc`.
    """
    if ORGANIC_MATTER not in library.properties:
        return library
    specs = {name: spec for name, spec in library.properties.items() if name != ORGANIC_MATTER}
    if ORGANIC_CARBON not in specs:
        matter_spec = library.properties[ORGANIC_MATTER]
        carbon = PROPERTIES[ORGANIC_CARBON]
        method = f"Organic matter / {OM_PER_OC} ({matter_spec.method})"
        specs[ORGANIC_CARBON] = matter_spec.model_copy(
            update={"label": carbon.label, "maximum": carbon.maximum, "method": method, "resolution": None}
        )
    original_names = list(library.properties)
    column_indices = [original_names.index(name if name in original_names else ORGANIC_MATTER) for name in specs]
    factors = [1 if name in original_names else get_organic_factor(ORGANIC_MATTER, name) for name in specs]
    train_rows, test_rows = (
        replace(rows, labels=rows.labels[:, column_indices] * factors) for rows in (library.train, library.test)
    )
    summary = library.sources[0].model_copy(update={"methods": {name: spec.method for name, spec in specs.items()}})
    return replace(library, properties=specs, train=train_rows, test=test_rows, sources=[summary])


def _merge_property_specs(libraries: list[SpectralLibrary], requested_names: list[str]) -> dict[str, PropertySpec]:
    """Return a spec for each property with enough labels in total, based on the first library that contains it."""
    names = requested_names + [name for library in libraries for name in library.properties]
    properties = {}
    for name in dict.fromkeys(names):
        matching_libraries = [library for library in libraries if name in library.properties]
        label_columns = [
            library.train.labels[:, list(library.properties).index(name)] for library in matching_libraries
        ]
        labels = np.concatenate(label_columns) if label_columns else np.empty(0)
        labels = labels[~np.isnan(labels)]
        if len(labels) < MIN_LABEL_COUNT:
            reason = f"{name} has {len(labels)} training values, and at least {MIN_LABEL_COUNT} are needed."
            if requested_names:
                raise LoamlightError(f"Insufficient training data. {reason}")
            logger.warning("Skipped: %s", reason)
            continue
        specs = [library.properties[name] for library in matching_libraries]
        if len(units := {spec.unit for spec in specs}) > 1:
            raise LoamlightError(f"The tables give {name} in different units: {', '.join(map(repr, sorted(units)))}.")
        overrides: dict[str, Any] = {}
        if len({spec.method for spec in specs}) > 1:
            overrides["method"] = f"{specs[0].method}, pooled with other labs' methods"
        if labels.min() < 0:
            overrides |= {"minimum": None, "skewed": False}
        properties[name] = specs[0].model_copy(update=overrides)
    if not properties:
        raise LoamlightError(f"Insufficient training data. No property has {MIN_LABEL_COUNT} training values.")
    return properties


def _concatenate_rows(tables: list[tuple[LibraryRows, list[str]]], property_names: list[str]) -> LibraryRows:
    """Concatenate `tables`, each a pair of rows and their property names, with labels for `property_names`.

    Groups remain distinct between tables. Rows without any of those labels are dropped.
    """
    label_blocks, group_blocks = [], []
    group_offset = 0
    for rows, table_property_names in tables:
        # Index -1 selects the appended NaN column, for a property that the table lacks.
        padded_labels = np.column_stack([rows.labels, np.full(len(rows), np.nan)])
        indices_by_name = {name: index for index, name in enumerate(table_property_names)}
        label_blocks.append(padded_labels[:, [indices_by_name.get(name, -1) for name in property_names]])
        group_blocks.append(rows.groups + group_offset)
        group_offset += len(np.unique(rows.groups))
    merged_rows = LibraryRows(
        reflectance=np.concatenate([rows.reflectance for rows, _ in tables]),
        labels=np.concatenate(label_blocks),
        groups=np.concatenate(group_blocks),
        is_topsoil=np.concatenate([rows.is_topsoil for rows, _ in tables]),
        table_indices=np.repeat(np.arange(len(tables)), [len(rows) for rows, _ in tables]),
    )
    label_counts = np.isfinite(merged_rows.labels).sum(axis=1)
    return merged_rows[label_counts > 0]
