"""Assembly of a bundle directory: the exported graphs, the manifest with test metrics, and the model card."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson
import torch

from loamlight.core.errors import LoamlightError
from loamlight.core.ids import generate_id
from loamlight.inference.estimates import build_estimate_table
from loamlight.inference.metrics import compute_property_metrics
from loamlight.models.bundle import create_model, open_bundle
from loamlight.models.intervals import EstimateArray
from loamlight.models.manifest import (
    MANIFEST_FILE,
    MODEL_CARD_FILE,
    ONNX_FILE,
    PLOT_FILE,
    TORCHSCRIPT_FILE,
    Grade,
    Manifest,
    PropertySpec,
    ReflectanceEnvelope,
    compute_model_version,
    get_grade_for_r2,
)
from loamlight.models.onnx_runtime import OnnxRuntime
from loamlight.spectra.grid_requirements import PREPROCESSING_REVISION
from loamlight_training.bundle.card import (
    DEFAULT_CAUTIONS,
    SINGLE_LAB_CAUTION,
    render_evaluation_plot,
    render_model_card,
)
from loamlight_training.bundle.export import export_graph
from loamlight_training.data.library import LibraryRows, SpectralLibrary
from loamlight_training.data.provenance import Provenance, describe_weights_license
from loamlight_training.fitting.masking import RangeSampler, interpolate_missing_bands, mask_missing_bands
from loamlight_training.fitting.pipeline import TrainedModel
from loamlight_training.preprocessing.channels import build_ppa_layer
from loamlight_training.recipes.recipe import Recipe

_BUNDLE_FILE_NAMES = {MANIFEST_FILE, ONNX_FILE, TORCHSCRIPT_FILE, MODEL_CARD_FILE, PLOT_FILE}
# The fraction of the export check's example spectra that are truncated to a shorter wavelength range.
_TRUNCATED_EXAMPLE_FRACTION = 0.5


def check_output_directory(directory: Path) -> None:
    """Raise LoamlightError unless `directory` has a valid bundle name and is absent, empty or an existing bundle.

    Call this before training, so that an invalid path fails early.
    """
    if "@" in directory.name:
        raise LoamlightError(
            f"The output directory's name {directory.name!r} has an @, which separates a bundle's name from its "
            "version. Give --out a name without one."
        )
    if not directory.exists():
        return
    if not directory.is_dir() or any(path.name not in _BUNDLE_FILE_NAMES for path in directory.iterdir()):
        raise LoamlightError(
            f"{directory} already holds something other than a bundle. Give --out a new or empty directory."
        )


def write_bundle(
    directory: Path,
    trained_model: TrainedModel,
    library: SpectralLibrary,
    recipe: Recipe,
    provenances: Sequence[Provenance],
) -> Manifest:
    """Export `trained_model`, evaluate it on the library's test rows, write the bundle and return its manifest.

    A bundle of another version that is already in `directory` is renamed to `name@version`.
    """
    files = export_graph(trained_model.graph, _build_example_spectra(library, recipe))
    manifest = _build_manifest(directory.name, trained_model, library, recipe, provenances, files)
    if library.test:
        estimates = _predict_test_rows(manifest, files[ONNX_FILE], library.test)
        _set_test_metrics(manifest, estimates, library.test)
        if any(spec.test for spec in manifest.properties.values()):
            files[PLOT_FILE] = render_evaluation_plot(manifest, estimates, library.test.labels)
    for spec in manifest.properties.values():
        spec.grade = _compute_grade(spec)
    manifest.version = compute_model_version(orjson.loads(manifest.model_dump_json()))
    files[MODEL_CARD_FILE] = render_model_card(manifest).encode()
    files[MANIFEST_FILE] = manifest.model_dump_json(indent=1).encode() + b"\n"
    _install_bundle(directory, files, manifest.version)
    return manifest


def _build_example_spectra(library: SpectralLibrary, recipe: Recipe) -> torch.Tensor:
    """Return training spectra for the export check, with missing bands if the model accepts partial ranges."""
    reflectance = library.train.reflectance
    range_sampler = RangeSampler(library.grid, recipe.narrowest_nm)
    observed_mask = range_sampler.sample_band_mask(torch.tensor(~np.isnan(reflectance)), _TRUNCATED_EXAMPLE_FRACTION)
    return mask_missing_bands(torch.tensor(reflectance), observed_mask)


def _build_manifest(
    name: str,
    trained_model: TrainedModel,
    library: SpectralLibrary,
    recipe: Recipe,
    provenances: Sequence[Provenance],
    graph_files: dict[str, bytes],
) -> Manifest:
    """Build the manifest, except for its test metrics, grades and version."""
    # The graph's `channels` output is the input of its first member, after PPA.
    first_member = recipe.members[0]
    ppa_layer = build_ppa_layer(len(library.grid), first_member.bins)
    bin_centers_nm = ppa_layer(torch.tensor(library.grid.wavelengths_nm).float())

    cautions = list(DEFAULT_CAUTIONS)
    if not trained_model.row_counts["other_labs"]:
        cautions.append(SINGLE_LAB_CAUTION)
    cautions += [caution for provenance in provenances for caution in provenance.cautions]

    return Manifest(
        name=name,
        version="",
        description=recipe.description,
        wavelengths_nm=library.grid.wavelengths_nm.tolist(),
        narrowest_nm=recipe.narrowest_nm,
        preprocessing_revision=PREPROCESSING_REVISION,
        channels=first_member.channels,
        channel_wavelengths_nm=[round(center_nm, 2) for center_nm in bin_centers_nm.tolist()],
        recipe=recipe.model_dump(exclude={"description"}) | {"epo_components": trained_model.epo_component_count},
        properties=trained_model.properties,
        domain=trained_model.domain_limits,
        subspace=trained_model.subspace,
        training_range=_compute_reflectance_envelope(library),
        sources=library.sources,
        r2_by_range=trained_model.r2_by_range,
        rows={"train": len(library.train), "test": len(library.test)} | trained_model.row_counts,
        cautions=cautions,
        credit=" ".join(dict.fromkeys(provenance.credit for provenance in provenances)),
        licence=describe_weights_license(provenances),
        files={file_name: hashlib.sha256(content).hexdigest() for file_name, content in graph_files.items()},
    )


def _compute_reflectance_envelope(library: SpectralLibrary) -> ReflectanceEnvelope:
    """Return the central 95% range of each band's reflectance, over the training rows of the main library."""
    is_main_library = library.get_lab_indices(library.train) == 0
    reflectance = interpolate_missing_bands(library.train.reflectance[is_main_library]).numpy()
    lower_bounds, upper_bounds = np.quantile(reflectance, [0.025, 0.975], axis=0).astype(float).round(3).tolist()
    return ReflectanceEnvelope(low=lower_bounds, high=upper_bounds)


def _predict_test_rows(manifest: Manifest, onnx_bytes: bytes, test_rows: LibraryRows) -> EstimateArray:
    """Predict with the exported ONNX graph, so that the test metrics describe the model that the service runs."""
    band_count = len(manifest.wavelengths_nm)
    model = create_model("", manifest, lambda _file_name: b"", lambda: OnnxRuntime(onnx_bytes, band_count, "cpu"))
    return build_estimate_table(model, model.run(test_rows.reflectance)).estimates


def _set_test_metrics(manifest: Manifest, estimates: EstimateArray, test_rows: LibraryRows) -> None:
    for column, spec in enumerate(manifest.properties.values()):
        spec.test = compute_property_metrics(
            estimates[:, column], test_rows.labels[:, column], test_rows.is_topsoil, is_skewed=spec.skewed
        )


def _compute_grade(spec: PropertySpec) -> Grade:
    """Grade a property by its lowest R²: on the test rows, less the between-lab variance, or at held-out labs."""
    if not spec.test:
        return get_grade_for_r2(None)
    min_r2 = min(spec.test.r2, spec.test.r2_fitted_scale) - spec.unexplained_between_labs
    if spec.other_labs:
        min_r2 = min(min_r2, spec.other_labs.r2_fitted_scale)
    return get_grade_for_r2(min_r2)


def _install_bundle(directory: Path, files: dict[str, bytes], version: str) -> None:
    """Write `files` to a staging directory, archive any previous bundle, then rename the staging directory."""
    staging_directory = directory.with_name(f".{directory.name}.new")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(parents=True)
    for file_name, content in files.items():
        (staging_directory / file_name).write_bytes(content)
    if (directory / ONNX_FILE).exists():
        _archive_previous_bundle(directory, version)
    shutil.rmtree(directory, ignore_errors=True)
    staging_directory.rename(directory)


def _archive_previous_bundle(directory: Path, new_version: str) -> None:
    """Rename the bundle in `directory` to `name@version`, unless it has `new_version` or is already archived."""
    try:
        previous_version = open_bundle(directory).version
    except LoamlightError:
        previous_version = f"unreadable-{generate_id()[:16]}"
    archive_directory = directory.with_name(f"{directory.name}@{previous_version}")
    if previous_version != new_version and not archive_directory.exists():
        directory.rename(archive_directory)
