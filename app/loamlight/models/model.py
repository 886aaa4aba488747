"""A loaded model: its manifest, its runtime, and the objects derived from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from loamlight.core.arrays import Float32Array
from loamlight.models.intervals import IntervalEstimator
from loamlight.models.manifest import Manifest, ModelRef
from loamlight.models.non_soil_rules import MaterialDetector
from loamlight.models.outputs import ModelOutputs, OutputBuilder
from loamlight.models.runtime import Runtime
from loamlight.soil.organic_matter import (
    ORGANIC_CARBON,
    ORGANIC_MATTER,
    describe_derived_method,
    is_matter_derived,
)
from loamlight.spectra.grid import Grid
from loamlight.spectra.grid_requirements import GridRequirements


@dataclass(frozen=True, eq=False)
class Model:
    """A model bundle with a lazily created runtime. Instances are compared and hashed by identity."""

    name: str
    manifest: Manifest
    read_bundle_file: Callable[[str], bytes]
    """Returns the content of a file of the bundle, given its name."""
    create_runtime: Callable[[], Runtime]
    build_outputs: OutputBuilder
    detect_materials: MaterialDetector

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def reference(self) -> ModelRef:
        return {"name": self.name, "version": self.version}

    @cached_property
    def runtime(self) -> Runtime:
        return self.create_runtime()

    def load_runtime(self) -> Runtime:
        """Create the runtime now, so that the first prediction does not wait for it."""
        return self.runtime

    def run(self, reflectance: Float32Array) -> ModelOutputs:
        """Run the model on `reflectance`, which is (spectra, bands) on `grid` with NaN for a missing band."""
        return self.build_outputs(reflectance, self.runtime.run(reflectance))

    @cached_property
    def grid_requirements(self) -> GridRequirements:
        return GridRequirements(self.grid, self.manifest.narrowest_nm)

    @cached_property
    def grid(self) -> Grid:
        return Grid.from_wavelengths(self.manifest.wavelengths_nm)

    @cached_property
    def interval_estimator(self) -> IntervalEstimator:
        return IntervalEstimator(self.manifest.properties)

    @cached_property
    def methods(self) -> dict[str, str]:
        """The lab method of each property, including derived organic matter."""
        return add_derived_methods({name: spec.method for name, spec in self.manifest.properties.items()})


def add_derived_methods(methods: dict[str, str]) -> dict[str, str]:
    """Return `methods`, by property name, with an entry for organic matter if it is derived from organic carbon."""
    if is_matter_derived(methods):
        return methods | {ORGANIC_MATTER: describe_derived_method(ORGANIC_CARBON, methods[ORGANIC_CARBON])}
    return methods
