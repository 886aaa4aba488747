"""Loading of a model bundle, with validation of its manifest, format version and checksums."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import orjson
from pydantic import ValidationError

from loamlight.core.errors import LoamlightError
from loamlight.models.format_1 import convert_format_1_outputs
from loamlight.models.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    ONNX_FILE,
    TORCHSCRIPT_FILE,
    Manifest,
    compute_model_version,
)
from loamlight.models.model import Model
from loamlight.models.non_soil_rules import detect_green_plants, detect_non_soil_materials
from loamlight.models.onnx_runtime import OnnxRuntime
from loamlight.models.outputs import create_output_builder
from loamlight.models.runtime import DeviceChoice, Runtime, RuntimeName
from loamlight.spectra.grid_requirements import PREPROCESSING_REVISION


def open_bundle(directory: Path, runtime_name: RuntimeName = "onnx", device: DeviceChoice = "cpu") -> Model:
    """Open the bundle in `directory`. The model's name is the directory's name, up to any "@"."""

    def read_file(file_name: str) -> bytes:
        path = directory / file_name
        return path.read_bytes() if path.is_file() else b""

    return open_model(directory.name.partition("@")[0], read_file, f"in {directory}", runtime_name, device)


def open_model(
    name: str, read_file: Callable[[str], bytes], location: str, runtime_name: RuntimeName, device: DeviceChoice
) -> Model:
    """Open a bundle through `read_file`, which returns a file's content, or empty bytes if the file is missing.

    Raise `LoamlightError`, naming `location`, if the manifest is invalid or needs a newer Loamlight. The graph is
    read and verified only when the runtime is first used.
    """
    error_prefix = f"The bundle {location} is damaged; copy or train it again."
    try:
        manifest_bytes = read_file(MANIFEST_FILE)
        manifest = _parse_manifest(manifest_bytes, location)
    except (OSError, orjson.JSONDecodeError, ValidationError) as error:
        raise LoamlightError(f"{error_prefix} {error}") from error

    def read_verified_file(file_name: str) -> bytes:
        """Read a file and verify a graph's checksum, since training can overwrite the directory of a loaded model."""
        content = manifest_bytes if file_name == MANIFEST_FILE else read_file(file_name)
        is_graph = file_name in (ONNX_FILE, TORCHSCRIPT_FILE)
        if is_graph and hashlib.sha256(content).hexdigest() != manifest.files.get(file_name):
            raise LoamlightError(f"{error_prefix} {file_name} is missing or has changed.")
        return content

    def load_runtime() -> Runtime:
        graph = read_verified_file(ONNX_FILE if runtime_name == "onnx" else TORCHSCRIPT_FILE)
        return _create_runtime(runtime_name, graph, len(manifest.wavelengths_nm), device)

    return create_model(name, manifest, read_verified_file, load_runtime)


def create_model(
    name: str, manifest: Manifest, read_file: Callable[[str], bytes], create_runtime: Callable[[], Runtime]
) -> Model:
    """Create a model with the adapters for its bundle's format, so that no other code depends on that format."""
    if manifest.subspace:
        build_outputs = create_output_builder(manifest.subspace, manifest.domain)
        return Model(name, manifest, read_file, create_runtime, build_outputs, detect_non_soil_materials)
    # Format 1 has no subspace. Its graph's residual rejects every material except plants.
    convert_outputs = partial(convert_format_1_outputs, manifest.domain)
    return Model(name, manifest, read_file, create_runtime, convert_outputs, detect_green_plants)


def _parse_manifest(manifest_bytes: bytes, location: str) -> Manifest:
    fields = orjson.loads(manifest_bytes)
    # Check the versions before validation, so that a newer bundle is not reported as damaged.
    for key, label, max_version in (
        ("format_version", "format", FORMAT_VERSION),
        ("preprocessing_revision", "preprocessing", PREPROCESSING_REVISION),
    ):
        version = fields.get(key) if isinstance(fields, dict) else None
        if isinstance(version, int) and version > max_version:
            raise LoamlightError(
                f"The bundle {location} has {label} {version}, and this Loamlight reads up to {max_version}. "
                "Upgrade Loamlight."
            )
    manifest = Manifest.model_validate(fields)
    if manifest.format_version == 1:
        return manifest
    return manifest.model_copy(update={"version": compute_model_version(fields)})


def _create_runtime(runtime_name: RuntimeName, graph: bytes, band_count: int, device: DeviceChoice) -> Runtime:
    if runtime_name == "onnx":
        return OnnxRuntime(graph, band_count, device)
    try:
        from loamlight.models.torchscript_runtime import TorchScriptRuntime
    except ModuleNotFoundError as error:
        raise LoamlightError("The TorchScript runtime needs PyTorch: install Loamlight's `train` extra.") from error
    return TorchScriptRuntime(graph, band_count, device)
