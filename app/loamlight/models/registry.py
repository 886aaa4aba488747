"""The registry of a service's models, by name and version."""

from collections.abc import Callable, Iterator
from pathlib import Path

from loamlight.core.errors import NotFoundError
from loamlight.core.resources import SHIPPED_MODELS_DIRECTORY
from loamlight.models.bundle import open_bundle, open_model
from loamlight.models.manifest import MANIFEST_FILE, ModelRef
from loamlight.models.model import Model
from loamlight.models.runtime import DeviceChoice, RuntimeName

DEFAULT_MODEL_NAME = "default"


class ModelRegistry:
    """The shipped bundles and those in `models_directory`, each opened once.

    A user's directory `name` overrides the shipped bundle of that name. A directory `name@anything` overrides nothing:
    it keeps an older version available as `name@version`.
    """

    def __init__(
        self, models_directory: Path | None = None, runtime_name: RuntimeName = "onnx", device: DeviceChoice = "cpu"
    ) -> None:
        self._runtime_name = runtime_name
        self._device = device
        self._models_by_reference: dict[str, Model] = {}
        self._shipped_models: dict[str, Model] = {}
        self._current_models: dict[str, Model] = {}
        for root_directory in filter(None, (SHIPPED_MODELS_DIRECTORY, models_directory)):
            for manifest_path in sorted(root_directory.glob(f"[!.]*/{MANIFEST_FILE}")):
                model = open_bundle(manifest_path.parent, runtime_name, device)
                self._models_by_reference[f"{model.name}@{model.version}"] = model
                if root_directory == SHIPPED_MODELS_DIRECTORY:
                    self._shipped_models[model.name] = model
                if "@" not in manifest_path.parent.name or model.name not in self._current_models:
                    self._current_models[model.name] = model
        self._installed_references = {*self._current_models, *self._models_by_reference}

    def get_shipped_model(self, name: str) -> Model:
        """Return the shipped model `name`, even if a user's bundle overrides it."""
        return self._shipped_models[name]

    def is_installed(self, reference: str) -> bool:
        """Return whether a `name` or `name@version` was found at start-up, as opposed to added by `add_bundle`."""
        return reference in self._installed_references

    def add_bundle(self, directory: Path) -> str:
        """Register the bundle in `directory` without overriding any name, and return its `name@version`.

        Raise `NotFoundError` if `directory` has no manifest.
        """
        if not (directory / MANIFEST_FILE).is_file():
            raise NotFoundError(f"{directory} is not a model bundle directory: it has no {MANIFEST_FILE}.")
        model = open_bundle(directory.resolve(), self._runtime_name, self._device)
        reference = f"{model.name}@{model.version}"
        registered_model = self._models_by_reference.setdefault(reference, model)
        self._current_models.setdefault(model.name, registered_model)
        return reference

    def open_snapshot(self, name: str, read_file: Callable[[str], bytes]) -> Model:
        """Open a model stored in the database, with the registry's runtime and device, without registering it."""
        return open_model(name, read_file, f"{name} in the database", self._runtime_name, self._device)

    def find_version(self, reference: ModelRef) -> Model | None:
        """Return the model with the version of `reference`, preferring the one with its name, or None."""
        exact_match = self._models_by_reference.get("{name}@{version}".format_map(reference))
        return exact_match or next((model for model in self if model.version == reference["version"]), None)

    def __iter__(self) -> Iterator[Model]:
        return iter(self._models_by_reference.values())

    def is_current(self, model: Model) -> bool:
        """Return whether `model` has the version that its unversioned name resolves to."""
        return self._current_models[model.name].version == model.version

    def get_model(self, reference: str | None) -> Model:
        """Return the model `name` or `name@version`, or the default for None. Raise `NotFoundError` if unknown."""
        reference = reference or DEFAULT_MODEL_NAME
        if model := self._current_models.get(reference) or self._models_by_reference.get(reference):
            return model
        available_references = ", ".join(self._models_by_reference)
        raise NotFoundError(f"There is no model {reference[:100]!r}. The models are {available_references}.")
