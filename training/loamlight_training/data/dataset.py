"""Builds libraries from a data source: resampling with the service's preprocessing, then the train/test split."""

import logging
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from loamlight.core.arrays import BoolArray, Float32Array, IndexArray
from loamlight.core.errors import LoamlightError
from loamlight.models.manifest import PropertySpec, TrainingSourceSummary
from loamlight.spectra.grid import Grid, create_uniform_grid
from loamlight.spectra.grid_requirements import GridRequirements
from loamlight.spectra.near_duplicates import cluster_near_duplicates
from loamlight.spectra.preprocessing import prepare_scans
from loamlight_training.data import splits
from loamlight_training.data.labels import read_labels
from loamlight_training.data.library import LibraryRows, MoisturePairs, SpectralLibrary
from loamlight_training.data.sources.source import DataSource
from loamlight_training.recipes.recipe import Recipe

logger = logging.getLogger("loamlight.training")

_MAX_TOPSOIL_DEPTH_CM = 20
_DRY_STATES = ("dry", "air-dry", "air dry")
_MIN_PAIRED_SOIL_COUNT = 5
_MIN_BAND_COUNT = 16
_MAX_SCANS_FOR_RANGE_ESTIMATE = 500
_RESAMPLING_BATCH_SIZE = 256


def load_libraries(
    source: DataSource, recipe: Recipe, requested_properties: list[str] | None = None
) -> list[SpectralLibrary]:
    """Load `source` as one library, or as one library per property if the recipe sets `single_target`.

    A stratified split uses the values of each library's first property.
    """
    libraries = load_libraries_on_grid(source, recipe, build_model_grid([source], recipe), requested_properties)
    for library in libraries:
        check_group_count(library, recipe)
    return libraries


def check_group_count(library: SpectralLibrary, recipe: Recipe) -> None:
    """Raise `LoamlightError` if the main library's training rows have fewer groups than `recipe.folds`."""
    is_main_library = library.get_lab_indices(library.train) == 0
    group_count = len(np.unique(library.train.groups[is_main_library]))
    if group_count < recipe.folds:
        raise LoamlightError(
            f"The training rows form {group_count} groups, and the recipe's `folds` requires at least {recipe.folds}."
        )


def load_libraries_on_grid(
    source: DataSource,
    recipe: Recipe,
    grid: Grid,
    requested_properties: list[str] | None,
    *,
    is_merged: bool = False,
    is_main_table: bool = True,
) -> list[SpectralLibrary]:
    """Resample `source` to `grid`, and split it into libraries as `load_libraries` describes.

    If `is_merged`, a property may have fewer than `MIN_LABEL_COUNT` labels. Unless `is_main_table`, the table has test
    rows only if it contains the split column.
    """
    reflectance, is_valid = _resample_scans(source, GridRequirements(grid, recipe.narrowest_nm))
    duplicate_clusters = _find_duplicate_clusters(source, reflectance, is_valid, requested_properties)
    groups = splits.assign_groups(source, recipe.seed, duplicate_clusters)
    split_method = recipe.split or ("split" if source.get_column("split") else "grouped")
    if not is_main_table and not source.get_column(split_method):
        split_method = ""
    is_test, split_description = _split_without_labels(source, split_method, groups)

    properties, labels = read_labels(source, is_valid & ~is_test, requested_properties, allow_sparse_labels=is_merged)
    if not properties:
        raise LoamlightError(f"It has no lab values for {', '.join(requested_properties or ['any property'])}.")
    for spec in properties.values():
        spec.skewed &= recipe.square_roots
    is_topsoil = _build_topsoil_mask(source)
    moist_table_indices = frozenset([0] if source.provenance.moist else [])

    property_names = list(properties)
    target_sets = [[name] for name in property_names] if recipe.single_target else [property_names]
    libraries = []
    for target_names in target_sets:
        target_labels = labels[:, [property_names.index(name) for name in target_names]]
        rows = LibraryRows(reflectance, target_labels, groups, is_topsoil, table_indices=np.zeros_like(groups))
        is_usable = is_valid & ~np.isnan(target_labels).all(axis=1)
        if split_method in splits.STRATUM_SIZES:
            stratification_labels = np.where(is_valid, target_labels[:, 0], np.nan)
            is_test = splits.split_stratified(split_method, groups, stratification_labels, recipe.seed)
            stratum_size = splits.STRATUM_SIZES[split_method]
            split_description = f"one group of every {stratum_size} along the values of {target_names[0]}"
        train_rows, test_rows = rows[is_usable & ~is_test], rows[is_usable & is_test]
        specs = {name: properties[name] for name in target_names}
        summary = _summarize_source(source, grid, train_rows, specs)
        libraries.append(
            SpectralLibrary(grid, specs, train_rows, test_rows, split_description, [summary], moist_table_indices)
        )
    return libraries


def _split_without_labels(source: DataSource, split_method: str, groups: IndexArray) -> tuple[BoolArray, str]:
    """Return the test mask and its description. Both are empty for a stratified split, which needs the labels."""
    if not split_method or split_method in splits.STRATUM_SIZES:
        return np.zeros(len(groups), bool), ""
    if split_method == "grouped":
        return splits.split_by_group(groups), "a random fifth of the groups"
    return splits.split_by_column(source, split_method, groups), f"the table's `{split_method}` column"


def _build_topsoil_mask(source: DataSource) -> BoolArray:
    """Return true for each row whose `top_cm` is a non-negative number below `_MAX_TOPSOIL_DEPTH_CM`."""
    depth_texts = source.get_column("top_cm") or [""] * len(source.scans)
    return np.array(
        [text.replace(".", "", 1).isdecimal() and float(text) < _MAX_TOPSOIL_DEPTH_CM for text in depth_texts]
    )


def _find_duplicate_clusters(
    source: DataSource, reflectance: Float32Array, is_valid: BoolArray, requested_properties: list[str] | None
) -> list[int | None]:
    """Return the index of each row's near-duplicate cluster, or None for an invalid row."""
    _, labels = read_labels(source, is_valid, requested_properties, allow_sparse_labels=True, quiet=True)
    cluster_indices = iter(cluster_near_duplicates(reflectance[is_valid], labels[is_valid]).tolist())
    return [next(cluster_indices) if is_valid_row else None for is_valid_row in is_valid]


def _summarize_source(
    source: DataSource, grid: Grid, train_rows: LibraryRows, specs: dict[str, PropertySpec]
) -> TrainingSourceSummary:
    provenance = source.provenance
    observed_wavelengths_nm = grid.wavelengths_nm[(~np.isnan(train_rows.reflectance)).any(axis=0)]
    return TrainingSourceSummary(
        name=provenance.name,
        lab=provenance.lab or provenance.name,
        rows=len(train_rows),
        range_nm=(observed_wavelengths_nm[0], observed_wavelengths_nm[-1]),
        methods={name: spec.method for name, spec in specs.items()},
        credit=provenance.credit,
        licence=provenance.licence,
    )


def load_moisture_pairs(source: DataSource, grid: Grid) -> MoisturePairs:
    """Pair each moist scan in `source` with the dry scan of the same soil, ignoring test rows.

    The `group` column identifies the soil. A scan is dry if its `state` is in `_DRY_STATES`, and moist otherwise.
    """
    soil_ids, states = source.get_column("group"), source.get_column("state")
    if not soil_ids or not states:
        raise LoamlightError("The moisture table needs a `group` column naming each soil, and a `state`: dry, wet, …")
    reflectance, is_usable = _resample_scans(source, GridRequirements(grid))
    if source.get_column("split"):
        is_usable &= ~splits.split_by_column(source, "split", splits.assign_groups(source, seed=0))
    row_indices = [index for index in np.flatnonzero(is_usable) if soil_ids[index] and states[index]]
    dry_index_by_soil = {soil_ids[index]: index for index in row_indices if states[index].lower() in _DRY_STATES}
    moist_indices = [
        index
        for index in row_indices
        if states[index].lower() not in _DRY_STATES and soil_ids[index] in dry_index_by_soil
    ]
    paired_soil_ids, soil_indices = np.unique([soil_ids[index] for index in moist_indices], return_inverse=True)
    if len(paired_soil_ids) < _MIN_PAIRED_SOIL_COUNT:
        raise LoamlightError(
            f"{len(paired_soil_ids)} soils have a dry and a moist scan, "
            f"and at least {_MIN_PAIRED_SOIL_COUNT} are needed."
        )
    dry_indices = [dry_index_by_soil[soil_ids[index]] for index in moist_indices]
    return MoisturePairs(reflectance[dry_indices], reflectance[moist_indices], soil_indices, np.array(moist_indices))


def build_model_grid(sources: Sequence[DataSource], recipe: Recipe) -> Grid:
    """Return the recipe's grid, limited to the sources' wavelength range and to the first source's band spacing.

    The sources' range is the union of their ranges if the recipe sets `narrowest_nm`, and otherwise the intersection.
    Raises `LoamlightError` if fewer than `_MIN_BAND_COUNT` bands remain.
    """
    starts_nm, ends_nm, spacings_nm = zip(*map(_estimate_range_and_spacing_nm, sources), strict=True)
    if recipe.narrowest_nm:
        start_nm, end_nm = min(starts_nm), max(ends_nm)
    else:
        start_nm, end_nm = max(starts_nm), min(ends_nm)
    recipe_start_nm, recipe_end_nm = recipe.range_nm
    step_nm = max(recipe.step_nm, round(spacings_nm[0], 1))
    first_index = math.ceil(max(recipe_start_nm, start_nm) / step_nm)
    last_index = math.floor(min(recipe_end_nm, end_nm) / step_nm)
    band_count = last_index - first_index + 1
    if band_count < _MIN_BAND_COUNT:
        raise LoamlightError(
            f"The spectra have too few values between {recipe_start_nm:g} and {recipe_end_nm:g} nm: "
            f"training needs {_MIN_BAND_COUNT} bands, {step_nm:g} nm apart."
        )
    return create_uniform_grid(first_index * step_nm, step_nm, band_count)


def _estimate_range_and_spacing_nm(source: DataSource) -> list[float]:
    """Return the median first wavelength, last wavelength and band spacing of a sample of the scans, or zeros."""
    stride = len(source.scans) // _MAX_SCANS_FOR_RANGE_ESTIMATE + 1
    scan_statistics = []
    for scan in source.scans[::stride]:
        if not scan.grid or scan.values is None:
            continue
        # Spectral libraries leave the bands outside their instrument's range blank.
        wavelengths_nm = scan.grid.wavelengths_nm[np.isfinite(scan.values)]
        if len(wavelengths_nm) > 1:
            scan_statistics.append((wavelengths_nm[0], wavelengths_nm[-1], np.median(np.diff(wavelengths_nm))))
    if not scan_statistics:
        return [0.0, 0.0, 0.0]
    return np.median(np.array(scan_statistics), axis=0).tolist()


def _resample_scans(source: DataSource, requirements: GridRequirements) -> tuple[Float32Array, BoolArray]:
    """Return the reflectance of every scan on the grid, and a mask of the valid scans. Invalid rows are zero.

    Invalid scans are logged. If more than half are invalid, `LoamlightError` is raised instead.
    """
    scan_count = len(source.scans)
    reflectance = np.zeros((scan_count, len(requirements.grid)), np.float32)
    errors_by_index = {}
    for start in range(0, scan_count, _RESAMPLING_BATCH_SIZE):
        batch = source.scans[start : start + _RESAMPLING_BATCH_SIZE]
        for index, scan in enumerate(prepare_scans(batch, requirements), start):
            if scan.error:
                errors_by_index[index] = scan.error
            else:
                reflectance[index] = scan.resampled_reflectance
    if errors_by_index:
        most_common_code, _ = Counter(error["code"] for error in errors_by_index.values()).most_common(1)[0]
        example_index = next(index for index, error in errors_by_index.items() if error["code"] == most_common_code)
        location = source.scans[example_index].file_name or source.locations[example_index]
        error_text = errors_by_index[example_index]["text"]
        message = f"{len(errors_by_index)} of {scan_count} spectra are unusable. In {location}: {error_text}"
        if len(errors_by_index) > scan_count / 2:
            raise LoamlightError(message)
        logger.warning(message)
    return reflectance, np.isin(np.arange(scan_count), list(errors_by_index), invert=True)
