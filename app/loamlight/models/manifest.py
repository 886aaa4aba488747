"""The schema of a bundle's `manifest.json`, the names of the bundle's files, and the accuracy grades."""

import hashlib
from typing import Any, Literal

import orjson
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
ONNX_FILE = "model.onnx"
TORCHSCRIPT_FILE = "model.pt"
MODEL_CARD_FILE = "README.md"
PLOT_FILE = "observed-predicted.png"

Grade = Literal["quantitative", "approximate", "screening only"]


def get_lowest_grade(*grades: Grade) -> Grade:
    """Return the least accurate of `grades`."""
    return min(grades, key=("screening only", "approximate", "quantitative").index)


def get_grade_for_r2(r2: float | None) -> Grade:
    """Return "quantitative" for an R² of at least 0.8, "approximate" for at least 0.6, else "screening only".

    These thresholds correspond to an RMSE of 45% and 63% of the standard deviation between soils.
    """
    if r2 is None or r2 < 0.6:
        return "screening only"
    return "quantitative" if r2 >= 0.8 else "approximate"


class ModelRef(TypedDict):
    """A reference to one version of a model."""

    name: str
    version: str


class HoldoutMetrics(BaseModel):
    """Accuracy on test rows, in lab units."""

    samples: int
    r2: float
    r2_fitted_scale: float = Field(description="R² of the square roots for a skewed property, else the same as `r2`")
    rmse: float
    bias: float
    rpiq: float
    coverage: float
    coverage_by_part: dict[str, float] = Field(description="For low, middle and high predictions, and for topsoil")


class OtherLabMetrics(BaseModel):
    """Leave-one-lab-out accuracy, in lab units: the networks were not trained on the lab. Labs have equal weight."""

    labs: int
    samples: int
    rmse: float = Field(description="The median of the labs' RMSEs")
    worst_rmse: float
    absolute_bias: float = Field(description="The median of the labs' absolute biases")
    r2_fitted_scale: float = Field(description="1 − (the labs' mean squared error / the main library's variance)")
    coverage: float
    worst_coverage: float


class PropertySpec(BaseModel):
    """A property that a model predicts: its unit, limits, interval parameters and accuracy."""

    label: str
    unit: str
    method: str
    skewed: bool = Field(description="Fitted on the square root, so the value is a median, below the mean")
    minimum: float | None
    maximum: float | None
    resolution: float | None = Field(None, description="A smaller value is displayed as '< resolution'")
    interval_factor: float = Field(1.0, description="The conformal quantile that scales the graph's half-widths")
    unfamiliar_margin: float = Field(0.0, description="Added in quadrature to an unfamiliar result's half-widths")
    lab_margin: float = Field(0.0, description="Added in quadrature to every half-width, for the bias between labs")
    open_beyond: tuple[float | None, float | None] = Field(
        (None, None),
        description="Values outside this range are rare in the training data, so their intervals are open-ended",
    )
    unexplained: float | None = Field(None, description="1 − R² on the main library's held-out rows, at full range")
    unexplained_between_labs: float = Field(0.0, description="The increase in `unexplained` at another lab")
    grade: Grade = "screening only"
    other_labs: OtherLabMetrics | None = None
    test: HoldoutMetrics | None = None


class DomainLimits(BaseModel):
    """The thresholds of the applicability-domain checks."""

    residual: float = Field(description="A spectrum with a larger spectral residual is not soil")
    distance: float = Field(description="A spectrum with a larger Mahalanobis distance is unfamiliar")
    roughness: float = Field(description="A spectrum with a larger RMS band misfit is noisy")
    misfit: float = Field(description="A band with a larger absolute misfit, in reflectance, is a spike")


class SoilSubspace(BaseModel):
    """Probabilistic PCA of the training spectra, each divided by its mean."""

    mean: list[float]
    loadings: list[list[float]] = Field(description="One row per component, scaled by its standard deviation")


class TrainingSourceSummary(BaseModel):
    """One of the tables that a model was trained on."""

    name: str
    lab: str
    rows: int
    range_nm: tuple[float, float]
    methods: dict[str, str]
    credit: str
    licence: str


class ReflectanceEnvelope(BaseModel):
    """The central 95% range of the training spectra's reflectance, per band."""

    low: list[float]
    high: list[float]


class Manifest(BaseModel):
    """The content of `manifest.json`: all data of a bundle except its graphs."""

    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    name: str
    version: str
    description: str
    wavelengths_nm: list[float] = Field(min_length=2)
    narrowest_nm: float | None = Field(None, description="A scan's minimum coverage. Null requires every band")
    preprocessing_revision: int = 1
    channels: list[str]
    channel_wavelengths_nm: list[float]
    recipe: dict[str, Any]
    properties: dict[str, PropertySpec] = Field(min_length=1)
    domain: DomainLimits
    subspace: SoilSubspace | None = Field(None, description="Null in format 1, whose graph has the domain check")
    training_range: ReflectanceEnvelope
    sources: list[TrainingSourceSummary] = []
    r2_by_range: dict[str, dict[str, float]] = Field(
        {}, description="R² on held-out rows, cropped to the ranges of common instruments"
    )
    rows: dict[str, int]
    cautions: list[str]
    credit: str
    licence: str
    files: dict[str, str] = Field(description="SHA-256 by file name")


def compute_model_version(fields: dict[str, Any]) -> str:
    """Return the version of a bundle of format 2 or later: a hash of its manifest's `fields`.

    The fields include the graphs' checksums and the preprocessing revision. `name` is excluded, because a bundle takes
    its name from its directory.
    """
    hashed_fields = {key: value for key, value in fields.items() if key not in ("name", "version")}
    return hashlib.sha256(orjson.dumps(hashed_fields, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]
