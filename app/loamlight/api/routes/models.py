"""Routes that describe the models."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from loamlight.api.dependencies import ModelNameParam, ModelRegistryDep, SettingsDep
from loamlight.api.openapi import Tag
from loamlight.core.errors import NotFoundError
from loamlight.models.manifest import PLOT_FILE, PropertySpec, ReflectanceEnvelope, TrainingSourceSummary
from loamlight.models.model import Model
from loamlight.models.registry import ModelRegistry
from loamlight.service.settings import Settings

router = APIRouter(prefix="/v1/models", tags=[Tag.MODELS])


class ModelSummary(BaseModel):
    """A loaded model's version, device, wavelength range and properties."""

    name: str
    version: str
    current: bool = Field(description="Whether `name` without `@version` resolves to this version")
    description: str
    device: str = Field(description="The device in use: cuda or cpu")
    cpu_operators: list[str] = Field(description="On cuda, the operator types that fall back to the CPU")
    runtime: str
    range_nm: tuple[float, float]
    narrowest_nm: float | None = Field(
        description="The minimum width of `range_nm` that a scan must cover. Null means the whole range"
    )
    properties: dict[str, PropertySpec]


class ModelDetail(ModelSummary):
    """A model summary with its training data, recipe, credit and licence."""

    wavelengths_nm: list[float]
    training_range: ReflectanceEnvelope
    sources: list[TrainingSourceSummary]
    r2_by_range: dict[str, dict[str, float]]
    recipe: dict[str, Any]
    rows: dict[str, int]
    cautions: list[str]
    credit: str
    licence: str


class ModelList(BaseModel):
    """All loaded models."""

    models: list[ModelSummary]


def _build_model_detail(models: ModelRegistry, settings: Settings, model: Model) -> ModelDetail:
    runtime_fields = {
        "name": model.name,
        "current": models.is_current(model),
        "device": model.runtime.device,
        "cpu_operators": model.runtime.cpu_operators,
        "runtime": settings.runtime,
        "range_nm": (model.grid.first_nm, model.grid.last_nm),
    }
    return ModelDetail.model_validate(dict(model.manifest) | runtime_fields)


@router.get("")
def list_models(models: ModelRegistryDep, settings: SettingsDep) -> ModelList:
    """List the loaded models with their wavelength range, properties, test metrics and device."""
    return ModelList(models=[_build_model_detail(models, settings, model) for model in models])


@router.get("/{name}")
def get_model(models: ModelRegistryDep, settings: SettingsDep, name: ModelNameParam) -> ModelDetail:
    """Return a model by its name or `name@version`, with its training recipe and credit."""
    return _build_model_detail(models, settings, models.get_model(name))


@router.get("/{name}/plot", response_class=Response, responses={200: {"content": {"image/png": {}}}})
def get_model_plot(models: ModelRegistryDep, name: ModelNameParam) -> Response:
    """Return a PNG plot of observed against predicted values on the model's test set."""
    image = models.get_model(name).read_bundle_file(PLOT_FILE)
    if not image:
        raise NotFoundError("The model has no plot: it had too few test rows.")
    return Response(image, media_type="image/png")
