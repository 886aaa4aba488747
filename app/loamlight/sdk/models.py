"""Resolve the `model` argument against a model registry that is cached per process."""

from functools import lru_cache
from pathlib import Path

from loamlight.formats.paths import PathArgument
from loamlight.models.manifest import MANIFEST_FILE
from loamlight.models.registry import ModelRegistry
from loamlight.models.runtime import DeviceChoice, RuntimeName
from loamlight.service.settings import ModelSettings, load_settings

ModelArgument = PathArgument | None
"""A model's name, `name@version`, or the path of a bundle directory."""


def get_registry_and_reference(model: ModelArgument) -> tuple[ModelRegistry, str | None]:
    """Return the registry that the `LOAMLIGHT_*` settings configure, and the reference to `model` in it.

    If `model` is the path of a bundle, that bundle is added to the registry.
    """
    settings = load_settings(ModelSettings)
    manifest_paths = settings.models_dir.glob(f"*/{MANIFEST_FILE}") if settings.models_dir else ()
    manifest_mtimes = frozenset((path, path.stat().st_mtime_ns) for path in manifest_paths)
    registry = _get_cached_registry(settings.models_dir, settings.runtime, settings.device, manifest_mtimes)
    if model is None:
        return registry, None
    if isinstance(model, str) and Path(model).name == model and not _is_local_bundle(registry, model):
        return registry, model
    return registry, registry.add_bundle(Path(model).expanduser())


def _is_local_bundle(registry: ModelRegistry, name: str) -> bool:
    """Return whether `name` is a bundle in the working directory, as after `train(table, "mine")`.

    An installed model with the same name takes precedence.
    """
    return Path(name, MANIFEST_FILE).is_file() and not registry.is_installed(name)


@lru_cache(maxsize=2)
def _get_cached_registry(
    models_directory: Path | None, runtime: RuntimeName, device: DeviceChoice, _manifest_mtimes: object
) -> ModelRegistry:
    """Return a registry. `_manifest_mtimes` is only part of the cache key, so that a new bundle causes a reload."""
    return ModelRegistry(models_directory, runtime, device)
